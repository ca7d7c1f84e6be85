import assert from 'node:assert/strict'
import { test } from '@fast-check/vitest'
import { isPlainHit } from '../src/machine/copy.js'
import { CacheError } from '../src/machine/errors.js'
import { step } from '../src/machine/step.js'
import { view } from '../src/machine/view.js'
import { wakeAt } from '../src/machine/watching.js'
import { everyStep, walk, walks } from '../test/laws/walks.js'

const law = (name, holds) => test.prop([walks], { seed: 1, numRuns: 500 })(name, holds)

const DECISIONS = ['Serve', 'Reject', 'Join']
const tags = (effects, ...wanted) => effects.filter(({ _tag }) => wanted.includes(_tag))

law(
  'step is total, changes none of its inputs, and gives the same result again',
  everyStep(({ before, event, world, after, effects, decision }) => {
    assert.deepEqual(step(before, event, world), { state: after, effects, decision })
  }),
)

law(
  'a read gets a decision, and nothing else does',
  everyStep(({ event, decision, after }) => {
    assert.equal(DECISIONS.includes(decision?._tag), event._tag === 'Read')
    if (decision?._tag !== 'Join') return
    const joined = after.flights.find(({ id }) => id === decision.flight)
    assert.ok(joined.joined === decision.ticket && ['main', 'check'].includes(joined.role))
  }),
)

/** What a flight may do next, besides going on as it is or ending. */
const PHASES = {
  Asking: ['Queued', 'Parked', 'Waiting', 'Loading', 'Releasing'],
  Queued: ['Asking'],
  Parked: ['Asking'],
  Waiting: ['Asking'],
  Loading: ['Committing', 'Releasing'],
  Committing: [],
  Releasing: [],
}
const ROLES = { main: ['retired', 'dropped'], retired: ['dropped'], check: ['dropped'], dropped: [] }

law(
  'a flight makes only legal transitions, starts by asking, and ends with one final answer',
  everyStep(({ before, after, effects }) => {
    for (const { id, role, phase } of after.flights) {
      const was = before.flights.find((flight) => flight.id === id)
      if (!was) assert.ok(id >= before.launched && phase._tag === 'Asking')
      else {
        assert.ok(
          [was.phase._tag, ...PHASES[was.phase._tag]].includes(phase._tag),
          `${was.phase._tag} to ${phase._tag}`,
        )
        assert.ok([was.role, ...ROLES[was.role]].includes(role), `${was.role} to ${role}`)
      }
    }
    const ended = before.flights.filter(({ id }) => !after.flights.some((flight) => flight.id === id))
    const finals = tags(effects, 'Answer').filter(({ answer }) => answer.final)
    assert.deepEqual(new Set(finals.map(({ flight }) => flight)), new Set(ended.map(({ id }) => id)))
    assert.equal(finals.length, ended.length)
  }),
)

law(
  'a key has at most one main flight and two loads, and a check never takes a lease',
  everyStep(({ after: { flights }, effects }) => {
    assert.ok(flights.filter(({ role }) => role === 'main').length <= 1)
    assert.ok(flights.filter(({ phase }) => phase._tag === 'Loading').length <= 2)
    for (const { flight, take } of tags(effects, 'Ask'))
      if (flights.find(({ id }) => id === flight)?.role === 'check') assert.equal(take, 'never')
  }),
)

law('every lease that is granted is committed or released, once', (given) => {
  const steps = walk(given)
  const { after, world } = steps.at(-1) ?? {}
  const closing = after
    ? step(after, { _tag: 'Closed', error: new CacheError('Closed', '') }, world).effects
    : []
  const granted = steps
    .filter(
      ({ before, event }) =>
        event.reply?._tag === 'Granted' &&
        before.flights.some(({ id, phase }) => id === event.flight && phase._tag === 'Asking'),
    )
    .map(({ event }) => event.reply.lease)
  const returned = tags([...steps.flatMap(({ effects }) => effects), ...closing], 'Commit', 'Release').map(
    ({ lease }) => lease,
  )
  assert.deepEqual(new Set(returned), new Set(granted))
  assert.equal(returned.length, granted.length)
})

law(
  'time never makes a value fresher',
  everyStep(({ after, world }) => {
    const ranks = [0, 1, 299, 300, 1500, 3000, 5000, 7000, 9000, 60_000].map((laterMs) =>
      ['Fresh', 'Refreshing', 'Stale', 'Expired'].indexOf(
        view(after, { ...world, now: world.now + laterMs })._tag,
      ),
    )
    assert.deepEqual(
      ranks,
      ranks.toSorted((a, b) => a - b),
    )
  }),
)

law(
  'an invalidation leaves nothing to show, and a mark nothing fresh',
  everyStep(({ event, after, world }) => {
    if (event.change === 'ended') assert.equal(view(after, world)._tag, 'Expired')
    if (event.change?.startsWith('mark')) assert.notEqual(view(after, world)._tag, 'Fresh')
  }),
)

law(
  'the fast path serves only what the machine would serve, with nothing else to do',
  everyStep(({ after, world }) => {
    if (!after.copy || after.watch || !isPlainHit(after.copy, world.policy, world.notices, world.now)) return
    const { effects, decision } = step(after, { _tag: 'Read', need: 'fresh', random: 0.999_999 }, world)
    assert.deepEqual(decision, { _tag: 'Serve', value: after.copy.value, stale: false })
    assert.deepEqual(effects, [])
  }),
)

law(
  'a tick leaves nothing overdue, and a key at rest needs no timer',
  everyStep(({ event, after, world }) => {
    if (event._tag === 'Tick') assert.ok(wakeAt(after, world) > world.now)
    if (!after.watch && after.flights.length === 0) assert.equal(wakeAt(after, world), Infinity)
  }),
)

law(
  'a tick before wakeAt does no more than check the copy',
  everyStep(({ after, world }) => {
    const now = Math.min(wakeAt(after, world) - 1, world.now + 1000)
    if (now < world.now) return
    const { effects } = step(after, { _tag: 'Tick', random: 0 }, { ...world, now })
    assert.deepEqual(
      effects.filter(({ take }) => take !== 'never'),
      [],
    )
  }),
)

law(
  'an event for a flight that has ended changes nothing',
  everyStep(({ before, event, world, after, effects }) => {
    if (event.flight !== -1 || before.watch) return
    assert.deepEqual(
      [effects, after.flights, view(after, world)._tag],
      [[], before.flights, view(before, world)._tag],
    )
  }),
)
