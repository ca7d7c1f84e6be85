// What happens in a scenario: random steps, and in some an episode that random steps would too seldom produce.
import fc from 'fast-check'
import {
  call,
  failover,
  flood,
  nestedCall,
  nestedTrouble,
  steps,
  thing,
  trouble,
  whole,
  writeKind,
} from './actions.js'
import { among, weighted } from './choices.js'
import { JOURNAL_MS } from './contract.js'
import { BATCHED_LISTS, KEYS, LISTS, MANY_KEYS, PAGE } from './keys.js'
import type { Behaviour, Call, Network, Step, Trouble } from './scenario.js'

/** Steps, and the conditions that they need. */
export interface Plot {
  readonly steps: readonly Step[]
  readonly network?: Partial<Network>
  /** The most processes. */
  readonly size?: number
  readonly origin?: readonly Behaviour[]
}

type Action = Call | Trouble

const QUICK: readonly Behaviour[] = [{ durationMs: 10, manner: 'answers', results: ['value'] }]
const SOUND: Partial<Network> = { badNotices: 0, badRequests: 0 }
const SETTLE_MS = 600

const step = (afterMs: number, member: number, action: Action): Step => ({
  afterMs,
  member,
  action,
  repeat: undefined,
})
const read = (key: number): Call => ({
  _tag: 'get',
  key,
  mode: 'get',
  deadlineMs: undefined,
  abortAfterMs: undefined,
})
const readAll = (keys: readonly number[]): Call => ({ _tag: 'getMany', keys })
const write: fc.Arbitrary<Call & { _tag: 'write' }> = fc.record({
  _tag: fc.constant('write'),
  kind: writeKind,
  key: thing,
})
const member = among(0, 1, 2)
const soon = (action: fc.Arbitrary<Action>): fc.Arbitrary<Step> =>
  fc.tuple(among(5, 50, 240, 400), member, action).map((given) => step(...given))
const restart = (losesMs: number, downMs: number): Trouble => ({
  _tag: 'failover',
  losesMs,
  downMs,
  forMs: 0,
})
const downMs = among(0, 100, 1200)
/** Things, or a whole of them. */
const readSome = among(readAll(KEYS), readAll(KEYS), readAll(BATCHED_LISTS), read(LISTS[0]), read(PAGE))

const plain = (given: fc.Arbitrary<Step[]>): fc.Arbitrary<Plot> => given.map((list) => ({ steps: list }))
const mostly = (usual: fc.Arbitrary<Action>, ...rare: fc.Arbitrary<Action>[]) =>
  weighted<Action>([6 * rare.length, usual], ...rare.map((each) => [1, each] as const))

/** An episode in the midst of other steps. */
const amid = (others: fc.Arbitrary<Step[]>, episode: fc.Arbitrary<Plot>): fc.Arbitrary<Plot> =>
  fc.tuple(others, fc.nat(), episode).map(([around, place, plot]) => ({
    ...plot,
    steps: around.toSpliced(place % around.length, 0, ...plot.steps),
  }))

/** An episode, and then other steps. */
const opening = (episode: fc.Arbitrary<Plot>): fc.Arbitrary<Plot> =>
  fc
    .tuple(episode, steps(mostly(call, trouble), 4))
    .map(([plot, rest]) => ({ ...plot, steps: [...plot.steps, ...rest] }))

/** A failover soon after a write, with values from before and after that write. */
const lostWrite = (reading: fc.Arbitrary<Action>, anything: fc.Arbitrary<Action>) =>
  plain(fc.tuple(soon(reading), soon(write), soon(reading), soon(failover), soon(anything), soon(reading)))

/** The new primary is full, or evicts the key, before a lost write is repeated. One process has missed that write. */
const lostWriteWithoutRecord = fc.tuple(write, downMs, fc.boolean()).map(([lost, down, full]): Plot => ({
  origin: QUICK,
  network: { badNotices: 0.5 },
  steps: [
    step(0, 1, readAll(KEYS)),
    step(SETTLE_MS, 0, lost),
    step(50, 0, restart(full ? 2500 : 300, down)),
    step(0, 0, full ? { _tag: 'full', forMs: 3500 } : { _tag: 'evict', key: lost.key }),
    { ...step(0, 1, readAll(KEYS)), repeat: { times: 15, everyMs: 450, stride: 0 } },
  ],
}))

/** Redis restarts from a snapshot that lacks a write. Its writer may have gone, and the others may have started since. */
const oldSnapshot = fc
  .tuple(readSome, write, fc.subarray([0, 1, 2]), among(400, 400, 4000, JOURNAL_MS + 5000), downMs, member)
  .map(([reading, lost, replaced, waitMs, down, reader]): Plot => ({
    origin: QUICK,
    steps: [
      step(0, 0, reading),
      step(2000, 0, lost),
      ...replaced.map((gone) => step(100, gone, { _tag: gone === 1 ? 'close' : 'crash' })),
      step(waitMs, 1, reading),
      step(SETTLE_MS, 0, restart(waitMs + SETTLE_MS + 100 * replaced.length + 700, down)),
      { ...step(down, reader, reading), repeat: { times: 3, everyMs: 1200, stride: 1 } },
    ],
  }))

