// The calls and faults of which steps are made.
import fc from 'fast-check'
import { among, rarely, weighted } from './choices.js'
import { BATCHED_LISTS, KEYS, LISTS, MANY_KEYS, PAGE } from './keys.js'
import type { Call, Step, Trouble } from './scenario.js'

export const thing = among(0, 0, 0, 1, 1, 2)
export const whole = among(LISTS[0], LISTS[0], LISTS[1], PAGE, PAGE)
const wholeOrThing = weighted([2, whole], [1, thing])
/** Round the times at which something changes: a round trip, the breaker, a lease, a confirmation. */
const spanMs = among(0, 0, 1, 2, 5, 10, 20, 50, 100, 240, 400, 1000, 1600, 3100)
const troubleMs = among(5, 100, 300, 1200, 3500, 7000)

export const writeKind = among(
  'invalidate',
  'invalidate',
  'set',
  'set',
  'markStale',
  'markStale',
  'invalidateTag',
  'invalidateTag',
  'invalidateAll',
)

const write = (key: fc.Arbitrary<number>): fc.Arbitrary<Call> =>
  fc.record({ _tag: fc.constant('write'), kind: writeKind, key })

const get = (key: fc.Arbitrary<number>): fc.Arbitrary<Call> =>
  fc.record({
    _tag: fc.constant('get'),
    key,
    mode: among('get', 'get', 'get', 'get', 'get', 'fresh', 'refresh'),
    deadlineMs: rarely(among(100, 5, 1000), 6),
    abortAfterMs: rarely(among(20, 0, 500), 10),
    bringsLoader: rarely(fc.constant(true), 5),
  })

const getMany = (keys: fc.Arbitrary<readonly number[]>): fc.Arbitrary<Call> =>
  fc.record({ _tag: among('getMany', 'getMany', 'warm'), keys })

const watch = (key: fc.Arbitrary<number>): fc.Arbitrary<Call> =>
  fc.record({
    _tag: fc.constant('watch'),
    key,
    stream: among('state$', 'state$', 'value$'),
    forMs: among(Infinity, 20, 1000, 5000),
    writesAt: rarely(among(0, 1, 2, 3), 4),
  })

const transaction: fc.Arbitrary<Call> = fc.record({
  _tag: fc.constant('transaction'),
  kind: weighted<Extract<Call, { _tag: 'transaction' }>['kind']>([5, writeKind], [1, fc.constant('refresh')]),
  key: thing,
  target: wholeOrThing,
  commits: fc.boolean(),
})

export const call = weighted<Call>(
  [12, get(thing)],
  [2, getMany(fc.array(among(...KEYS), { minLength: 1, maxLength: 4 }))],
  [1, fc.record({ _tag: fc.constant('peek'), key: thing })],
  [2, watch(thing)],
  [6, write(thing)],
)

export const nestedCall = weighted<Call>(
  [24, get(wholeOrThing)],
  [4, getMany(among(LISTS, BATCHED_LISTS))],
  [1, fc.record({ _tag: fc.constant('peek'), key: whole })],
  [3, watch(wholeOrThing)],
  [11, write(thing)],
  [
    2,
    fc.record({
      _tag: fc.constant('write'),
      kind: among('invalidate', 'markStale', 'invalidateAll'),
      key: whole,
    }),
  ],
  [4, transaction],
  [1, fc.record({ _tag: fc.constant('circle'), length: among(1, 2, 3) })],
)

export const flood = getMany(among(MANY_KEYS, MANY_KEYS.slice(0, 20), MANY_KEYS.slice(12)))

const troubleWith = (key: fc.Arbitrary<number>) =>
  weighted<Trouble>(
    [4, fc.record({ _tag: among('crash', 'crash', 'crash', 'close', 'flush', 'evictTags') })],
    [5, fc.record({ _tag: among('partition', 'partition', 'stall', 'stall', 'full'), forMs: troubleMs })],
    [2, fc.record({ _tag: among('evict', 'evict', 'corrupt'), key })],
    [1, fc.record({ _tag: fc.constant('storeStall'), forMs: among(100, 400, 1200, 2000, 2000, 3500) })],
  )

export const trouble = troubleWith(thing)
export const nestedTrouble = troubleWith(weighted([2, thing], [1, whole]))

export const failover: fc.Arbitrary<Trouble> = fc.record({
  _tag: fc.constant('failover'),
  losesMs: among(0, 20, 500, 500, 2500, 2500, 8000, Infinity),
  downMs: among(0, 0, 0, 100, 1200, 3500),
  forMs: among(0, 0, 0, 300, 3000),
})

export const steps = (action: fc.Arbitrary<Call | Trouble>, most = 30): fc.Arbitrary<Step[]> =>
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
    { minLength: 1, maxLength: most, size: 'max' },
  )
