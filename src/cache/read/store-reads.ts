// The plain read of the store, which every key passes through unless this process already has work on it or can serve it.
import type { EntryFormat } from '../entry/entry-format.js'
import { copyOfEntry, isPlainHit, isServable } from '../../machine/copy.js'
import type { Copy, Need, NoticeStatus, Policy, Seen } from '../../machine/model.js'
import { labelledOf } from '../../machine/parts.js'
import type { KeyTable } from '../key/key-table.js'
import type { Copies } from '../local/copies.js'
import { type Found, isOpened } from '../remote/open-entries.js'
import type { PlainRead, ReadBatch, StoreClient } from '../remote/store-client.js'
import type { RecentWrites } from '../remote/recent-writes.js'
import type { Lifecycle } from '../runtime/lifecycle.js'
import { ShortLivedMap } from '../runtime/short-lived-map.js'

export interface StoreReader {
  readonly id: string
  readonly key: unknown
  readonly entries: EntryFormat
  /** Whether a copy that another reader has fetched fits this one's lifetimes and tags. */
  accepts(copy: Copy): boolean
  storeHit(copy: Copy): void
  /** The key must enter the machine. `found` says whether the store had a value for it. */
  storeMiss(seen: Seen | undefined, found: boolean): void
}

export interface StoreReadDeps {
  readonly policy: Policy
  readonly notices: NoticeStatus
  readonly recentWrites: RecentWrites
  readonly client: StoreClient
  readonly copies: Copies
  readonly keys: KeyTable
  readonly lifecycle: Lifecycle
}

export const NOTHING_SEEN: Seen = { copy: undefined, endedStamp: undefined }
const NOBODY: readonly StoreReader[] = []

export class StoreReads {
  readonly #deps: StoreReadDeps
  /** Running reads. One is removed when its key changes or becomes active, so its reply is not used and nobody joins it. */
  readonly #pending = new ShortLivedMap<PendingRead>()

  constructor(deps: StoreReadDeps) {
    this.#deps = deps
    deps.keys.touched$.subscribe((id) =>
      id === undefined ? this.#pending.clear() : this.#pending.delete(id),
    )
  }

  get count(): number {
    return this.#pending.size
  }

  has(id: string): boolean {
    return this.#pending.has(id)
  }

  /** What a plain read would probably find, if that is no value. The read would then only delay the request for a lease. */
  foresee(id: string): Seen | undefined {
    const { client, copies, keys } = this.#deps
    const seen = keys.invalidated.take(id) ?? (client.keepsMissing ? NOTHING_SEEN : undefined)
    return seen && !copies.has(id) && !this.#pending.has(id) ? seen : undefined
  }

  /** Starts or joins a plain read. False if the key must go to the machine instead. `attached`: batch it with the next. */
  add(reader: StoreReader, need: Need, attached: boolean): boolean {
    const { keys, copies, client, recentWrites, lifecycle } = this.#deps
    const { id } = reader
    if (need === 'new' || !keys.isIdle(id) || client.bypasses(id)) return false
    const copy = copies.get(id)
    if (copy && isServable(copy, need, keys.context()) && reader.accepts(copy)) return false
    const pending = this.#pending.get(id)
    if (pending) (pending.others ??= []).push(reader)
    else {
      const read = new PendingRead(this, reader, copy, recentWrites.position)
      this.#pending.add(id, read)
      lifecycle.beginWork()
      client.read(read, attached)
    }
    return true
  }

  replied(read: PendingRead, found: Found, { sent, now }: ReadBatch): void {
    const { policy, notices, recentWrites, copies, lifecycle } = this.#deps
    const { id, first, others, logPosition } = read
    const current = this.#pending.get(id) === read && this.#pending.delete(id)
    const usable =
      current &&
      isOpened(found) &&
      !recentWrites.writtenSince(logPosition, labelledOf(found.entry)) &&
      !recentWrites.refreshedSince(logPosition, found.entry.parts)
    const copy = usable ? copyOfEntry(found, found.entry, sent, policy) : undefined
    if (copy && isPlainHit(copy, policy, notices, now)) {
      copies.put(id, copy)
      first.storeHit(copy)
      for (const reader of others ?? NOBODY) {
        if (reader.accepts(copy)) reader.storeHit(copy)
        else reader.storeMiss(undefined, usable)
      }
    } else {
      first.storeMiss({ copy, endedStamp: current && typeof found === 'number' ? found : undefined }, usable)
      for (const reader of others ?? NOBODY) reader.storeMiss(undefined, usable)
    }
    lifecycle.endWork()
  }
}

class PendingRead implements PlainRead {
  readonly id: string
  readonly key: unknown
  readonly entries: EntryFormat
  readonly copy: Copy | undefined
  /** From before the read waited for its batch. If `invalidateTag` fails meanwhile, the store still has the value. */
  readonly logPosition: number
  readonly first: StoreReader
  others: StoreReader[] | undefined = undefined
  readonly #reads: StoreReads

  constructor(reads: StoreReads, first: StoreReader, copy: Copy | undefined, logPosition: number) {
    this.id = first.id
    this.key = first.key
    this.entries = first.entries
    this.copy = copy
    this.logPosition = logPosition
    this.first = first
    this.#reads = reads
  }

  done(found: Found, batch: ReadBatch): void {
    this.#reads.replied(this, found, batch)
  }
}
