import { firstValueFrom, range, retry, take, tap } from 'rxjs'
import { TestScheduler } from 'rxjs/testing'
import { expect, test, vi } from 'vitest'
import { deadline } from '../../src/index.js'
import {
  collect,
  define,
  follow,
  heapUsed,
  manualLoader,
  memoryFleet,
  pass,
  times,
  useFakeTime,
} from './rig.js'

useFakeTime()

const slowly = (ms: number) => {
  let loads = 0
  return () => new Promise((resolve) => setTimeout(resolve, ms, ++loads))
}
const brief = (states: any[]) => states.map((state) => [state._tag, state.value ?? state.loading].join(' '))

test('state$ starts synchronously, and a watched key goes round its states by itself', async () => {
  const { items } = define({ load: slowly(10), staleFor: '1m' })
  const states = collect(items.state$(1))
  expect(states.items).toEqual([{ _tag: 'Expired', loading: true }])
  await pass(10_020)
  expect(brief(states.items)).toEqual(['Expired true', 'Fresh 1', 'Stale 1', 'Refreshing 1', 'Fresh 2'])
  expect(brief(collect(items.state$(1).pipe(take(1))).items)).toEqual(['Fresh 2'])
  states.stop()
  expect(vi.getTimerCount()).toBe(0)
})

test('with no stale window, watchers in a fleet see no gap and cause one load for each expiry', async () => {
  const start = memoryFleet()
  const load = slowly(200)
  const seen = times(3, () => collect(start().define('item', { load, freshFor: '10s' }).state$(1)))
  await pass(60_000)
  for (const { items } of seen) {
    expect(new Set(items.slice(1).map((state) => state._tag))).toEqual(new Set(['Fresh', 'Refreshing']))
    expect((items.at(-1) as any).value).toBeLessThanOrEqual(7)
  }
})

test('value$ skips a reload that brings equal data, and gives each subscriber its own Dates', async () => {
  let at = 1
  const { items } = define({ load: () => ({ at: new Date(at) }) })
  const [one, two] = [collect<any>(items.value$(1)), collect<any>(items.value$(1))]
  await pass(200)
  await items.invalidate(1)
  await pass(200)
  at = 2
  await items.invalidate(1)
  await pass(200)
  expect(one.items).toEqual([{ at: new Date(1) }, { at: new Date(2) }])
  expect(one.items[0].at).not.toBe(two.items[0].at)
})

test('value$ errors only when there is nothing to serve, and state$ carries the error and recovers', async () => {
  const error = new Error('down')
  const load = vi.fn().mockResolvedValueOnce('old').mockRejectedValue(error)
  const { items } = define({ load, staleFor: '5s' })
  const [values, states] = [collect(items.value$(1)), collect<any>(items.state$(1))]
  await pass(14_999)
  expect([values.items, values.error]).toEqual([['old'], undefined])
  await pass(5000)
  expect(values.error).toBe(error)
  expect(states.items.at(-1)).toMatchObject({ _tag: 'Expired', error: { _tag: 'LoadFailed', cause: error } })
  load.mockResolvedValue('new')
  await pass(5000)
  expect([states.items.at(-1), states.error]).toEqual([{ _tag: 'Fresh', value: 'new' }, undefined])
})

test('value$ errors at the first failure of a slow cold load', async () => {
  const { load, calls } = manualLoader()
  const values = collect(define({ load }).items.value$(1))
  await pass(500)
  calls[0].reject('down')
  await pass()
  expect([values.error, calls.length]).toEqual(['down', 1])
})

test('a subscriber who comes after the value has expired causes a reload', async () => {
  const { items } = define({ load: slowly(0) })
  const first = follow(firstValueFrom(items.value$(1)))
  await pass(11_000)
  const second = follow(firstValueFrom(items.value$(1)))
  await pass(1)
  expect([first.value, second.value]).toEqual([1, 2])
})

test('subscribers see one sequence when one of them writes from its callback', async () => {
  const { items } = define({ load: slowly(1), staleFor: '1m' })
  const writer: any[] = []
  items.state$(1).subscribe((state) => {
    if (state._tag === 'Fresh' && state.value < 3)
      void items[state.value === 1 ? 'invalidate' : 'markStale'](1)
    writer.push(state)
  })
  const other = collect(items.state$(1))
  await pass(1000)
  expect(brief(writer)).toEqual([
    'Expired true',
    'Fresh 1',
    'Expired true',
    'Fresh 2',
    'Stale 2',
    'Refreshing 2',
    'Fresh 3',
  ])
  expect(other.items).toEqual(writer)
})

