import fc from 'fast-check'
import {
  type Behaviour,
  type Call,
  KEYS,
  type Member,
  type Network,
  type Scenario,
  type Settings,
  type Step,
  type Trouble,
} from './scenario.js'

// A choice that is listed twice is twice as likely.
const among = fc.constantFrom
const rarely = <A>(arbitrary: fc.Arbitrary<A>, oneIn: number): fc.Arbitrary<A | undefined> =>
  fc.oneof({ arbitrary: fc.constant(undefined), weight: oneIn - 1 }, { arbitrary, weight: 1 })
const weighted = <A>(...choices: readonly (readonly [number, fc.Arbitrary<A>])[]): fc.Arbitrary<A> =>
  fc.oneof(...choices.map(([weight, arbitrary]) => ({ weight, arbitrary })))

const key = among(0, 0, 0, 1, 1, 2)
/** Round the times at which something changes: a round trip, the breaker, a lease, a confirmation. */
const spanMs = among(0, 0, 1, 2, 5, 10, 20, 50, 100, 240, 400, 1000, 1600, 3100)
const troubleMs = among(5, 100, 300, 1200, 3500, 7000)

export const settings: fc.Arbitrary<Settings> = fc.record({
  freshFor: among(60_000, 60_000, Infinity, 10_000, 4000, 4000, 1500, 1500, 300, 0),
  staleFor: among(0, 0, 500, 5000, 60_000, Infinity),
  staleIfErrorFor: among(0, 0, 1000, 30_000),
  softTimeout: among(undefined, undefined, 30, 500),
  offlineFor: among(30_000, 4000, 1000, 0),
  missingFor: among(2000, 200, 30_000),
  jitter: among(0, 0.1, 0.5),
  refreshAhead: among(false, false, false, true),
  loadTimeout: among(6000, 6000, 2000, 500),
  onAbandon: among('finish', 'finish', 'abort'),
  maxConcurrentLoads: among(undefined, undefined, undefined, 1, 2),
  leaseFor: among(3000, 1000, 600),
  tagged: among(false, false, true),
  batching: rarely(fc.record({ maxBatch: among(500, 2), batchAcrossCallers: fc.boolean() }), 3),
})

const member: fc.Arbitrary<Member> = fc.record({
  version: among(1, 1, 1, 1, 1, 2),
  skewMs: among(0, 900_000, -900_000, 1_700_000_000_000),
  maxEntries: among(10_000, 10_000, 10_000, 10_000, 1, 0),
})

const members = (most: number) => fc.array(member, { minLength: 2, maxLength: most, size: 'max' })

const network: fc.Arbitrary<Network> = fc.record({
  latencyMs: among(1, 1, 4, 12),
  badRequests: among(0, 0, 0, 0.02, 0.1),
  badNotices: among(0, 0, 0.1, 0.5, 1),
  topology: among('primary', 'primary', 'primary', 'primary', 'cluster', 'cluster', 'cluster', 'embedded'),
})

const behaviour: fc.Arbitrary<Behaviour> = fc.record({
  durationMs: among(10, 0, 3, 10, 40, 40, 150, 150, 700, 1800, 4500),
  manner: among(...Array<'answers'>(17).fill('answers'), 'blocks', 'hangs', 'throws'),
  results: fc.array(
    among(...Array<'value'>(14).fill('value'), 'missing', 'error', 'error', 'error', 'invalid'),
    {
      minLength: 1,
      maxLength: 2,
    },
  ),
})

const failing = behaviour.map((given): Behaviour => ({ ...given, results: ['error'] }))
const behaviours = (each: fc.Arbitrary<Behaviour>) =>
  fc.array(each, { minLength: 1, maxLength: 8, size: 'max' })

const write: fc.Arbitrary<Call> = fc.record({
  _tag: fc.constant('write'),
  kind: among(
    'invalidate',
    'invalidate',
    'set',
    'set',
    'markStale',
    'markStale',
    'invalidateTag',
    'invalidateTag',
    'invalidateAll',
  ),
  key,
})

