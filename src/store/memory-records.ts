// The memory store's records. The Lua scripts do the same in Redis, and one suite holds both to it.
import { bytesOfParts } from '../machine/parts.js'
import type { Time } from './memory-time.js'
import type {
  Ask,
  Claim,
  Commit,
  CommitOutcome,
  Content,
  Entry,
  History,
  Lease,
  Release,
  Reply,
  RecordScope,
  LeaseStatus,
} from './port.js'
import { MOST_OTHER_VERSIONS } from './port.js'
import type { Segment, Sieve } from '../collections/sieve.js'

export interface MemoryRecord {
  generation: string
  readonly createdAt: number
  writtenAt: number
  markedBeforeAt: number
  /** Nearly always one. */
  versions: readonly Version[]
  expiresAt: number
}

interface StoredValue {
  readonly content: Content
  readonly stamp: number
  readonly committedAt: number
  freshUntil: number
  marked: boolean
}

interface Version {
  readonly name: string
  value: StoredValue | undefined
  /** `awaited`: another process may need to hear of its commit. */
  lease: { readonly token: string; readonly stamp: number; until: number; awaited: boolean } | undefined
  backoff: { readonly failures: number; readonly until: number; readonly stamp: number } | undefined
  refreshedAt?: number
}

const NO_VERSION: Omit<Version, 'name'> = { value: undefined, lease: undefined, backoff: undefined }

const newRecord = (stamp: number): MemoryRecord => ({
  generation: String(stamp),
  createdAt: stamp,
  writtenAt: 0,
  markedBeforeAt: 0,
  versions: [],
  expiresAt: 0,
})

const versionOf = (record: MemoryRecord | undefined, { version }: RecordScope): Version | undefined =>
  record?.versions.find(({ name }) => name === version)

/** Puts the version that has committed last, and drops the surplus ones that have begun no load since `busyAt`. */
function withLatest(versions: readonly Version[], latest: Version, busyAt: number): Version[] {
  const others = versions.filter((version) => version !== latest)
  const isBusy = ({ value, lease }: Version): boolean =>
    Math.max(value?.stamp ?? 0, lease?.stamp ?? 0) / 1000 >= busyAt
  return [
    ...others.filter((version, index) => index >= others.length - MOST_OTHER_VERSIONS || isBusy(version)),
    latest,
  ]
}

const bytesOf = ({ versions }: MemoryRecord): number =>
  versions.reduce(
    (sum, { value }) => sum + (value ? value.content.text.length + bytesOfParts(value.content.parts) : 0),
    0,
  )

/** The records of one resource. */
export class MemoryRecords {
  readonly #sieve: Sieve<string, MemoryRecord>
  readonly #segment: Segment<string>
  readonly #time: Time

  constructor(sieve: Sieve<string, MemoryRecord>, time: Time) {
    this.#sieve = sieve
    this.#segment = sieve.segment()
    this.#time = time
  }

