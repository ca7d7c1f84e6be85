// One audit in one process: that of the `audit` option, or that of a command. It picks hits, and runs their checks.
import type { Core } from '../../cache/core.js'
import type { LoadScope } from '../../cache/load/load-scope.js'
import { type Handle, handleOf } from '../../cache/local/handle.js'
import type { ReadDeps } from '../../cache/read/read.js'
import type { SampledRead, Sampler } from '../../cache/read/sampling.js'
import { detached } from '../../cache/runtime/async-context.js'
import type { Copy } from '../../machine/model.js'
import { keyLabel } from '../../machine/parts.js'
import { check, type CheckHost, FAILED, type Verdict } from './check.js'
import { Comparer } from './compare.js'
import { LaterReads, type Waiter } from './later-reads.js'
import { Pace, type Visit } from './pace.js'
import { isAmong } from './paths.js'
import { isAuditable, load, type Loaded, type Sample } from './sample.js'

export const DEFAULT_RATE = 5

const RETRY_MS = 100
/** How long a second load waits for a spare slot. */
const PATIENCE_MS = 10_000
/** How long the load of a whole keeps the rest of the round for its parts. */
const HOLD_MS = 1000
const MOST_PICKED = 1000
/** After this many picked hits that it could not check, it pauses. Each was slower for it, in a process that may be busy. */
const MOST_IN_VAIN = 50

export interface Plan {
  /** The most loads a second. */
  readonly rate: number
  /** The paths that are not compared. */
  readonly ignored: readonly string[]
  /** The share of the hits that are candidates, for a read with this `audit` option. */
  readonly shareOf: (resource: string, audit: unknown) => number
  /** Whether to check a part that the load of an audited whole reads. Nothing else may read it while the whole is cached. */
  includesPart(audit: number | false): boolean
  /** `isRepeat`: this value has had a verdict before. */
  onVerdict(sample: Sample, verdict: Verdict, isRepeat: boolean): void
}

/** A check that has no verdict yet. */
interface Running {
  readonly visit: Visit
  /** The check of the whole whose load read this key. */
  readonly whole: Running | undefined
  /** That of the outermost whole. */
  readonly passAt: number
  hasCheckedPart: boolean
}

/** Has the whole, and the wholes above it, loaded again. That is the only way to read their parts. */
function reopen(whole: Running | undefined): void {
  for (let each = whole; each; each = each.whole) each.visit.isUnfinished = true
}

export class Audit implements Sampler<ReadDeps> {
  /** How many checks have no verdict yet. */
  pending = 0
  readonly #core: Core
  readonly #plan: Plan
  readonly #pace: Pace
  readonly #comparer: Comparer
  readonly #laterReads = new LaterReads()
  /** The keys of the reads that have been picked, and have not been answered yet. */
  readonly #picked = new Set<Handle>()
  readonly #byScope = new WeakMap<LoadScope, Running>()
  readonly #sleepers = new Set<() => void>()
  /** When it is `finishing`, it begins no check. When it is `hurried`, it waits for no later read either. */
  #state: 'sampling' | 'finishing' | 'hurried' | 'ended' = 'sampling'
  /** How many second loads are waiting for their turn. */
  #owed = 0
  #inVain = 0
  #gap: number
  #hold: { readonly until: number } | undefined

  constructor(core: Core, plan: Plan) {
    this.#core = core
    this.#plan = plan
    this.#pace = new Pace(plan.rate, core.runtime.random)
    this.#comparer = new Comparer(core.types, isAmong(plan.ignored))
    this.#gap = core.runtime.random()
  }

