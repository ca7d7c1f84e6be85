// Scenarios for an application whose loaders read the cache, and which writes in transactions to a database with a replica.
// A `row` is one of three in the database. A `list` reads two rows, one of them twice. The `page` reads both lists.
import fc from 'fast-check'
import type { Network } from '../fleet/scenario.js'

export type Target = { readonly resource: 'row' | 'list' | 'page'; readonly key: number }

/** How the cache is told of an update. */
export type Write = 'invalidate' | 'set' | 'invalidateTag' | 'invalidateAll' | 'markStale' | 'refresh'

export type Step = { readonly afterMs: number; readonly process: number } & (
  | { readonly op: 'read'; readonly target: Target; readonly fresh: boolean }
  | { readonly op: 'watch'; readonly target: Target }
  | { readonly op: 'update'; readonly row: number; readonly write: Write }
  /** Updates the row, reads the target before and after its write, and commits or rolls back. */
  | {
      readonly op: 'transaction'
      readonly row: number
      readonly write: Write
      readonly target: Target
      readonly commits: boolean
    }
  /** Reads a key whose loader leads back to it through this many keys. */
  | { readonly op: 'circle'; readonly length: number }
  | { readonly op: 'partition' | 'stall'; readonly forMs: number }
  | { readonly op: 'flush' | 'restart' }
)

export interface Scenario {
  readonly seed: number
  readonly processes: number
  readonly network: Network
  readonly rowFreshMs: number
  readonly staleMs: number
  readonly loadMs: number
  /** How far the replica is behind, and the `originLag` of the rows. */
  readonly lagMs: number
  readonly offlineMs: number
  readonly maxEntries: number
  readonly maxConcurrentLoads: number | undefined
  readonly steps: readonly Step[]
}

const among = fc.constantFrom
const row = fc.nat(2)
const target: fc.Arbitrary<Target> = fc.oneof(
  fc.record({ resource: fc.constant('page'), key: fc.constant(0) }),
  fc.record({ resource: fc.constant('list'), key: fc.nat(1) }),
  fc.record({ resource: among('page', 'row'), key: row }),
)
const write = among<Write>('invalidate', 'set', 'invalidateTag', 'invalidateAll', 'markStale', 'refresh')
const when = { afterMs: among(0, 1, 3, 10, 30, 100, 400, 1500, 4000), process: fc.nat(2) }

const step: fc.Arbitrary<Step> = fc.oneof(
  { weight: 12, arbitrary: fc.record({ ...when, op: fc.constant('read'), target, fresh: fc.boolean() }) },
  { weight: 2, arbitrary: fc.record({ ...when, op: fc.constant('watch'), target }) },
  { weight: 6, arbitrary: fc.record({ ...when, op: fc.constant('update'), row, write }) },
  {
    weight: 2,
    arbitrary: fc.record({
      ...when,
      op: fc.constant('transaction'),
      row,
      write,
      target,
      commits: fc.boolean(),
    }),
  },
  { weight: 1, arbitrary: fc.record({ ...when, op: fc.constant('circle'), length: among(1, 2, 3) }) },
  {
    weight: 1,
    arbitrary: fc.record({ ...when, op: among('partition', 'stall'), forMs: among(50, 600, 5000) }),
  },
  { weight: 1, arbitrary: fc.record({ ...when, op: among('restart', 'restart', 'flush') }) },
)

export const scenarios: fc.Arbitrary<Scenario> = fc.record({
  seed: fc.noShrink(fc.integer()),
  processes: among(1, 2, 3),
  network: fc.record({
    topology: among('primary', 'cluster'),
    latencyMs: among(1, 5, 30),
    badRequests: among(0, 0, 0.05),
    badNotices: among(0, 0.3, 1),
  }),
  rowFreshMs: among(3_600_000, 3_600_000, 500),
  staleMs: among(0, 3_600_000),
  loadMs: among(0, 20, 200, 1200),
  lagMs: among(0, 0, 1000),
  offlineMs: among(0, 4000),
  maxEntries: among(10_000, 10_000, 1, 0),
  maxConcurrentLoads: among(undefined, 1, 2),
  steps: fc.array(step, { minLength: 1, maxLength: 25, size: 'max' }),
})
