import { Subject } from 'rxjs'
import { fallbackOf } from '../../machine/copy.js'
import type { CacheError } from '../../machine/errors.js'
import type { Change, Copy, KeyState, NoticeStatus, Policy, StepContext } from '../../machine/model.js'
import { keyLabel, resourceLabel } from '../../machine/parts.js'
import { atRest, UNKNOWN } from '../../machine/step.js'
import type { Copies } from '../local/copies.js'
import type { LabelIndex } from '../local/label-index.js'
import { ShortLivedMap } from '../runtime/short-lived-map.js'
import { ActiveKey, type KeyDeps, type KeyHolder } from './active-key.js'
import { InvalidatedKeys } from './invalidated-keys.js'

/** Keys whose backoff is remembered while they are at rest. Beyond it the store's own memory of it takes over. */
const MOST_BACKOFFS = 10_000

/** The keys of one resource in this process: the active ones, and the copies and backoffs of the rest. */
export class KeyTable implements KeyHolder {
  /** The id of each key that becomes active or is known to have changed, or `undefined` for all of them. */
  readonly touched$ = new Subject<string | undefined>()
  readonly invalidated: InvalidatedKeys
  readonly #policy: Policy
  readonly #notices: NoticeStatus
  readonly #copies: Copies
  readonly #deps: KeyDeps
  readonly #active = new ShortLivedMap<ActiveKey>()
  /** An active key keeps its copy even if the tier evicts it, so those copies have an index of their own. */
  readonly #activeLabels: LabelIndex
  readonly #backoffs = new Map<string, Pick<KeyState, 'loadBackoff' | 'decodeBackoff'>>()

  constructor(
    policy: Policy,
    notices: NoticeStatus,
    copies: Copies,
    activeLabels: LabelIndex,
    deps: KeyDeps,
  ) {
    this.invalidated = new InvalidatedKeys(deps.runtime.clock)
    this.#policy = policy
    this.#notices = notices
    this.#copies = copies
    this.#activeLabels = activeLabels
    this.#deps = deps
  }

  get activeCount(): number {
    return this.#active.size
  }

  /** A snapshot, since stepping one key can start or end another. */
  activeKeys(): ActiveKey[] {
    return this.#active.values()
  }

  context(): StepContext {
    return { now: Math.floor(this.#deps.runtime.clock.now()), policy: this.#policy, notices: this.#notices }
  }

  active(id: string): ActiveKey | undefined {
    return this.#active.get(id)
  }

  /** Whether this process has nothing on the key but perhaps a copy. */
  isIdle(id: string): boolean {
    return !this.#active.has(id) && !(this.#backoffs.size > 0 && this.#backoffs.has(id))
  }

  stateOf(id: string): KeyState {
    return this.#active.get(id)?.state ?? this.#restingState(id)
  }

  /** See `ActiveKey.peek`. */
  peek(id: string): KeyState {
    return this.#active.get(id)?.peek() ?? this.#restingState(id)
  }

  /** The key's copy, if it may stand in for a load that has failed. */
  fallbackOf(id: string): Copy | undefined {
    return fallbackOf(this.stateOf(id).copy, this.context())
  }

  /** The labels whose write may let a read of the key succeed, now that one has failed. */
  labelsOfFailure(id: string): readonly string[] {
    const { resource, failedLoads } = this.#deps
    return [resourceLabel(resource), keyLabel(resource, id), ...failedLoads.labelsOf(id)]
  }

  /** The caller must dispatch to the key, which lets it rest again if there is nothing to do. */
  activate(id: string): ActiveKey {
    let key = this.#active.get(id)
    if (key) return key
    key = new ActiveKey(id, this.#restingState(id), this, this.#deps)
    this.#active.add(id, key)
    this.#activeLabels.add(id, key.state.copy?.meta)
    this.#deps.runtime.lifecycle.beginWork()
    this.touched$.next(id)
    return key
  }

  copyChanged(id: string, before: Copy | undefined, after: Copy | undefined): void {
    this.#activeLabels.replace(id, before?.meta, after?.meta)
    this.#copies.put(id, after)
  }

  rest(key: ActiveKey): void {
    const { id } = key
    const { copy, loadBackoff, decodeBackoff } = key.state
    if (this.#active.get(id) !== key) return
    this.#active.delete(id)
    this.#activeLabels.remove(id, copy?.meta)
    if (this.#backoffs.size > 0) this.#backoffs.delete(id)
    if (!loadBackoff) this.#deps.failedLoads.forget(id)
    if (loadBackoff ?? decodeBackoff) {
      if (this.#backoffs.size >= MOST_BACKOFFS) this.#forgetBackoffs(MOST_BACKOFFS / 2)
      this.#backoffs.set(id, { loadBackoff, decodeBackoff })
    }
    this.#deps.runtime.lifecycle.endWork()
  }

  /** The key is about to lose its record. If it has a copy, it is in use, and will probably be read again soon. */
  noteInvalidation(id: string): void {
    if (!this.#deps.gateway.direct && this.#copies.has(id)) this.invalidated.add(id)
  }

  /** Passes on a change of a record, if this process knows anything about its key. */
  hear(id: string, change: Change): void {
    if (!this.isIdle(id) || this.#copies.has(id)) this.activate(id).dispatch({ _tag: 'Heard', change })
    else this.touched$.next(id)
  }

  endAll(): void {
    this.touched$.next(undefined)
    this.#forgetBackoffs(Infinity)
    this.#copies.dropAll()
    for (const { id } of this.activeKeys()) this.hear(id, 'ended')
  }

  /** Passes on a change to the keys whose copies or failed loads have one of these tags, or a part with one of these labels. */
  hearOfLabels(labels: readonly string[], change: Change, endedAt = 0): void {
    if (change !== 'unknown' && change !== 'outdated') this.#endBackoffs(labels)
    const ids = labels.flatMap((label) => [
      ...this.#copies.labelled(label),
      ...this.#activeLabels.idsOf(label),
    ])
    for (const id of new Set(ids)) {
      const { copy } = this.stateOf(id)
      // A notice can be late, so only a whole whose parts are all older than the write is certain to be invalid.
      if (copy?.stamp && copy.meta.parts?.every(({ stamp }) => stamp < endedAt))
        this.invalidated.add(id, copy.stamp)
      // A copy that is known to be stale has nothing to fear from its parts, and can still be shown.
      if (change !== 'doubted' || !copy?.meta.marked) this.hear(id, change)
    }
  }

  tellActive(event: { readonly _tag: 'Gap' | 'Recheck' }): void {
    for (const key of this.activeKeys()) if (this.#active.get(key.id) === key) key.dispatch(event)
  }

  /** See `ActiveKey.close`. */
  close(error?: CacheError): void {
    this.#copies.dropAll()
    for (const key of this.activeKeys()) key.close(error)
  }

  #endBackoffs(labels: readonly string[]): void {
    const { failedLoads } = this.#deps
    for (const label of labels)
      for (const id of failedLoads.idsOf(label)) {
        failedLoads.endBackoff(id)
        this.hear(id, 'retry')
      }
  }

  /** The oldest go first. */
  #forgetBackoffs(count: number): void {
    for (const id of [...this.#backoffs.keys()].slice(0, count)) {
      this.#backoffs.delete(id)
      this.#deps.failedLoads.forget(id)
    }
  }

  #restingState(id: string): KeyState {
    const copy = this.#copies.get(id)
    const backoffs = this.#backoffs.size > 0 ? this.#backoffs.get(id) : undefined
    return copy || backoffs ? atRest(copy, backoffs) : UNKNOWN
  }
}
