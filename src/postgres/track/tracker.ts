// What `feed.track` shares between all the pools and loads of one feed.
import type { Core } from '../../cache/core.js'
import type { LoadScope } from '../../cache/load/load-scope.js'
import { attach, isTrackedClient } from './attach.js'
import { BoundedMap } from './bounded-map.js'
import type { Source } from './catalog.js'
import type { Observer } from './connection.js'
import { Contexts } from './contexts.js'
import { ForeignResults } from './foreign-results.js'
import { Plans } from './plans.js'
import type { PartRecords } from './records.js'
import { type Statement, statementOf } from './statement.js'
import { type LoadDeps, TrackedLoad } from './tracked-load.js'

export class Tracker implements Observer {
  readonly #core: Core
  readonly #deps: LoadDeps
  readonly #foreignResults: ForeignResults
  readonly #loads = new WeakMap<LoadScope, TrackedLoad>()
  readonly #statements = new BoundedMap<Statement>()

  constructor(
    core: Core,
    source: Source,
    records: PartRecords,
    reportUnpublished: LoadDeps['reportUnpublished'],
  ) {
    const knownStatement = (text: unknown): Statement =>
      typeof text === 'string'
        ? (this.#statements.get(text) ?? this.#statements.set(text, statementOf(text)))
        : statementOf(text)
    const contexts = new Contexts(knownStatement)
    const plans = new Plans(source, contexts)
    this.#core = core
    this.#deps = {
      clock: core.runtime.clock,
      records,
      plans,
      contexts,
      statementOf: knownStatement,
      reportUnpublished,
      warn: (message) => core.runtime.telemetry.warn(message),
    }
    this.#foreignResults = new ForeignResults(core)
    // Not in `track`, which Sequelize first calls in the middle of a load.
    core.wrappers.add(({ keys }, load) => this.#around(keys, load))
  }

  track(target: unknown): void {
    attach(target, this.#core, this)
  }

  currentOwner(): TrackedLoad | undefined {
    const scope = this.#core.currentLoad()
    if (scope?.owner !== this.#core.runtime) return undefined
    let load = this.#loads.get(scope)
    if (!load) this.#loads.set(scope, (load = new TrackedLoad(scope, this.#deps)))
    return load
  }

  onUntracked(): (() => void) | undefined {
    return this.#foreignResults.onUntracked()
  }

  async #around(keys: number, load: () => Promise<unknown>): Promise<void> {
    const [scope, tracked] = [this.#core.currentLoad(), this.currentOwner()]
    if (tracked) tracked.keys = Math.max(tracked.keys, keys)
    if (await this.#foreignResults.during(scope ?? {}, load)) tracked?.loseTrack()
    // Sequelize's pool hands a connection on in the context of the load that gives it back.
    if (scope?.hasRead) scope.partsRead?.borrowNothingWith(isTrackedClient)
  }
}
