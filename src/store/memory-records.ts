// The memory store's records. The Lua scripts do the same in Redis, and one suite holds both to it.
import type { Ask, Claim, Commit, Content, Entry, Lease, Release, Reply, Space, Standing } from './port.js'
import type { Shelf, Sieve } from './sieve.js'

export interface MemoryRecord {
  readonly generation: string
  readonly versions: Map<string, Version>
  readonly bytes: number
  visited: boolean
  expiresAt: number
}

interface Version {
  value:
    { readonly content: Content; readonly stamp: number; freshUntil: number; marked: boolean } | undefined
  lease: { readonly token: string; readonly stamp: number; until: number } | undefined
  backoff: { readonly failures: number; readonly until: number } | undefined
}

/** The store's time, and a source of stamps that only grow. */
export interface Time {
  now(): number
  stamp(): number
}

/** The records of one resource. */
export class MemoryRecords {
  readonly #sieve: Sieve<MemoryRecord>
  readonly #shelf: Shelf<MemoryRecord>
  readonly #time: Time

  constructor(sieve: Sieve<MemoryRecord>, time: Time) {
    this.#sieve = sieve
    this.#shelf = sieve.shelf()
    this.#time = time
  }

  acquire(space: Space, token: string, { id, take, known, after }: Ask): Reply {
    const now = this.#time.now()
    const record = this.#find(id)
    const { value, lease, backoff } = record?.versions.get(space.version) ?? {}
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

  renew(space: Space, claim: Claim): Standing {
    const { standing, version } = this.#claim(space, claim)
    if (standing === 'held' && version?.lease) version.lease.until = this.#time.now() + space.leaseMs
    return standing
  }

  release(space: Space, release: Release): Standing {
    const { standing, version, record } = this.#claim(space, release)
    if (standing !== 'held' || !version || !record) return standing
    version.lease = undefined
    if (release.backoff) {
      const { failures, waitMs } = release.backoff
      version.backoff = { failures, until: this.#time.now() + waitMs }
      this.#keep(record, waitMs + space.commitWithinMs)
    }
    return standing
  }

  commit(space: Space, commit: Commit): boolean {
    const { id, content, lease } = commit
    const now = this.#time.now()
    const { standing, version, record } = this.#claim(space, commit)
    if (standing === 'fenced' || !version || !record) return false
    if (standing === 'held') version.lease = undefined
    const latest = version.value?.stamp ?? 0
    if (latest >= lease.stamp) return latest === lease.stamp
    if (now > Math.floor(lease.stamp / 1000) + space.commitWithinMs) return false

    const bytes = record.bytes - (version.value?.content.text.length ?? 0) + content.text.length
    version.value = { content, stamp: lease.stamp, freshUntil: now + content.freshMs, marked: false }
    version.backoff = undefined
    this.#keep(record, content.freshMs + content.staleMs + content.errorMs)
    this.#sieve.put(this.#shelf, id, { ...record, bytes })
    return true
  }

  write(space: Space, token: string, id: string): Lease {
    return this.#grant(space, id, token, undefined, false)
  }

  end(id: string): void {
    this.#sieve.delete(this.#shelf, id)
  }

  endAll(): void {
    for (const id of this.#shelf.entries.keys()) this.end(id)
  }

  mark(id: string): void {
    const record = this.#find(id)
    if (!record) return
    for (const version of record.versions.values()) {
      version.lease = version.backoff = undefined
      if (!version.value) continue
      version.value.freshUntil = Math.min(version.value.freshUntil, this.#time.now())
      version.value.marked = true
    }
    this.#sieve.put(this.#shelf, id, { ...record, generation: String(this.#time.stamp()) })
  }

  #find(id: string): MemoryRecord | undefined {
    const record = this.#shelf.entries.get(id)
    if (!record) return undefined
    if (this.#time.now() > record.expiresAt) {
      this.end(id)
      return undefined
    }
    record.visited = true
    return record
  }

  #claim(
    space: Space,
    { id, lease }: Claim,
  ): { standing: Standing; record?: MemoryRecord; version?: Version | undefined } {
    const record = this.#find(id)
    if (record?.generation !== lease.generation) return { standing: 'fenced' }
    const version = record.versions.get(space.version)
    return { standing: version?.lease?.token === lease.token ? 'held' : 'lost', record, version }
  }

  #grant(space: Space, id: string, token: string, found: MemoryRecord | undefined, reset: boolean): Lease {
    const stamp = this.#time.stamp()
    // A new record counts as visited, so that it outlasts its load unless the store is overrun.
    const record = found ?? {
      generation: String(stamp),
      versions: new Map(),
      bytes: 0,
      visited: true,
      expiresAt: 0,
    }
    const { value, backoff } = (record.versions.get(space.version) ?? {}) as Partial<Version>
    const lease = { token, stamp, until: this.#time.now() + space.leaseMs }
    record.versions.set(space.version, { value, lease, backoff: reset ? undefined : backoff })
    this.#keep(record, space.commitWithinMs)
    if (!found) this.#sieve.put(this.#shelf, id, record)
    return { token, stamp, generation: record.generation }
  }

  #keep(record: MemoryRecord, forMs: number): void {
    record.expiresAt = Math.max(record.expiresAt, this.#time.now() + forMs)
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
