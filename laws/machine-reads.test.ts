// The machine's choices that no law forces, because another choice would only be slower or cost more.
import { equal, deepEqual } from 'node:assert/strict'
import { describe, test } from 'vitest'
import { isPlainHit } from '../src/machine/copy.js'
import { jittered } from '../src/machine/timing.js'
import { DOWN, FULL, Key } from '../test/laws/key.js'

const unvouched = { vouched: false }

describe('a copy', () => {
  test('is served alone for 1.5 s, then with a check, and after 3 s only once the store has answered', () => {
    const key = new Key().holding()
    const plain = () => isPlainHit(key.state.copy, key.policy, key.notices, key.now)
    deepEqual([key.at(1499, unvouched).read(), plain()], ['Serve v1', true])
    deepEqual([key.at(1500, unvouched).read(), plain()], ['Ask never, Serve v1', false])
    equal(key.last('Ask').copy.stamp, 1)
    equal(key.at(2999, unvouched).read(), 'Serve v1')
    equal(key.at(3000, unvouched).shown, 'Expired loading')
    equal(key.read(), 'Ask miss!, Join')
  })

  test('is confirmed by a heartbeat of its own era only', () => {
    const key = new Key().holding()
    equal(key.at(10_000).read(), 'Serve v1')
    equal(key.send('Recheck'), '')
    equal(key.send('Gap'), 'Ask never')
    equal(key.at(10_001).read(), 'Ask miss!, Join')
  })

  test('keeps its value when the store does not send the text again', () => {
    const key = new Key().holding({ freshMs: 20_000 })
    key.at(5000, unvouched).read()
    equal(key.reply('Hit', { stored: { freshMs: 14_000 }, found: null }), 'End v1 to 1/1/0 from store')
    equal(key.at(19_999).shown, 'Fresh v1')
  })

  test('passes through its windows at their exact ends', () => {
    const key = new Key({ staleMs: 1000, errorMs: 1000 }).holding({ freshMs: 1000 })
    const seen = [999, 1000, 1999, 2000, 2999, 3000].map((now) => [key.at(now).shown, key.fallback])
    deepEqual(seen, [
      ['Fresh v1', 'v1'],
      ['Stale v1 age', 'v1'],
      ['Stale v1 age', 'v1'],
      ['Expired', 'v1'],
      ['Expired', 'v1'],
      ['Expired', undefined],
    ])
  })

  test.each([
    [999, 'any', 'Serve v1'],
    [1000, 'any', 'Ask stale after 1, Serve v1 stale'],
    [1000, 'fresh', 'Ask stale!, Join'],
    [2000, 'any', 'Ask miss!, Join'],
    [0, 'new', 'Ask force after Infinity!, Join'],
  ])('at %i ms, to a read of %s value: %s', (now, need, effects) => {
    equal(new Key({ staleMs: 1000, errorMs: 1000 }).holding({ freshMs: 1000 }).at(now).read(need), effects)
  })

  test('takes its windows from its entry, which another deployment may have written', () => {
    const stale = (stored) => new Key({ staleMs: 1000, errorMs: 1000 }).holding({ freshMs: 1, ...stored })
    equal(stale({ staleMs: 5000 }).at(4000).shown, 'Stale v1 age')
    equal(stale({ errorMs: 5000 }).at(4000).fallback, 'v1')
    equal(stale({ staleMs: 0, errorMs: 0 }).at(1).fallback, undefined)
    const usual = stale({})
    equal(usual.state.copy.meta, usual.policy.meta)
  })

  test("is marked from now by its own process, and from its last confirmation by another's notice", () => {
    const marked = (change) => {
      const key = new Key({ staleMs: 2000 }).holding()
      key.at(1000, unvouched).hear(change)
      return [key.shown, key.at(2500).shown, key.at(3000).shown]
    }
    deepEqual(marked('marking'), ['Stale v1 marked', 'Stale v1 marked', 'Expired'])
    deepEqual(marked('marked'), ['Stale v1 marked', 'Expired', 'Expired'])
  })

  test("is checked after anyone's commit, and not after a release", () => {
    const after = (change) => {
      const key = new Key().holding()
      return [key.hear(change), key.read()]
    }
    deepEqual(after('released'), ['', 'Serve v1'])
    deepEqual(after('committed'), ['', 'Ask miss!, Join'])
    deepEqual(after('unknown'), ['', 'Ask miss!, Join'])
  })

  test('that only lacks confirmation does not wait for the refresh that is running', () => {
    const key = new Key({ staleMs: 60_000 }).holding({ freshMs: 1 })
    key.at(1).read()
    key.reply('Granted', { stored: { freshMs: 0 } })
    deepEqual([key.shown, key.read()], ['Refreshing v1 self', 'Serve v1 stale'])
    equal(key.at(5000, unvouched).read(), 'Ask never!, Join')
    equal(key.read(), 'Join')
    equal(key.read('fresh'), 'Join late')
    equal(key.reply('Held', { stored: { freshMs: -5000 } }), 'End v1 to 2/0/0 from store stale')
  })
})

