// A running loader call, as the reads that it makes see it: the parts that it has read, and the loads that it waits for.
import type { CacheError } from '../../machine/errors.js'
import type { Clock } from '../../time/clock.js'
import { type AsyncValue, loadScopes } from '../runtime/async-context.js'
import { followPromises } from './borrowed-reads.js'
import { type Lineage, PartsRead } from './lineage.js'

/** A load that waits for a nested read needs no slot meanwhile. */
export interface SlotHolder {
  pause(): void
  /** Calls `then` when the load has a slot again. */
  resume(then: () => void): void
}

/** A key that a nested read is waiting for. */
export interface AwaitedKey {
  /** The key as an error names it. */
  readonly name: string
  /** The loader call that the key is waiting for, if that runs in this process. */
  readonly awaitedScope: LoadScope | undefined
  /** Splits that call. False if it is for one key only. */
  splitBatch(reason: CacheError): boolean
}

const scopes = loadScopes as AsyncValue<LoadScope>

/** The loader call, of any cache, that the running code belongs to. */
export function currentLoad(): LoadScope | undefined {
  const scope = scopes.current
  return scope?.open ? scope : undefined
}

const LENDS_FOR_MS = 30_000

let openScopes = 0
let stopFollowing: (() => void) | undefined

export class LoadScope {
  open = false
  /** 1, and 1 more for each load that it runs inside. */
  depth = 1
  /** The cache's `Runtime`, which tells which cache this load belongs to. */
  readonly owner: { readonly clock: Clock }
  /** How long the load may take, and so how long the records of its parts must last. */
  readonly commitWithinMs: number
  #slot: SlotHolder | undefined
  #parts: PartsRead | undefined
  #closedAt = Infinity
  #reads: Set<readonly AwaitedKey[]> | undefined

  constructor(owner: LoadScope['owner'], commitWithinMs: number, slot: SlotHolder) {
    this.owner = owner
    this.commitWithinMs = commitWithinMs
    this.#slot = slot
  }

  /** Whether it has read the cache, or is reading it. */
  get hasRead(): boolean {
    return (this.#parts ?? this.#reads) !== undefined
  }

  /** Whether a read of its own has ended. */
  get hasParts(): boolean {
    return this.#parts?.isEmpty === false
  }

  /** What it has read so far. */
  get lineage(): Lineage | undefined {
    return this.#parts?.lineage()
  }

  get isWaiting(): boolean {
    return (this.#reads?.size ?? 0) > 0
  }

  run<A>(loader: () => A): A {
    this.open = true
    this.depth += currentLoad()?.depth ?? 0
    if (openScopes++ === 0) stopFollowing = followPromises(currentLoad)
    return scopes.begin(this, loader)
  }

  /** Gives what it has read, if anything. Later reads of the loader belong to no load. */
  close(): Lineage | undefined {
    if (!this.open) return undefined
    const parts = this.#parts
    this.open = false
    // A connection that the loader opened may keep its async context, and so this, for ever.
    this.#reads = this.#slot = undefined
    if (parts) this.#closedAt = this.owner.clock.now()
    scopes.end()
    if (--openScopes === 0) stopFollowing?.()
    return parts?.close()
  }

  /** What it reads is added to this, while it is open. */
  get partsRead(): PartsRead | undefined {
    return this.open ? (this.#parts ??= new PartsRead()) : undefined
  }

  /**
   * It waits for work that ran in the lender's async context, so what the lender has read may go into its value. That holds
   * after the lender has ended, as DataLoader keeps its promises. But one that all loads await, such as that of a connection,
   * must not tie them to old parts for ever.
   */
  borrowFrom(lender: LoadScope, through: Promise<unknown>): void {
    if (!this.open || lender.owner !== this.owner) return
    const lent = lender.partsRead ?? lender.#parts
    if (lent && this.owner.clock.now() < lender.#closedAt + LENDS_FOR_MS)
      this.partsRead?.borrowFrom(lent, through)
  }

  /** A read has begun to wait. */
  beginWait(keys: readonly AwaitedKey[]): void {
    if (this.open && (this.#reads ??= new Set()).add(keys).size === 1) this.#slot?.pause()
  }

  /** Calls `then` when the loader may go on with the read's outcome. */
  endWait(keys: readonly AwaitedKey[], then: () => void): void {
    if (this.#reads?.delete(keys) && this.#reads.size === 0) this.#slot?.resume(then)
    else then()
  }

  /** The keys through which this waits for `target`, if it does. */
  pathTo(target: LoadScope, visited = new Set<LoadScope>()): AwaitedKey[] | undefined {
    if (this === target) return []
    if (visited.has(this)) return undefined
    visited.add(this)
    for (const keys of this.#reads ?? [])
      for (const key of keys) {
        const rest = key.awaitedScope?.pathTo(target, visited)
        if (rest) return [key, ...rest]
      }
    return undefined
  }
}