  get #now(): number {
    return this.#core.runtime.clock.now()
  }

  get #isHeld(): boolean {
    return this.#hold !== undefined && this.#now < this.#hold.until
  }

  wants(deps: ReadDeps, handle: Handle, audit: unknown): boolean {
    if (!this.#laterReads.isEmpty && this.#laterReads.find(deps, handle))
      return this.#pace.loadsLeft(this.#now) > 0
    if (!this.#draws(this.#plan.shareOf(deps.settings.name, audit)) || !this.#admits(deps, String(handle)))
      return false
    // A read that is refused is never answered.
    if (this.#picked.size >= MOST_PICKED) this.#picked.clear()
    this.#picked.add(handle)
    return true
  }

  served(read: SampledRead<ReadDeps>, id: string, key: unknown, copy: Copy | undefined): void {
    const whole = read.load && this.#byScope.get(read.load)
    if (!whole && this.#picked.size === 0 && this.#laterReads.isEmpty) return
    const { deps, definition, audit } = read
    const handle = handleOf(id)
    const isPicked = this.#picked.delete(handle) && this.#plan.shareOf(deps.settings.name, audit) > 0
    const waiter = this.#laterReads.find(deps, handle)
    if (!copy || audit === false || !(whole || isPicked || waiter)) return
    const sample = { deps, id, key, copy, definition, context: read.context }
    if (waiter) this.#lend(sample, waiter, whole)
    else if (whole && this.#plan.includesPart(audit)) this.#offerPart(sample, whole)
    else if (isPicked && !this.#begin(sample, undefined) && ++this.#inVain % MOST_IN_VAIN === 0)
      this.#hold = { until: Math.max(this.#now + RETRY_MS, this.#hold?.until ?? -Infinity) }
  }

  /** Checks a value that no read has brought, if it is its turn. */
  offer(sample: Sample): void {
    if (this.#admits(sample.deps, sample.id)) this.#begin(sample, undefined)
  }

  finish(): void {
    if (this.#state === 'sampling') this.#state = 'finishing'
  }

  hurry(): void {
    if (this.#state !== 'ended') this.#state = 'hurried'
    this.#laterReads.giveUp()
  }

  end(): void {
    this.#state = 'ended'
    this.#laterReads.giveUp()
    for (const wake of this.#sleepers) wake()
  }

  #sleep(ms: number): Promise<void> {
    return new Promise((resolve) => {
      if (this.#state === 'ended') return resolve()
      const wake = (): void => {
        cancel()
        this.#sleepers.delete(wake)
        resolve()
      }
      const cancel = this.#core.runtime.clock.timer(wake, ms, true)
      this.#sleepers.add(wake)
    })
  }

  async #loadForLaterRead(
    sample: Sample,
    reader: number,
    count: number,
    { whole }: Running,
  ): Promise<readonly Loaded[]> {
    if (this.#state === 'hurried' || this.#state === 'ended') return []
    reopen(whole)
    // Readers may come in a regular order, so it lets more of them pass each time.
    const passes = whole ? 0 : reader
    return Promise.all(await this.#laterReads.wait(sample, passes, Math.min(count, this.#plan.rate)))
  }

  async #loadAgain(sample: Sample): Promise<Loaded> {
    const until = this.#now + PATIENCE_MS
    this.#owed++
    while (!this.#canLoad(sample) && this.#state !== 'ended' && this.#now < until) await this.#sleep(RETRY_MS)
    this.#owed--
    return this.#canLoad(sample) ? this.#load(sample) : undefined
  }

  /** Each read uses up its share of a random gap, whose mean is 1. That is quicker than a random number for each. */
  #draws(share: number): boolean {
    if (share >= 1) return true
    if (!(share > 0) || (this.#gap -= share) > 0) return false
    this.#gap += 2 * this.#core.runtime.random()
    return true
  }

  #admits(deps: ReadDeps, id: string): boolean {
    const label = keyLabel(deps.settings.name, id)
    return (
      !this.#isHeld && this.#mayBegin(label) && this.#pace.admits(label, this.#now, this.#loadsForNew(false))
    )
  }

  /** The loads of this round that a new check may use. Checks that have begun come first, and a whole's parts next. */
  #loadsForNew(isPart: boolean): number {
    const forLaterReads = isPart || this.#laterReads.isEmpty ? 0 : Math.min(2, this.#plan.rate - 1)
    return this.#pace.loadsLeft(this.#now) - this.#owed - forLaterReads
  }

  /** When it is finishing, it only loads the wholes through which a waiting part is read. */
  #mayBegin(label: string): boolean {
    if (this.#state !== 'finishing') return this.#state === 'sampling'
    return !this.#laterReads.isEmpty && this.#pace.isUnfinished(label)
  }

  #canLoad({ deps, id }: Sample): boolean {
    const isOpen = this.#state !== 'ended' && deps.runtime.lifecycle.state === 'open'
    return isOpen && this.#pace.loadsLeft(this.#now) > 0 && deps.limiterOf(id).hasSpareSlot
  }

  #load(sample: Sample, running?: Running): Promise<Loaded> {
    this.#pace.noteLoad(this.#now)
    return detached(() => load(sample, (scope) => running && this.#byScope.set(scope, running)))
  }

  /** Gives a waiting check the loader of this read. */
  #lend(sample: Sample, waiter: Waiter, whole: Running | undefined): void {
    if (sample.copy.stamp !== waiter.sample.copy.stamp) return waiter.end([])
    if (waiter.passes-- > 0) return
    const hasRoom = this.#pace.loadsLeft(this.#now) >= waiter.count
    const loads: Promise<Loaded>[] = []
    while (hasRoom && loads.length < waiter.count && this.#canLoad(sample)) loads.push(this.#load(sample))
    if (loads.length > 0) waiter.end(loads)
    else if (!hasRoom) reopen(whole)
  }

  #offerPart(sample: Sample, whole: Running): void {
    const label = keyLabel(sample.deps.settings.name, sample.id)
    if (!this.#mayBegin(label) || !this.#pace.isLeftOf(label, whole.passAt, this.#now)) return
    if (this.#begin(sample, whole)) whole.hasCheckedPart = true
    // The whole is loaded again for the rest of its parts, for as long as that gets any further.
    else if (whole.hasCheckedPart && isAuditable(sample.copy, sample.deps)) reopen(whole)
  }

  #begin(sample: Sample, whole: Running | undefined): boolean {
    const { deps, id, copy } = sample
    const now = this.#now
    const left = this.#loadsForNew(whole !== undefined)
    const hasParts = copy.meta.parts?.some(({ resource }) => this.#core.resources.named(resource).length > 0)
    if (left <= 0 || (!whole && this.#isHeld) || !isAuditable(copy, deps) || !this.#canLoad(sample))
      return false
    if (hasParts && left === 1 && this.#pace.loadsLeft(now) < this.#plan.rate && !whole) {
      this.#pace.endRound()
      return false
    }
    const visit = this.#pace.visit(keyLabel(deps.settings.name, id), now)
    if (visit.isRunning || (visit.isReported && visit.stamp === copy.stamp)) return false
    const running = { visit, whole, passAt: (whole ?? visit).passAt, hasCheckedPart: false }
    const loading = this.#load(sample, running)
    detached(() => {
      if (hasParts && !whole) void this.#holdFor(loading)
      void this.#run(sample, loading, running)
    })
    return true
  }

  async #holdFor(loading: Promise<Loaded>): Promise<void> {
    const hold = (this.#hold = { until: this.#now + HOLD_MS })
    await loading
    if (this.#hold === hold) this.#hold = undefined
  }

  async #run(sample: Sample, loading: Promise<Loaded>, running: Running): Promise<void> {
    const { visit } = running
    const host: CheckHost = {
      comparer: this.#comparer,
      sleep: (ms) => this.#sleep(ms),
      loadAgain: () => this.#loadAgain(sample),
      loadForLaterRead: (reader, count) => this.#loadForLaterRead(sample, reader, count, running),
    }
    this.pending++
    visit.isRunning = true
    const verdict = await check(sample, loading, host).catch(() => FAILED)
    visit.isRunning = false
    this.pending--
    // Its waits were cut short.
    if (this.#state === 'ended') return
    const isRepeat = visit.stamp === sample.copy.stamp
    if (verdict._tag === 'Compared') {
      visit.stamp = sample.copy.stamp
      visit.isReported = verdict.judgement.wrongCount > 0
    }
    this.#plan.onVerdict(sample, verdict, isRepeat)
  }
}
