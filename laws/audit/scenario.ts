// A fleet that audits every hit, while its rows are written and invalidated, and then one row is changed in silence.
import fc from 'fast-check'
import { failover, thing, trouble, writeKind } from '../fleet/actions.js'
import { among, weighted } from '../fleet/choices.js'
import type { Network, Trouble, WriteKind } from '../fleet/scenario.js'

/** A commit in the database, whose invalidation is sent `delayMs` later. */
export interface Change {
  readonly _tag: 'change'
  readonly key: number
  readonly kind: WriteKind
  readonly delayMs: number
}

export interface Scenario {
  readonly seed: number
  readonly size: number
  readonly network: Network
  /** The origin is a replica that is always this far behind. */
  readonly originLag: number
  readonly staleFor: number
  readonly maxEntries: number
  readonly loadMs: number
  /** Whether each read brings its loader, and whether each value holds the time of its load. */
  readonly bringsLoader: boolean
  readonly hasTimestamp: boolean
  /** With `page`, only loaders read the rows. */
  readonly reads: 'rows' | 'page' | 'both'
  readonly steps: readonly {
    readonly afterMs: number
    readonly member: number
    readonly action: Change | Trouble
  }[]
  /** The row that is changed in silence. */
  readonly planted: number
}

const change: fc.Arbitrary<Change> = fc.record({
  _tag: fc.constant('change'),
  key: thing,
  kind: writeKind,
  delayMs: among(0, 50, 1200, 2500, 2850, 2850),
})

/** The store must remember a write for `replica-lag` to hold, so under a lag it loses none. */
const isHarmless = ({ _tag }: Change | Trouble): boolean => _tag === 'change'

export const scenarios: fc.Arbitrary<Scenario> = fc.noBias(
  fc
    .record({
      seed: fc.integer(),
      size: among(2, 2, 3),
      network: fc.record({
        latencyMs: among(1, 12),
        badRequests: among(0, 0, 0.02),
        badNotices: among(0, 0.5, 1),
        topology: among('primary', 'cluster'),
      }),
      originLag: among(0, 0, 0, 1000, 4000),
      staleFor: among(0, 60_000),
      maxEntries: among(10_000, 10_000, 0),
      loadMs: among(0, 20, 400),
      bringsLoader: fc.boolean(),
      hasTimestamp: among(false, false, true),
      reads: among('rows', 'page', 'both'),
      steps: fc.array(
        fc.record({
          afterMs: among(0, 20, 400, 1600, 3100),
          member: among(0, 1, 2),
          action: weighted<Change | Trouble>(
            [9, change],
            [2, trouble.filter(({ _tag }) => _tag !== 'corrupt' && _tag !== 'close')],
            [1, failover],
          ),
        }),
        { minLength: 1, maxLength: 14, size: 'max' },
      ),
      planted: thing,
    })
    .map((scenario) =>
      scenario.originLag === 0
        ? scenario
        : {
            ...scenario,
            network: { ...scenario.network, badRequests: 0 },
            steps: scenario.steps.filter(({ action }) => isHarmless(action)),
          },
    ),
)
