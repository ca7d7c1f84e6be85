// The memory store's records. The Lua scripts do the same in Redis, and one suite holds both to it.
import type { Time } from './memory-time.js'
import type { Ask, Claim, Commit, Content, Entry, Lease, Release, Reply, Space, Standing } from './port.js'
import type { Shelf, Sieve } from './sieve.js'

export interface MemoryRecord {
  generation: string
  /** Nearly always one. */
  versions: readonly Version[]
  expiresAt: number
}

interface Version {
  readonly name: string
  value:
    { readonly content: Content; readonly stamp: number; freshUntil: number; marked: boolean } | undefined
  lease: { readonly token: string; readonly stamp: number; until: number } | undefined
  backoff: { readonly failures: number; readonly until: number } | undefined
}

const NO_VERSION: Omit<Version, 'name'> = { value: undefined, lease: undefined, backoff: undefined }

const versionOf = (record: MemoryRecord | undefined, { version }: Space): Version | undefined =>
  record?.versions.find(({ name }) => name === version)

const bytesOf = ({ versions }: MemoryRecord): number =>
  versions.reduce((sum, { value }) => sum + (value?.content.text.length ?? 0), 0)

/** The records of one resource. */
export class MemoryRecords {
  readonly #sieve: Sieve<string, MemoryRecord>
  readonly #shelf: Shelf<string>
  readonly #time: Time

  constructor(sieve: Sieve<string, MemoryRecord>, time: Time) {
    this.#sieve = sieve
    this.#shelf = sieve.shelf()
    this.#time = time
  }

  acquire(space: Space, token: string, { id, take, known, after }: Ask): Reply {
    const { now } = this.#time
    const record = this.#find(id)
    const { value, lease, backoff } = versionOf(record, space) ?? NO_VERSION
    const entry = value && entryOf(value, known, now)
    const servable = entry !== undefined && entry.freshMs + entry.staleMs > 0
    const failures = take === 'force' ? 0 : (backoff?.failures ?? 0)

    if (record && lease?.token === token) {
      lease.until = now + space.leaseMs
      return {
        _tag: 'Granted',
        entry,
        failures,
        lease: { token, stamp: lease.stamp, generation: record.generation },
      }
    }
    if (servable && (after === undefined ? entry.freshMs > 0 : entry.stamp > after && !entry.marked)) {
      return { _tag: 'Hit', entry }
    }
    if (record && lease && now < lease.until) {
      const round = `${record.generation}/${value?.stamp ?? 0}`
      return { _tag: 'Held', entry, stamp: lease.stamp, round, waitMs: lease.until - now }
    }
    if (backoff && now < backoff.until && take !== 'force')
      return { _tag: 'BackingOff', entry, waitMs: backoff.until - now }
    if (take === 'never' || (take === 'miss' && servable && after === undefined))
      return { _tag: 'Free', entry }
    return {
      _tag: 'Granted',
      entry,
      failures,
      lease: this.#grant(space, id, token, record, take === 'force'),
    }
  }

  renew(space: Space, { id, lease }: Claim): Standing {
    const { standing, version } = this.#claim(space, id, lease)
    if (standing === 'held' && version?.lease) version.lease.until = this.#time.now + space.leaseMs
    return standing
  }

  release(space: Space, { id, lease, backoff }: Release): Standing {
    const { standing, version, record } = this.#claim(space, id, lease)
    if (standing !== 'held' || !version || !record) return standing
    version.lease = undefined
    if (backoff) {
      version.backoff = { failures: backoff.failures, until: this.#time.now + backoff.waitMs }
      this.#keep(record, backoff.waitMs + space.commitWithinMs)
    }
    return standing
  }

  commit(space: Space, { id, content, lease }: Commit): boolean {
    const { now } = this.#time
    const { standing, version, record } = this.#claim(space, id, lease)
    if (standing === 'fenced' || !version || !record) return false
    if (standing === 'held') version.lease = undefined
    const latest = version.value?.stamp ?? 0
    if (latest >= lease.stamp) return latest === lease.stamp
    if (now > Math.floor(lease.stamp / 1000) + space.commitWithinMs) return false

    version.value = { content, stamp: lease.stamp, freshUntil: now + content.freshMs, marked: false }
    version.backoff = undefined
    this.#keep(record, content.freshMs + content.staleMs + content.errorMs)
    this.#sieve.put(this.#shelf, id, record, bytesOf(record))
    return true
  }

  write(space: Space, token: string, id: string): Lease {
    return this.#grant(space, id, token, undefined, false)
  }

  end(id: string): void {
    this.#sieve.delete(this.#shelf, id)
  }

  endAll(): void {
    for (const id of this.#shelf.places.keys()) this.end(id)
  }

  mark(id: string): void {
    const record = this.#find(id)
    if (!record) return
    record.generation = String(this.#time.stamp())
    for (const version of record.versions) {
      version.lease = version.backoff = undefined
      if (!version.value) continue
      version.value.freshUntil = Math.min(version.value.freshUntil, this.#time.now)
      version.value.marked = true
    }
  }

  #find(id: string): MemoryRecord | undefined {
    const place = this.#shelf.places.get(id)
    if (place === undefined) return undefined
    const record = this.#sieve.itemAt(place)
    if (this.#time.now > record.expiresAt) {
      this.end(id)
      return undefined
    }
    this.#sieve.visit(place)
    return record
  }

  #claim(space: Space, id: string, { generation, token }: Lease) {
    const record = this.#find(id)
    const version = versionOf(record, space)
    const holds = version?.lease?.token === token
    const standing: Standing = record?.generation !== generation ? 'fenced' : holds ? 'held' : 'lost'
    return { standing, version, record }
  }

  #grant(space: Space, id: string, token: string, found: MemoryRecord | undefined, reset: boolean): Lease {
    const stamp = this.#time.stamp()
    const record = found ?? { generation: String(stamp), versions: [], expiresAt: 0 }
    let version = versionOf(record, space)
    if (!version) {
      version = { name: space.version, value: undefined, lease: undefined, backoff: undefined }
      record.versions = found ? [...found.versions, version] : [version]
    }
    version.lease = { token, stamp, until: this.#time.now + space.leaseMs }
    if (reset) version.backoff = undefined
    this.#keep(record, space.commitWithinMs)
    // A new record counts as visited, so that it outlasts its load unless the store is overrun.
    if (!found) this.#sieve.visit(this.#sieve.put(this.#shelf, id, record, 0) as number)
    return { token, stamp, generation: record.generation }
  }

  #keep(record: MemoryRecord, forMs: number): void {
    record.expiresAt = Math.max(record.expiresAt, this.#time.now + forMs)
  }
}

function entryOf(value: NonNullable<Version['value']>, known: number, now: number): Entry | undefined {
  const { content, stamp, marked } = value
  const { staleMs, errorMs, loadMs, tagging } = content
  const freshMs = value.freshUntil - now
  if (freshMs + staleMs + errorMs <= 0) return undefined
  return {
    text: stamp === known ? undefined : content.text,
    stamp,
    marked,
    freshMs,
    staleMs,
    errorMs,
    loadMs,
    tagging,
  }
}
