// Random walks of one key's machine: any event at any time, including those that no longer apply.
import fc from 'fast-check'
import { CacheError } from '../../src/machine/errors.js'
import { step, UNKNOWN } from '../../src/machine/step.js'

const among = fc.constantFrom
const tagged = (_tag, fields = {}) =>
  fc.record({ _tag: among(...[_tag].flat()), ...fields }, { noNullPrototype: true })
const random = among(0, 0.5, 0.999)
/** Stands for one of the key's flights, or for one that has ended. */
const flight = among(0, 0, 0, 1, 1, 2, -1)
const storeError = among(new CacheError('StoreUnavailable', 'down'), new CacheError('StoreRefused', 'full'))
const windows = {
  freshMs: among(5000, 0, 300, Infinity),
  staleMs: among(0, 2000),
  errorMs: among(0, 2000),
  loadMs: among(0, 100),
}
const encoded = fc.record({
  ...windows,
  value: fc.nat(),
  bytes: among(1),
  cacheable: among(true, true, false),
  tags: among(undefined),
})
const entry = fc.option(
  fc.record({
    ...windows,
    freshMs: among(5000, 300, 0, -300),
    stamp: among(1, 2, 3),
    marked: among(false, false, true),
    tagging: among(undefined),
  }),
  { nil: undefined, freq: 2 },
)
const lease = fc.record({ token: fc.uuid(), generation: among('g'), stamp: among(2, 3, 4) })
const status = among('held', 'lost', 'fenced')

const reply = fc.oneof(
  storeError,
  { weight: 4, arbitrary: tagged('Granted', { entry, lease, failures: among(0, 3) }) },
  tagged('Hit', { entry: entry.filter(Boolean) }),
  tagged('Free', { entry }),
  tagged('Held', { entry, stamp: among(2, 3), round: among('a', 'b', 'c'), waitMs: among(1, 3000) }),
  tagged('BackingOff', { entry, waitMs: among(1, 500) }),
  tagged('Denied', { entry, error: storeError }),
)
const found = among({ value: 'stored', bytes: 1 }, { value: 'other', bytes: 1 }, 'undecodable', 'tagEnded')

const event = fc.oneof(
  { weight: 6, arbitrary: tagged('Read', { need: among('any', 'any', 'fresh', 'new'), random }) },
  {
    weight: 9,
    arbitrary: tagged('Replied', { flight, reply, found, slot: among(true, true, true, false), random }),
  },
  { weight: 4, arbitrary: tagged('Loaded', { flight, encoded, random }) },
  {
    weight: 2,
    arbitrary: tagged('Failed', { flight, error: among(new CacheError('LoadFailed', 'origin')), random }),
  },
  {
    weight: 4,
    arbitrary: tagged('Committed', {
      flight,
      stored: fc.oneof(fc.boolean(), among(true), storeError),
      random,
    }),
  },
  { weight: 3, arbitrary: tagged('Released', { flight, status: fc.oneof(status, storeError) }) },
  { weight: 3, arbitrary: tagged(['Abandoned', 'Admitted', 'Admitted', 'Shed', 'Overtaken'], { flight }) },
  { weight: 1, arbitrary: tagged(['Orphaned', 'Withheld'], { flight }) },
  {
    weight: 3,
    arbitrary: tagged('Heard', {
      change: among('ended', 'marked', 'committed', 'released', 'unknown', 'outdated', 'retry'),
    }),
  },
  { weight: 3, arbitrary: tagged('Tick', { random }) },
  { weight: 2, arbitrary: tagged(['Gap', 'Recheck', 'Watched', 'Watched', 'Unwatched', 'Draining']) },
  tagged('Renewed', { flight, status }),
  tagged('Write', { kind: among('set', 'ended', 'marked') }),
  tagged('Written', {
    outcome: fc.oneof(among('applied', 'replaced', 'failed'), fc.record({ encoded, stamp: among(5) })),
  }),
)

const policy = fc.record({
  name: among('thing'),
  meta: fc.record({
    staleMs: windows.staleMs,
    errorMs: windows.errorMs,
    marked: among(false),
    tags: among(undefined),
    offlineUntil: among(undefined),
  }),
  leaseMs: among(3000),
  loadTimeoutMs: among(4000),
  offlineMs: among(0, 10_000),
  refreshAhead: fc.boolean(),
  abortWhenAbandoned: fc.boolean(),
  tagged: fc.boolean(),
})

const move = fc.record({
  afterMs: among(0, 0, 0, 1, 100, 300, 1500, 3000),
  heartbeat: among(false, false, true),
  event,
})

function deepFreeze(node) {
  if (typeof node !== 'object' || node === null || Object.isFrozen(node) || node instanceof Error) return node
  Object.values(Object.freeze(node)).forEach(deepFreeze)
  return node
}

/** Every step of a walk. All its inputs are frozen, so a step that changed one would throw. */
export function walk({ policy, moves }) {
  let state = UNKNOWN
  let now = 1000
  let notices = { era: 0, listening: true, heartbeatEra: 0, heartbeatAt: -Infinity }
  const takes = new Map()
  return moves.map(({ afterMs, heartbeat, event: template }) => {
    now += afterMs
    if (template._tag === 'Gap') notices = { ...notices, era: notices.era + 1 }
    else if (heartbeat) notices = { ...notices, heartbeatEra: notices.era, heartbeatAt: now }
    const event = { ...template, sent: { at: now, era: notices.era, joined: 0 } }
    if (event.outcome?.encoded) event.outcome = { ...event.outcome, sent: event.sent }
    if ('flight' in event) event.flight = state.flights[event.flight % state.flights.length]?.id ?? -1
    if (event._tag === 'Replied') {
      // The interpreter has a slot, and the store grants a lease, only for a request that asked for one.
      event.slot &&= takes.get(event.flight) !== 'never'
      if (!event.slot && event.reply._tag === 'Granted')
        event.reply = { _tag: 'Free', entry: event.reply.entry }
      if (!event.reply.entry) event.found = undefined
    }
    const world = deepFreeze({ now, policy, notices })
    const before = deepFreeze(state)
    const { state: after, effects, decision } = step(before, deepFreeze(event), world)
    for (const { _tag, flight, take } of effects) if (_tag === 'Ask') takes.set(flight, take)
    state = after
    return { before, event, world, after, effects, decision }
  })
}

export const walks = fc.record({ policy, moves: fc.array(move, { maxLength: 60, size: 'max' }) })

/** A property of every step of every walk. */
export const everyStep = (holds) => (given) => walk(given).forEach(holds)
