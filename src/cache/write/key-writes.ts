import { CacheError, inResource } from '../../machine/errors.js'
import type { EncodedValue, KeyEvent, Shortened, NoticeStatus, WriteKind } from '../../machine/model.js'
import { isLatestWrite, nextWrite } from '../../machine/writing.js'
import type { ActiveKey } from '../key/active-key.js'
import type { KeyTable } from '../key/key-table.js'
import type { Reserved } from '../remote/lease-steps.js'
import type { StoreClient, WriteRequest } from '../remote/store-client.js'
import type { WriteLog } from '../remote/write-log.js'
import { Barrier, type Cohort } from '../runtime/barrier.js'
import type { Meter } from '../runtime/telemetry.js'

export interface WriteDeps {
  readonly name: string
  readonly keys: KeyTable
  readonly client: StoreClient
  readonly notices: NoticeStatus
  readonly writeLog: WriteLog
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
  #resolve!: () => void
  #reject!: (error: CacheError) => void

  constructor(deps: WriteDeps, id: string, change: EncodedValue | 'ended' | 'marked') {
    const key = deps.keys.activate(id)
    this.id = id
    this.kind = typeof change === 'string' ? change : 'set'
    this.result = new Promise((resolve, reject) => {
      this.#resolve = resolve
      this.#reject = reject
    })
    this.#deps = deps
    this.#key = key
    this.#encoded = typeof change === 'string' ? undefined : change
    this.#number = nextWrite(key.state)
    this.#era = deps.notices.era
    this.#logPosition = deps.writeLog.position
    this.#keyCohort = (key.writes ??= new Barrier()).enter()
    this.#setCohort = this.#encoded && deps.sets.enter()
    // Sent before watchers hear of it, so that a write from one of their callbacks comes after this one.
    deps.client.writes.add(this)
    key.dispatch({ _tag: 'Write', kind: this.kind })
  }

  get tagged(): boolean {
    return this.#encoded?.tags !== undefined
  }

  done(reply: Reserved | true | CacheError): void {
    if (reply instanceof CacheError) this.#end(reply)
    else if (reply === true) this.#end('applied')
    else this.#commit(this.#encoded as EncodedValue, reply)
  }

  /** The second half of a `set`. A refusal means that a later write has replaced it, which is no failure. */
  #commit(encoded: EncodedValue, { lease, checkpoint }: Reserved): void {
    const { keys, client, writeLog } = this.#deps
    const sent = { at: keys.context().now, era: this.#era }
    const done = (stored: boolean | Shortened | CacheError): void => {
      if (stored instanceof CacheError) return this.#end(stored)
      const stands = stored && !writeLog.writtenSince(this.#logPosition, encoded.tags)
      this.#end(
        stands
          ? { encoded: encoded.tags ? { ...encoded, checkpoint } : encoded, stamp: lease.stamp, sent }
          : 'replaced',
      )
    }
    const offered = isLatestWrite(this.#key.state, this.#number) ? encoded : undefined
    client.commit({ id: this.id, lease, checkpoint, encoded: offered, done })
  }

  #end(outcome: Exclude<Extract<KeyEvent, { _tag: 'Written' }>['outcome'], 'failed'> | CacheError): void {
    const { name, client, meter, sets } = this.#deps
    const failed = outcome instanceof CacheError
    client.noteWrite(this.id, this.kind, failed ? outcome : undefined)
    if (!failed) meter.note('Write', this.id, { kind: NAMES[this.kind] })
    this.#key.writes?.leave(this.#keyCohort)
    if (this.#setCohort) sets.leave(this.#setCohort)
    this.#key.dispatch({ _tag: 'Written', outcome: failed ? 'failed' : outcome })
    if (failed) this.#reject(inResource(name, outcome))
    else this.#resolve()
  }
}
