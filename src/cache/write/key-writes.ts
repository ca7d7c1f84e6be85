import { CacheError, inResource } from '../../machine/errors.js'
import type { EncodedValue, KeyEvent, Shortened, NoticeStatus, WriteKind } from '../../machine/model.js'
import { isLatestWrite, nextWrite } from '../../machine/writing.js'
import type { ActiveKey } from '../key/active-key.js'
import type { KeyTable } from '../key/key-table.js'
import type { Reserved } from '../remote/lease-steps.js'
import type { StoreClient, WriteRequest } from '../remote/store-client.js'
import type { RecentWrites } from '../remote/recent-writes.js'
import { Barrier, type Cohort } from '../runtime/barrier.js'
import type { Meter } from '../runtime/telemetry.js'

export interface WriteDeps {
  readonly name: string
  readonly keys: KeyTable
  readonly client: StoreClient
  readonly notices: NoticeStatus
  readonly recentWrites: RecentWrites
  /** The `set`s of the whole cache, which a later invalidation of a tag or a resource waits for. */
  readonly sets: Barrier
  readonly meter: Meter
}

const NAMES = { set: 'set', ended: 'invalidate', marked: 'markStale' } as const

/** A `set` or an invalidation of one key. The machine decides what it means for the key; this takes it to the store. */
export class KeyWrite implements WriteRequest {
  readonly id: string
  readonly kind: WriteKind
  /** It rejects with the store's error. */
  readonly result: Promise<void>
  readonly #deps: WriteDeps
  readonly #key: ActiveKey
  readonly #encoded: EncodedValue | undefined
  readonly #number: number
  readonly #era: number
  readonly #logPosition: number
  readonly #keyCohort: Cohort
  readonly #setCohort: Cohort | undefined
  readonly #isRetry: boolean
  #resolve!: () => void
  #reject!: (error: CacheError) => void

  constructor(deps: WriteDeps, id: string, change: EncodedValue | 'ended' | 'marked', isRetry = false) {
    if (change === 'ended') deps.keys.noteInvalidation(id)
    const key = deps.keys.activate(id)
    this.id = id
    this.kind = typeof change === 'string' ? change : 'set'
    this.result = new Promise((resolve, reject) => {
      this.#resolve = resolve
      this.#reject = reject
    })
    this.#deps = deps
    this.#key = key
    this.#isRetry = isRetry
    this.#encoded = typeof change === 'string' ? undefined : change
    this.#number = nextWrite(key.state)
    this.#era = deps.notices.era
    this.#logPosition = deps.recentWrites.position
    this.#keyCohort = (key.writes ??= new Barrier()).enter()
    this.#setCohort = this.#encoded && deps.sets.enter()
    // Sent before watchers hear of it, so that a write from one of their callbacks comes after this one.
    deps.client.writes.add(this)
    key.dispatch({ _tag: 'Write', kind: this.kind })
  }

  get tagged(): boolean {
    return this.#encoded?.tags !== undefined
  }

  done(reply: Reserved | number | CacheError): void {
    if (reply instanceof CacheError) void this.#fail(reply)
    else if (typeof reply === 'number') this.#end('applied', reply)
    else this.#commit(this.#encoded as EncodedValue, reply)
  }

  /** The second half of a `set`. A refusal means that a later write has replaced it, which is no failure. */
  #commit(encoded: EncodedValue, { lease, checkpoint }: Reserved): void {
    const { keys, client, recentWrites } = this.#deps
    const sent = { at: keys.context().now, era: this.#era }
    const done = (stored: boolean | Shortened | CacheError): void => {
      if (stored instanceof CacheError) return void this.#fail(stored)
      const { stamp, createdAt } = lease
      const stands = stored && !recentWrites.writtenSince(this.#logPosition, encoded)
      this.#end(
        stands
          ? { encoded: encoded.tags ? { ...encoded, checkpoint } : encoded, stamp, createdAt, sent }
          : 'replaced',
        stamp,
      )
    }
    const offered = isLatestWrite(this.#key.state, this.#number) ? encoded : undefined
    client.commit({ id: this.id, lease, checkpoint, encoded: offered }, done)
  }

  #end(outcome: Exclude<Extract<KeyEvent, { _tag: 'Written' }>['outcome'], 'failed'>, at: number): void {
    this.#deps.client.noteWrite(this.id, this.kind, at)
    this.#key.writes?.leave(this.#keyCohort)
    this.#key.dispatch({ _tag: 'Written', outcome })
    this.#settle(undefined)
  }

  /** The write is now owed. Reads go on without the store, while the caller waits for a stall to end. */
  async #fail(error: CacheError): Promise<void> {
    const { client, recentWrites } = this.#deps
    client.owe(this.id, this.kind === 'marked' ? 'marked' : 'ended', error)
    client.noteWrite(this.id, this.kind, undefined)
    this.#key.writes?.leave(this.#keyCohort)
    const { position } = recentWrites

    const somethingIsOwed = (await client.outcomeOf(error)) !== undefined
    // The store may have taken this write, while it still refuses another.
    if (somethingIsOwed && client.bypasses(this.id)) {
      // A mark that is applied much later would start the stale window anew.
      if (this.kind === 'marked') client.owe(this.id, 'ended', error)
      return this.#endFailed(error)
    }
    // The store has invalidated the key. Only a `set` has more to do.
    if (!this.#encoded || this.#isReplacedSince(position)) return this.#endFailed(undefined)
    if (this.#isRetry) return this.#endFailed(error)
    const retry = new KeyWrite(this.#deps, this.id, this.#encoded, true)
    this.#key.dispatch({ _tag: 'Written', outcome: 'failed' })
    await retry.result.then(this.#resolve, this.#reject)
    this.#leaveSets()
  }

  /** Whether a later write of the key, its resource or one of its tags has come after that position of `recentWrites`. */
  #isReplacedSince(position: number): boolean {
    const { name, recentWrites } = this.#deps
    if (!isLatestWrite(this.#key.state, this.#number)) return true
    return recentWrites.writtenSince(position, {
      tags: this.#encoded?.tags,
      parts: [{ resource: name, id: this.id }],
    })
  }

  #endFailed(error: CacheError | undefined): void {
    this.#key.dispatch({ _tag: 'Written', outcome: 'failed' })
    this.#settle(error)
  }

  #settle(error: CacheError | undefined): void {
    const { name, meter } = this.#deps
    this.#leaveSets()
    if (error) return this.#reject(inResource(name, error))
    meter.note('Write', this.id, { kind: NAMES[this.kind] })
    this.#resolve()
  }

  #leaveSets(): void {
    if (this.#setCohort) this.#deps.sets.leave(this.#setCohort)
  }
}