test('a write from inside the replayed first state does not overtake it', async () => {
  const { items } = define({ load: () => 1 })
  collect(items.state$(1))
  await pass()
  const seen: any[] = []
  items
    .state$(1)
    .pipe(take(2))
    .subscribe((state) => {
      if (state._tag === 'Fresh') void items.invalidate(1)
      seen.push(state)
    })
  expect(brief(seen)).toEqual(['Fresh 1', 'Expired true'])
})

test('with onAbandon abort, the last unsubscription aborts the load', async () => {
  const { load, calls } = manualLoader()
  const { items } = define({ load, onAbandon: 'abort' })
  const [values, states] = [collect(items.value$(1)), collect(items.state$(1))]
  await pass()
  values.stop()
  expect(calls[0].context.signal.aborted).toBe(false)
  states.stop()
  expect(calls[0].context.signal.aborted).toBe(true)
})

test('a bad key is an error of value$, and a state of state$', () => {
  const { items } = define({ load: () => 1 })
  expect(collect(items.value$(NaN)).error._tag).toBe('InvalidKey')
  expect(collect(items.state$(NaN))).toMatchObject({
    items: [{ _tag: 'Expired', error: { _tag: 'InvalidKey' } }],
    error: undefined,
  })
})

test('100,000 subscribers of one key all hear it, and leave nothing behind', async () => {
  const { cache, items } = define({ load: () => 1 })
  await items.get(1)
  const before = heapUsed()
  let heard = 0
  const subscriptions = times(100_000, () => items.value$(1).subscribe(() => heard++))
  await items.set(1, 2)
  for (const subscription of subscriptions.splice(0)) subscription.unsubscribe()
  await pass()
  expect([heard, cache.stats().resources.item.watchedKeys, vi.getTimerCount()]).toEqual([200_000, 0, 0])
  expect(heapUsed() - before).toBeLessThan(2_000_000)
})

test('deadline errors on a slow cold key despite its loading state, and not on a quiet healthy one', async () => {
  const { items } = define({ load: slowly(500), freshFor: '1h' })
  const cold = collect(items.state$(1).pipe(deadline('200ms')))
  await pass(500)
  expect([brief(cold.items), cold.error._tag]).toEqual([['Expired true'], 'DeadlineExceeded'])
  const healthy = collect(items.state$(1).pipe(deadline('200ms')))
  await pass(60_000)
  expect([brief(healthy.items), healthy.error]).toEqual([['Fresh 1'], undefined])
})

test('deadline bounds only the first value of any stream', () => {
  const scheduler = new TestScheduler((actual, expected) => expect(actual).toEqual(expected))
  const clock = {
    now: () => scheduler.now(),
    timer: (action, ms) =>
      (
        (subscription) => () =>
          subscription.unsubscribe()
      )(scheduler.schedule(action, ms)),
  }
  scheduler.run(({ cold, expectObservable }) => {
    expectObservable(cold('--a------b|').pipe(deadline(3, clock))).toBe('--a------b|')
    expectObservable(cold('----a|').pipe(deadline(3, clock))).toBe(
      '---#',
      {},
      expect.objectContaining({ _tag: 'DeadlineExceeded' }),
    )
    expectObservable(cold('-|').pipe(deadline(3, clock))).toBe('-|')
  })
})

test('deadline sets no timer for a value that is there at once, and passes on an unsubscription at once', () => {
  const clock = { now: () => 0, timer: vi.fn() }
  const made = []
  const first = collect(
    range(0, 100).pipe(
      tap((n) => made.push(n)),
      deadline(3, clock),
      take(1),
    ),
  )
  expect([first.items, made, clock.timer.mock.calls]).toEqual([[0], [0], []])
})

test('a deadline of 30 days does not overflow the timer', async () => {
  const values = collect(
    define({ load: manualLoader().load, loadTimeout: '40d' }, { leaseFor: '100d' })
      .items.value$(1)
      .pipe(deadline('30d')),
  )
  await pass(30 * 86_400_000 - 1)
  expect(values.error).toBeUndefined()
  await pass(1)
  expect(values.error._tag).toBe('DeadlineExceeded')
})

test('retry() on a failing origin lets time pass, and follows the backoff', async () => {
  const load = vi.fn().mockRejectedValueOnce('down').mockRejectedValueOnce('down').mockResolvedValue('v')
  const values = collect(define({ load }).items.value$(1).pipe(retry()))
  await pass(250)
  expect([values.items, load.mock.calls.length]).toEqual([['v'], 3])
})