/** Redis restarts empty, or is flushed, while processes hold copies and go on reading. */
const emptyStore = fc
  .tuple(weighted([2, thing], [1, whole]), downMs, among(true, true, false), among(90, 450))
  .map(([key, down, restarts, everyMs]): Plot => ({
    network: { ...SOUND, topology: 'primary' },
    origin: [{ durationMs: 150, manner: 'answers', results: ['value'] }],
    steps: [
      { ...step(0, 0, read(key)), repeat: { times: 1, everyMs: 0, stride: 1 } },
      step(1500, 0, restarts ? restart(Infinity, down) : { _tag: 'flush' }),
      { ...step(down + 300, 0, read(key)), repeat: { times: 9, everyMs, stride: 1 } },
    ],
  }))

/** Writes leave at the same moment as the first reads of another process, so that their notices can overtake the replies. */
const overtakenReads = fc
  .tuple(
    among('invalidate', 'invalidate', 'set', 'markStale', 'invalidateTag'),
    among(0, 0, 1),
    among(0, 0, 1),
  )
  .map(([kind, writer, afterMs]): Plot => {
    const keys = MANY_KEYS.slice(0, 12)
    const race = (key: number): Step[] => [
      step(40, 1, read(key)),
      step(afterMs, writer, { _tag: 'write', kind, key }),
    ]
    return {
      origin: QUICK,
      size: 2,
      network: { ...SOUND, latencyMs: 12 },
      steps: [
        step(0, 0, readAll(keys)),
        step(200, 0, read(0)),
        ...keys.flatMap(race),
        step(300, 1, readAll(keys)),
      ],
    }
  })

/** A whole is read from the store while the write of a part has failed. */
const wholeBeforeRetry = whole.map((key): Plot => ({
  origin: QUICK,
  steps: [
    step(0, 0, read(key)),
    step(2000, 1, { _tag: 'full', forMs: 100 }),
    step(0, 1, { _tag: 'write', kind: 'set', key: 1 }),
    step(150, 1, read(key)),
  ],
}))

/** A whole is read from the store while the write of a part is lost, and only the reader can repeat it. */
const wholeBeforeRepeat = fc.tuple(whole, writeKind, among(0, 2, 5)).map(([key, kind, afterMs]): Plot => ({
  origin: QUICK,
  size: 2,
  network: { latencyMs: 1, badRequests: 0.4, onlyLate: true },
  steps: [
    step(0, 0, read(key)),
    step(2500, 0, { _tag: 'partition', forMs: 1200 }),
    step(0, 1, { _tag: 'write', kind, key: 1 }),
    step(400, 0, restart(500, 0)),
    step(afterMs, 1, read(key)),
  ],
}))

/** A part is evicted, and its whole has to be loaded again by a process that still holds that part. */
const evictedPart = fc.tuple(whole, among(90, 450)).map(([key, everyMs]): Plot => ({
  origin: QUICK,
  network: SOUND,
  steps: [
    step(0, 0, read(key)),
    step(SETTLE_MS, 0, { _tag: 'evict', key: 1 }),
    step(0, 0, { _tag: 'write', kind: 'invalidate', key }),
    { ...step(200, 0, read(key)), repeat: { times: 5, everyMs, stride: 0 } },
  ],
}))

/** Two wholes read their parts through one DataLoader, and a part is written during their load or after it. */
const batchedParts = fc
  .tuple(among(10, 700), among(5, 340, 1600), member, write)
  .map(([durationMs, afterMs, writer, written]): Plot => ({
    origin: [{ durationMs, manner: 'answers', results: ['value'] }],
    steps: [
      step(0, 0, readAll(BATCHED_LISTS)),
      step(afterMs, writer, { ...written, key: 1 }),
      { ...step(20, 0, readAll(BATCHED_LISTS)), repeat: { times: 1, everyMs: 450, stride: 0 } },
    ],
  }))

/** More keys at once than the limit on loads allows. */
const crowd = fc
  .tuple(member, flood, soon(flood))
  .map(([first, keys, second]): Plot => ({ steps: [step(0, first, keys), second] }))

const anyOf = (...actions: fc.Arbitrary<Action>[]) => fc.oneof(...actions)
const rarelyFailing = (usual: fc.Arbitrary<Action>, other: fc.Arbitrary<Action>) =>
  weighted<Action>([18, usual], [1, failover], [1, other])

/** About one in five has no trouble, because faults excuse much. */
export const plots: fc.Arbitrary<Plot> = weighted(
  [12, plain(steps(call))],
  [33, plain(steps(mostly(call, trouble)))],
  [
    12,
    amid(steps(rarelyFailing(call, trouble)), lostWrite(fc.constant(readAll(KEYS)), anyOf(call, trouble))),
  ],
  [5, plain(steps(nestedCall, 16))],
  [10, plain(steps(mostly(nestedCall, nestedTrouble), 16))],
  [
    5,
    amid(
      steps(rarelyFailing(nestedCall, nestedTrouble), 10),
      lostWrite(whole.map(read), anyOf(nestedCall, nestedTrouble)),
    ),
  ],
  [3, amid(steps(mostly(call, trouble, failover), 5), crowd)],
  [5, opening(oldSnapshot)],
  [4, opening(emptyStore)],
  [2, opening(lostWriteWithoutRecord)],
  [4, opening(overtakenReads)],
  [2, opening(wholeBeforeRetry)],
  [5, opening(wholeBeforeRepeat)],
  [2, opening(evictedPart)],
  [2, opening(batchedParts)],
)