const call = weighted<Call>(
  [
    12,
    fc.record({
      _tag: fc.constant('get'),
      key,
      mode: among('get', 'get', 'get', 'get', 'get', 'fresh', 'refresh'),
      deadlineMs: rarely(among(100, 5, 1000), 6),
      abortAfterMs: rarely(among(20, 0, 500), 10),
    }),
  ],
  [
    2,
    fc.record({
      _tag: among('getMany', 'getMany', 'warm'),
      keys: fc.array(among(0, 1, 2), { minLength: 1, maxLength: 4 }),
    }),
  ],
  [1, fc.record({ _tag: fc.constant('peek'), key })],
  [
    2,
    fc.record({
      _tag: fc.constant('watch'),
      key,
      stream: among('state$', 'state$', 'value$'),
      forMs: among(Infinity, 20, 1000, 5000),
      writesAt: rarely(among(0, 1, 2, 3), 4),
    }),
  ],
  [6, write],
)

const trouble = weighted<Trouble>(
  [4, fc.record({ _tag: among('crash', 'crash', 'crash', 'close', 'flush', 'evictTags') })],
  [5, fc.record({ _tag: among('partition', 'partition', 'stall', 'stall', 'full'), forMs: troubleMs })],
  [2, fc.record({ _tag: among('evict', 'evict', 'corrupt'), key })],
  [1, fc.record({ _tag: fc.constant('storeStall'), forMs: among(100, 400, 1200, 2000, 2000, 3500) })],
)

const failover: fc.Arbitrary<Trouble> = fc.record({
  _tag: fc.constant('failover'),
  losesMs: among(0, 20, 500, 500, 2500, 2500, 8000),
  downMs: among(0, 0, 0, 100, 1200, 3500),
  forMs: among(0, 0, 0, 300, 3000),
})

const steps = (action: fc.Arbitrary<Call | Trouble>): fc.Arbitrary<Step[]> =>
  fc.array(
    fc.record({
      afterMs: spanMs,
      member: among(0, 0, 0, 0, 1, 1, 1, 2, 2, 3, 4, 5, 6, 7),
      action,
      repeat: rarely(
        fc.record({ times: among(1, 3, 7, 15), everyMs: among(0, 7, 90, 450), stride: among(0, 1) }),
        4,
      ),
    }),
    { minLength: 1, maxLength: 30, size: 'max' },
  )

const soon = (action: fc.Arbitrary<Call | Trouble>): fc.Arbitrary<Step> =>
  fc.record({
    afterMs: among(5, 50, 240, 400),
    member: among(0, 1, 2),
    action,
    repeat: fc.constant(undefined),
  })
const readAll = soon(fc.constant({ _tag: 'getMany', keys: KEYS }))

/** Steps with failovers. One of those comes soon after a write, with values from before and after that write. */
const stepsWithFailovers: fc.Arbitrary<Step[]> = fc
  .tuple(
    steps(weighted<Call | Trouble>([18, call], [1, failover], [1, trouble])),
    fc.nat(),
    fc.tuple(
      readAll,
      soon(write),
      readAll,
      soon(failover),
      soon(weighted<Call | Trouble>([1, call], [1, trouble])),
      readAll,
    ),
  )
  .map(([others, place, episode]) => others.toSpliced(place % others.length, 0, ...episode))

/** Scenarios under the given settings. One in five has no trouble, because faults excuse much, and one has failovers. */
export const scenarios = (given: fc.Arbitrary<Settings>): fc.Arbitrary<Scenario> =>
  fc.noBias(
    fc.record({
      steps: weighted(
        [1, steps(call)],
        [3, steps(weighted<Call | Trouble>([6, call], [1, trouble]))],
        [1, stepsWithFailovers],
      ),
      members: weighted([4, members(4)], [1, members(8)]),
      origin: weighted([7, behaviours(behaviour)], [1, behaviours(weighted([5, failing], [1, behaviour]))]),
      network,
      settings: given,
      tracesContext: among(false, false, false, false, true),
      seed: fc.integer(),
    }),
  )