  read(scope: RecordScope, id: string): Entry | undefined {
    const value = versionOf(this.#find(id), scope)?.value
    return value && entryOf(value, 0, this.#time.now)
  }

  acquire(scope: RecordScope, token: string, { id, take, known, after }: Ask): Reply {
    const { now } = this.#time
    const record = this.#find(id)
    const { value, lease, backoff } = versionOf(record, scope) ?? NO_VERSION
    const entry = value && entryOf(value, known, now)
    const servable = entry !== undefined && entry.freshMs + entry.staleMs > 0
    const failures = take === 'force' ? 0 : (backoff?.failures ?? 0)

    if (record && lease?.token === token) {
      lease.until = now + scope.leaseMs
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
      lease.awaited = true
      const round = `${record.generation}/${value?.stamp ?? 0}/${backoff?.failures === 0 ? backoff.stamp : 0}`
      return { _tag: 'Held', entry, stamp: this.#time.stamp(), round, waitMs: lease.until - now }
    }
    if (backoff && now < backoff.until && take !== 'force')
      return { _tag: 'BackingOff', entry, waitMs: backoff.until - now }
    if (take === 'never' || (take === 'miss' && servable && after === undefined))
      return { _tag: 'Free', entry }
    return {
      _tag: 'Granted',
      entry,
      failures,
      lease: this.#grant(scope, id, token, record, take === 'force', known !== 0),
    }
  }

  renew(scope: RecordScope, { id, lease }: Claim): LeaseStatus {
    const { status, version } = this.#claim(scope, id, lease)
    if (status === 'held' && version?.lease) version.lease.until = this.#time.now + scope.leaseMs
    return status
  }

  release(scope: RecordScope, { id, lease, backoff, endsBackoff }: Release): LeaseStatus {
    const { status, version, record } = this.#claim(scope, id, lease)
    if (endsBackoff && status !== 'fenced' && version?.backoff)
      version.backoff = { ...version.backoff, until: 0 }
    if (status !== 'held' || !version || !record) return status
    version.lease = undefined
    if (backoff) {
      version.backoff = {
        failures: backoff.failures,
        until: this.#time.now + backoff.waitMs,
        stamp: lease.stamp,
      }
      this.#keep(record, backoff.waitMs + scope.commitWithinMs)
    }
    return status
  }

  /** `quiet` is `true` where nobody needs to hear of it. */
  commit(scope: RecordScope, { id, content, lease }: Commit): CommitOutcome | 'quiet' {
    const { now } = this.#time
    const { status, version, record } = this.#claim(scope, id, lease)
    if (status === 'fenced' || !version || !record) return false
    const quiet = status === 'held' && !version.lease?.awaited && !version.value && !version.backoff
    if (status === 'held') version.lease = undefined
    const latest = version.value?.stamp ?? 0
    if (latest === lease.stamp) return version.refreshedAt === latest ? 'refreshed' : 'quiet'
    if (latest > lease.stamp || now > Math.floor(lease.stamp / 1000) + scope.commitWithinMs) return false

    const differs = version.value !== undefined && version.value.content.text !== content.text
    // Wholes may hold the value of an earlier load that was not stored.
    const holdsNothing = record.versions.every(
      (each) => !each.value && !each.lease && !each.refreshedAt && (each === version || !each.backoff),
    )
    const followsLease = holdsNothing && lease.stamp > Number(record.generation)
    const refreshed = differs || followsLease || version.backoff?.failures === 0
    if (refreshed) version.refreshedAt = lease.stamp
    version.value = {
      content,
      stamp: lease.stamp,
      committedAt: now,
      freshUntil: now + content.freshMs,
      marked: false,
    }
    version.backoff = undefined
    if (record.versions.length > 1)
      record.versions = withLatest(record.versions, version, now - scope.commitWithinMs)
    this.#keep(record, content.freshMs + content.staleMs + content.errorMs)
    this.#sieve.put(this.#segment, id, record, bytesOf(record))
    return refreshed ? 'refreshed' : quiet ? 'quiet' : true
  }

  write(scope: RecordScope, token: string, id: string): Lease {
    const lease = this.#grant(scope, id, token, undefined, false, false)
    if (scope.lagMs) this.#noteWrite(this.#find(id) as MemoryRecord, scope.lagMs)
    return lease
  }

  invalidate(scope: RecordScope, how: 'ended' | 'marked', id: string): void {
    const record = this.#find(id)
    if (how === 'marked' && record) this.#mark(record, scope.lagMs ?? 0)
    else if (!scope.lagMs) this.end(id)
    else this.#noteWrite(this.#addEmpty(id), scope.lagMs)
  }

  history(version: string, id: string, keepMs: number, create = false): History {
    const record = this.#find(id) ?? (create ? this.#addEmpty(id) : undefined)
    if (record) this.#keep(record, keepMs)
    const { createdAt = Infinity, writtenAt = 0, markedBeforeAt = 0, versions } = record ?? {}
    const refreshedAt = versions?.find(({ name }) => name === version)?.refreshedAt ?? 0
    return { now: this.#time.now * 1000, createdAt, writtenAt, markedBeforeAt, refreshedAt }
  }

  end(id: string): void {
    this.#sieve.delete(this.#segment, id)
  }

  endAll(before = Infinity): void {
    for (const id of this.#segment.rows.keys()) if (this.isOlder(id, 'ended', before)) this.end(id)
  }

  /** Whether the key has a record that a write at the time `before` would have changed, and has not. */
  isOlder(id: string, how: 'ended' | 'marked', before: number): boolean {
    const record = this.#find(id)
    return record !== undefined && (how === 'ended' ? record.createdAt : Number(record.generation)) < before
  }

  #addEmpty(id: string): MemoryRecord {
    const record = newRecord(this.#time.stamp())
    this.#sieve.put(this.#segment, id, record, 0)
    return record
  }

  #noteWrite(record: MemoryRecord, lagMs: number): void {
    record.writtenAt = Number(record.generation)
    this.#keep(record, lagMs)
  }

  #mark(record: MemoryRecord, lagMs: number): void {
    record.generation = String(this.#time.stamp())
    record.markedBeforeAt = record.writtenAt > record.createdAt ? record.writtenAt : 0
    this.#noteWrite(record, lagMs)
    for (const version of record.versions) {
      version.refreshedAt = 0
      version.lease = version.backoff = undefined
      if (!version.value) continue
      version.value.freshUntil = Math.min(version.value.freshUntil, this.#time.now)
      version.value.marked = true
    }
  }

  #find(id: string): MemoryRecord | undefined {
    const row = this.#segment.rows.get(id)
    if (row === undefined) return undefined
    const record = this.#sieve.itemAt(row)
    if (this.#time.now > record.expiresAt) {
      this.end(id)
      return undefined
    }
    this.#sieve.visit(row)
    return record
  }

  #claim(scope: RecordScope, id: string, { generation, token }: Lease) {
    const record = this.#find(id)
    const version = versionOf(record, scope)
    const holds = version?.lease?.token === token
    const status: LeaseStatus = record?.generation !== generation ? 'fenced' : holds ? 'held' : 'lost'
    return { status, version, record }
  }

  #grant(
    scope: RecordScope,
    id: string,
    token: string,
    found: MemoryRecord | undefined,
    reset: boolean,
    replacesCopy: boolean,
  ): Lease {
    const stamp = this.#time.stamp()
    const record = found ?? newRecord(stamp)
    let version = versionOf(record, scope)
    if (!version) {
      version = { name: scope.version, value: undefined, lease: undefined, backoff: undefined }
      record.versions = found ? [...found.versions, version] : [version]
    }
    version.lease = { token, stamp, until: this.#time.now + scope.leaseMs, awaited: reset || replacesCopy }
    if (reset) version.backoff = undefined
    this.#keep(record, scope.commitWithinMs)
    // A new record counts as visited, so that it outlasts its load unless the store is overrun.
    if (!found) this.#sieve.visit(this.#sieve.put(this.#segment, id, record, 0) as number)
    return { token, stamp, generation: record.generation }
  }

  #keep(record: MemoryRecord, forMs: number): void {
    record.expiresAt = Math.max(record.expiresAt, this.#time.now + forMs)
  }
}

function entryOf(value: StoredValue, known: number, now: number): Entry | undefined {
  const { content, stamp, marked } = value
  const { staleMs, errorMs, loadMs, computedMs, tagging, parts, provisional } = content
  const freshMs = value.freshUntil - now
  if (freshMs + staleMs + errorMs <= 0) return undefined
  return {
    text: stamp === known ? undefined : content.text,
    ageMs: now - value.committedAt,
    stamp,
    marked,
    freshMs,
    staleMs,
    errorMs,
    loadMs,
    computedMs,
    tagging,
    parts,
    provisional,
  }
}