describe('refreshAhead', () => {
  // With a load of 100 ms, the odds 200 ms before the deadline are e^-2, or 0.135.
  test.each([
    [true, 800, 0.87, 'Ask stale after 1, Serve v1'],
    [true, 800, 0.86, 'Serve v1'],
    [false, 999, 0.99, 'Serve v1'],
  ])('%s, at %i ms with random %d: %s', (refreshAhead, now, random, effects) => {
    equal(
      new Key({ refreshAhead }).holding({ freshMs: 1000, loadMs: 100 }).at(now).read('any', random),
      effects,
    )
  })

  test('leaves the fast path only near the deadline', () => {
    const key = new Key({ refreshAhead: true }).holding({ freshMs: 10_000, loadMs: 100 })
    const plainAt = (now) => isPlainHit(key.state.copy, key.policy, key.at(now).notices, now)
    deepEqual([plainAt(7999), plainAt(8000)], [true, false])
  })
})

test.each([
  [1000, { fraction: 0.1 }, 0.5, 950],
  [1000, { spanMs: 200 }, 0.5, 900],
  [100, { spanMs: 200 }, 0.5, 50],
  [1.5, { fraction: 0.1 }, 0.9, 1],
  [Infinity, { fraction: 0.1 }, 0, Infinity],
])('%d ms jittered by %j with random %d is %d', (freshMs, jitter, random, expected) => {
  equal(jittered(freshMs, jitter, random), expected)
})

describe('a reply', () => {
  test('that a write overtook serves only the readers from before, and is not kept', () => {
    const key = new Key()
    key.read()
    key.hear('ended')
    key.read()
    key.hear('ended')
    deepEqual([key.reply('Hit', { stored: {} }), key.shown], ['End v1 to 1/1/0 from store', 'Expired'])
  })

  test('whose tag ended meanwhile serves only the readers from before its request', () => {
    const key = new Key({ tagged: true })
    key.read()
    key.read()
    key.send('Overtaken')
    deepEqual([key.reply('Hit', { stored: {} }), key.shown], ['End v1 to 1/1/0 from store', 'Expired'])
  })

  test('that a commit overtook is served but must be checked', () => {
    const key = new Key()
    key.read()
    key.hear('committed')
    deepEqual(
      [key.reply('Hit', { stored: {} }), key.read()],
      ['End v1 to 1/1/0 from store', 'Ask miss!, Join'],
    )
  })

  test.each([
    [2999, 'End v1 to 2/2/0 from store'],
    [3000, 'End v1 to 1/1/0 from store'],
  ])('that took %i ms: %s', (now, effects) => {
    const key = new Key()
    key.read()
    key.at(now).read()
    equal(key.reply('Hit', { stored: {} }), effects)
  })

  test('with a stale entry answers at once, and leaves the refresh to queue as background work', () => {
    const key = new Key({ staleMs: 1000 })
    key.read()
    equal(key.reply('Free', { stored: { freshMs: 0 } }), 'Offer v1 to 1/0/0 from store stale, Enqueue')
    equal(key.send('Abandoned'), '')
    equal(key.read('fresh'), 'Enqueue!, Join late')
    equal(key.send('Shed'), '')
    equal(key.send('Admitted'), 'Ask stale!')
  })

  test('with a stale entry keeps the urgency of a reader who needs a fresh one', () => {
    const key = new Key({ staleMs: 1000 })
    key.read('fresh')
    key.read()
    equal(key.reply('Free', { stored: { freshMs: 0 } }), 'Offer v1 to 2/0/0 from store stale, Enqueue!')
  })

  test('with an entry that does not decode replaces it, and leaves it alone while that keeps happening', () => {
    const key = new Key()
    const meet = (stamp) => {
      key.read()
      return key.reply('Hit', { stored: { stamp }, found: 'undecodable' })
    }
    equal(meet(1), 'Ask miss after 1!')
    key.reply('Hit', { stored: { stamp: 2 }, found: 'undecodable' })
    equal(key.last('Ask').after, 2)
    equal(key.at(99).reply('Hit', { stored: { stamp: 3 }, found: 'undecodable' }), 'Load')
    equal(key.loaded({ freshMs: 0 }), 'End new to 1/1/1')
    key.at(100)
    equal(meet(3), 'Ask miss after 3!')
  })

  test('with an entry whose tag has ended asks for a later one, and escapes if that keeps happening', () => {
    const key = new Key({ tagged: true })
    key.read()
    const ended = (stamp) => key.reply('Hit', { stored: { stamp }, found: 'tagEnded' })
    deepEqual([ended(1), ended(2), ended(3)], ['Ask miss after 1!', 'Ask miss after 2!', 'Load'])
  })
})

