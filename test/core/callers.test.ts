import { AsyncLocalStorage } from 'node:async_hooks'
import * as TE from 'fp-ts/lib/TaskEither.js'
import { EMPTY, NEVER, Observable, of } from 'rxjs'
import { describe, expect, test, vi } from 'vitest'
import { CacheError, fromTaskEither, memoryStore } from '../../src/index.js'
import { collect, define, follow, manualLoader, pass, times, useFakeTime } from './rig.js'

useFakeTime()

describe('callers', () => {
  test("one caller's deadline or abort changes nothing for the others", async () => {
    const { load, calls } = manualLoader()
    const { items } = define({ load, onAbandon: 'abort' })
    const controller = new AbortController()
    const [hasty, leaving, patient] = [{ deadline: '100ms' }, { signal: controller.signal }, {}].map(
      (options) => follow(items.get(1, options)),
    )
    await pass(100)
    controller.abort('why')
    calls[0].resolve('v')
    await pass()
    expect([hasty.error._tag, leaving.error._tag, leaving.error.cause, patient.value]).toEqual([
      'DeadlineExceeded',
      'Aborted',
      'why',
      'v',
    ])
    expect(calls[0].context.signal.aborted).toBe(false)
  })

  test.each([
    ['finish', false, 'Fresh'],
    ['abort', true, 'Expired'],
  ])('onAbandon %s, when 1,000 callers have all left', async (onAbandon, aborted, tag) => {
    const { load, calls } = manualLoader()
    const { items } = define({ load, onAbandon })
    times(1000, (n) => follow(items.get(1, { deadline: n + 1 })))
    await pass(999)
    expect(calls[0].context.signal.aborted).toBe(false)
    await pass(1)
    calls[0].resolve('v')
    await pass()
    expect([calls[0].context.signal.aborted, items.peek(1)._tag, calls.length]).toEqual([aborted, tag, 1])
  })

  test.each([
    [200, 0],
    [3001, 0],
    [10_000, 0],
    // The heartbeat is about to stop, for want of reads.
    [10_000, 30_500],
  ])(
    'a deadline of %i ms holds while the store is slow to answer, after %i ms of quiet',
    async (deadline, quietMs) => {
      let answering = Promise.resolve()
      const open = (options) => {
        const session = memoryStore().open(options)
        const read =
          (...request) =>
          () =>
            answering.then(session.read(...request))
        return { ...session, direct: false, read }
      }
      const { items } = define({ load: () => 'v', freshFor: '1h' }, { store: { open }, maxEntries: 0 })
      await items.get(1)
      await items.get(1)
      await pass(quietMs)
      let answer
      answering = new Promise((resolve) => (answer = resolve))
      const read = follow(items.get(1, { deadline }))
      await pass(deadline - 1)
      const early = read.done
      await pass(1)
      answer()
      expect([early, read.error?._tag]).toEqual([false, 'DeadlineExceeded'])
    },
  )

  test('one who is past softTimeout and must go round again takes the fallback at once', async () => {
    const { load, calls } = manualLoader()
    const { items } = define({ load, freshFor: 10, staleIfErrorFor: '1m', softTimeout: 20 })
    follow(items.get(1))
    await pass(5)
    const late = follow(items.get(1))
    await pass(45)
    await items.set(1, 'fallback')
    await pass(25)
    follow(items.get(1))
    await pass(100)
    expect([calls.length, late.done]).toEqual([2, false])
    calls[0].resolve('overtaken')
    await pass()
    expect(late.value).toBe('fallback')
  })

  test('an aborted signal refuses even a hit, and one signal serves many reads without a warning', async () => {
    const warn = vi.spyOn(process, 'emitWarning')
    const { items } = define({ load: (id) => id })
    await items.getMany(
      times(100, (id) => id),
      { signal: new AbortController().signal },
    )
    await expect(items.get(1, { signal: AbortSignal.abort() })).rejects.toMatchObject({ _tag: 'Aborted' })
    expect(warn).not.toHaveBeenCalled()
  })

  test('a task is lazy and carries the error as LoadFailed, and get unwraps even a nested CacheError', async () => {
    const error = new CacheError('LoadFailed', 'from another cache', 'inner')
    const load = vi.fn(fromTaskEither((id) => (id === 1 ? TE.right('v') : TE.left(error))))
    const { items } = define({ load })
    const task = items.task(1)
    await pass()
    expect(load).not.toHaveBeenCalled()
    expect([await task(), await task()]).toEqual(times(2, () => ({ _tag: 'Right', right: 'v' })))
    expect((await items.task(2)()).left).toMatchObject({ _tag: 'LoadFailed', cause: error })
    expect((await items.task(null)()).left._tag).toBe('InvalidKey')
    await expect(items.get(3)).rejects.toBe(error)
  })

  test("an Observable loader's first value counts, and it is unsubscribed at loadTimeout", async () => {
    const teardown = vi.fn()
    const sources = { first: of(1, 2), empty: EMPTY, never: new Observable(() => teardown) }
    const { items } = define({ load: (key) => sources[key] ?? NEVER, loadTimeout: '1s' })
    expect(await items.get('first')).toBe(1)
    await expect(items.get('empty')).rejects.toMatchObject({ name: 'EmptyError' })
    const read = follow(items.get('never'))
    await pass(1000)
    expect([read.error._tag, teardown.mock.calls.length]).toEqual(['LoadTimedOut', 1])
  })

  test('the context can be spread, and its deadline is the load’s own', async () => {
    const { items } = define({
      load: (_, context) => [{ ...context }.signal instanceof AbortSignal, context.deadline - Date.now()],
    })
    expect(await items.get(1, { deadline: '1s' })).toEqual([true, 30_000])
  })

  test('each load runs in its own reader’s async context, also after a queue or a second round', async () => {
    const context = new AsyncLocalStorage()
    const { load, calls } = manualLoader()
    const seen: unknown[] = []
    const { items } = define({
      load: (key, rest) => (seen.push([key, context.getStore()]), load(key, rest)),
      maxConcurrentLoads: 1,
    })
    for (const key of ['a', 'b']) void context.run(`first ${key}`, () => items.get(key))
    await pass()
    void context.run('second a', () => items.get('a'))
    await context.run('writer', () => items.invalidate('a'))
    for (let call = 0; call < 3; call++)
      await context.run('origin', () => (calls[call].resolve(call), pass()))
    expect(seen).toEqual([
      ['a', 'first a'],
      ['b', 'first b'],
      ['a', 'second a'],
    ])
  })

  test('a key object that changes after the call does not change what is loaded', async () => {
    const { items } = define({ load: (key) => key.page })
    const key = { page: 1 }
    const first = items.get(key)
    key.page = 2
    expect([await first, await items.get(key), await items.get({ page: 1 })]).toEqual([1, 2, 1])
  })

  test('writes that are not awaited apply in order, and later reads see them', async () => {
    const { items } = define({ load: () => 'loaded' })
    await items.set(1, 'old')
    void items.invalidate(2)
    void items.set(1, 'set')
    void items.invalidate(1)
    void items.invalidate(3)
    void items.set(3, 'set')
    expect(await items.getMany([1, 3])).toEqual(['loaded', 'set'])
  })

  test('at most two loads of a key run at once, however often it is written', async () => {
    const { load, calls } = manualLoader()
    const { items } = define({ load })
    const reads = []
    for (let n = 0; n < 5; n++) {
      reads.push(follow(items.get(1)))
      await pass()
      await items.invalidate(1)
    }
    expect(calls).toHaveLength(2)
    for (let call = 0; call < 3; call++) await (calls[call].resolve(call), pass())
    expect(reads.map((read) => read.value)).toEqual([0, 1, 2, 2, 2])
  })

  test('a loader that changes its key changes neither the next load nor the tags', async () => {
    const { cache, items } = define({ load: (key) => --key.page, tags: (_, key) => [key.page] })
    const values = collect(items.value$({ page: 5 }))
    await pass(25_000)
    expect(values.items).toEqual([4])
    values.stop()
    await cache.invalidateTag(5)
    expect(items.peek({ page: 5 })._tag).toBe('Expired')
  })

  test('a budget or a lifetime that has run out counts as none', async () => {
    const { items } = define({ load: (ms) => ({ ms }), freshFor: ({ ms }) => ms })
    await items.getMany([-5, 5])
    expect([items.peek(-5)._tag, await items.get(5, { deadline: -3, signal: null })]).toEqual([
      'Expired',
      { ms: 5 },
    ])
  })

  test.each(['invalidateTag', 'invalidateAll'])('%s ends a set that was called before it', async (write) => {
    const { cache, items } = define({ load: () => 'loaded', tags: () => ['t'] })
    await Promise.all([
      items.set(1, 'set'),
      write === 'invalidateTag' ? cache.invalidateTag('t') : items.invalidateAll(),
    ])
    expect(await items.get(1)).toBe('loaded')
  })
})