describe('without the store', () => {
  const cutOff = (options, stored, random = 0) => {
    const key = new Key(options).holding(stored)
    key.at(1000).at(5000, unvouched).read()
    return [key, key.reply(DOWN, { random })]
  }

  test('a copy is served as disconnected, for a jittered offlineFor from its last confirmation', () => {
    const [key, effects] = cutOff({ offlineMs: 10_000 }, {}, 0.5)
    equal(effects, 'End v1 to 1/0/0 from local stale')
    equal(key.at(10_499, unvouched).shown, 'Stale v1 disconnected')
    key.read()
    equal(key.reply(DOWN), 'End v1 to 1/0/0 from local stale')
    equal(key.at(10_500).shown, 'Expired')
    key.read()
    equal(key.reply(DOWN), 'Load')
  })

  test('a copy that is also stale is served while it is loaded again', () => {
    equal(cutOff({ staleMs: 60_000 }, { freshMs: 5000 })[1], 'Offer v1 to 1/0/0 from local stale, Load')
    equal(cutOff({ errorMs: 60_000 }, { freshMs: 5000 })[1], 'Load')
  })

  test('a disconnected copy is checked when the notices is back', () => {
    const [key] = cutOff()
    deepEqual([key.send('Gap'), key.shown], ['Ask never', 'Expired loading'])
  })

  test('a load still needs a slot, and is kept as disconnected', () => {
    const key = new Key()
    key.read()
    equal(key.reply(DOWN, { slot: false }), 'Enqueue!')
    key.send('Admitted')
    deepEqual([key.reply(DOWN), key.wakeAt], ['Load', 30_000])
    key.read()
    deepEqual([key.at(2999, unvouched).loaded(), key.shown], ['End new to 2/2/1', 'Stale new disconnected'])
  })

  test('a load of 3 s or more goes to later readers only once the store has failed again', () => {
    const key = new Key()
    key.read()
    key.reply(DOWN)
    key.read()
    deepEqual([key.at(3000, unvouched).loaded(), key.shown], ['End new to 1/1/1', 'Expired'])
    deepEqual([key.read(), key.reply(DOWN)], ['Ask miss!, Join', 'End new to 1/0/0 from local stale'])
  })

  test.each([['Denied'], [FULL]])(
    'a value that the store refuses (%s) is served for 3 s with no checks',
    (reply) => {
      const key = new Key()
      key.read()
      deepEqual([key.reply(reply), key.loaded(), key.shown], ['Load', 'End new to 1/1/1', 'Fresh new'])
      equal(key.at(2999, unvouched).read(), 'Serve new')
      equal(key.at(3000, unvouched).read(), 'Ask miss!, Join')
    },
  )
})
