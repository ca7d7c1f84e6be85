// @vitest-environment happy-dom
import { act, cleanup, render, renderHook } from '@testing-library/react'
import { Activity, createElement, StrictMode } from 'react'
import { renderToString } from 'react-dom/server'
import { afterEach, beforeEach, expect, onTestFinished, test, vi } from 'vitest'
import { connect } from '../../src/client/index.js'
import { createCache } from '../../src/index.js'
import { useResource } from '../../src/react/index.js'

globalThis.IS_REACT_ACT_ENVIRONMENT = true
beforeEach(() => void vi.useFakeTimers())
afterEach(() => {
  cleanup()
  vi.useRealTimers()
})

/** Each step is an `act` of its own, so that React cannot merge renders that a browser would make. */
async function pass(ms) {
  for (let left = ms; left > 0; left -= 10) await act(() => vi.advanceTimersByTimeAsync(10))
}

/** An in-browser resource whose loads take 50 ms. Its values hold a Date, so each reader gets a copy. */
function local() {
  const cache = createCache()
  onTestFinished(() => cache.close({ drain: 0 }))
  const origin = { price: 1, failing: false, loads: 0 }
  const items = cache.define('item', {
    async load(id) {
      origin.loads++
      await new Promise((resolve) => setTimeout(resolve, 50))
      if (origin.failing) throw new Error('down')
      return { id, price: origin.price, at: new Date(0) }
    },
    freshFor: '1h',
    staleFor: '1h',
  })
  return { cache, items, origin, watched: () => cache.stats().resources.item.watchedKeys }
}

/** Renders the hook, and notes what `read` makes of each render. */
function mount(resource, key, read, options) {
  const renders = []
  const hook = renderHook(
    (props) => void renders.push(read(useResource(resource, props.key_, options), props.key_)),
    {
      initialProps: { key_: key },
    },
  )
  return { renders, setKey: (key_) => hook.rerender({ key_ }) }
}

const price = ({ value }) => value?.price
const both = ({ value, state }) => `${state._tag} ${value?.price}`

test('under StrictMode it loads once, follows writes, and unsubscribes', async () => {
  const { items, origin, watched } = local()
  const { result, unmount } = renderHook(() => useResource(items, 1), { wrapper: StrictMode })
  expect(result.current.state).toEqual({ _tag: 'Expired', loading: true })
  await pass(100)
  expect([both(result.current), origin.loads, watched()]).toEqual(['Fresh 1', 1, 1])
  await act(() => items.set(1, { price: 2 }))
  await pass(200)
  expect(both(result.current)).toBe('Fresh 2')
  unmount()
  expect(watched()).toBe(0)
})

test('a cached value is there in the first render, and there is no second', async () => {
  const { items } = local()
  void items.get(1)
  await pass(100)
  const { renders } = mount(items, 1, both)
  await pass(100)
  expect(renders).toEqual(['Fresh 1'])
})

test('a refresh that brings an equal value renders only components that read the state', async () => {
  const { items } = local()
  const plain = mount(items, 1, price)
  const curious = mount(items, 1, (reading) => ({ tag: reading.state._tag, value: reading.value }))
  await pass(200)
  await act(() => items.markStale(1))
  await pass(300)
  expect(plain.renders).toEqual([undefined, 1])
  expect(curious.renders.map(({ tag }) => tag).join()).toMatch(/^Expired,Fresh,(Stale,)?Refreshing,Fresh$/)
  expect(curious.renders.at(-1).value).toBe(curious.renders[1].value)
})

test('a component that begins to read the state later gets the present one', async () => {
  const { items } = local()
  const { result, rerender } = renderHook(() => useResource(items, 1))
  await pass(200)
  await act(() => items.markStale(1))
  await pass(10)
  rerender()
  expect(result.current.state._tag).toBe('Refreshing')
})

test('an invalidated value goes at once, unless keepPrevious holds it as Expired', async () => {
  const { items, origin } = local()
  const [strict, keeping] = [mount(items, 1, both), mount(items, 1, both, { keepPrevious: true })]
  await pass(200)
  origin.price = 2
  await act(() => items.invalidate(1))
  await pass(300)
  expect(strict.renders.slice(1)).toEqual(['Fresh 1', 'Expired undefined', 'Fresh 2'])
  expect(keeping.renders.slice(1)).toEqual(['Fresh 1', 'Expired 1', 'Fresh 2'])
})

test('keepPrevious is no fallback for a load that fails', async () => {
  const { items, origin } = local()
  const { renders } = mount(items, 1, ({ value, error }) => [value, error?._tag], { keepPrevious: true })
  await pass(200)
  origin.failing = true
  await act(() => items.invalidate(1))
  await pass(300)
  expect(renders.at(-1)).toEqual([undefined, 'LoadFailed'])
})

test("no render shows one key's value under another, even with keepPrevious", async () => {
  const { items, watched } = local()
  const { renders, setKey } = mount(items, 1, ({ value }, key) => `${key}:${value?.id}`, {
    keepPrevious: true,
  })
  await pass(100)
  setKey(2)
  await pass(20)
  setKey(3)
  await pass(100)
  expect(renders).toEqual(['1:undefined', '1:1', '2:undefined', '3:undefined', '3:3'])
  expect(watched()).toBe(1)
})

test('an equal key that is built anew does not subscribe again', async () => {
  const { items } = local()
  const state$ = vi.fn(items.state$)
  const { setKey } = mount({ state$, peek: items.peek }, { a: 1, b: 2 }, price)
  setKey({ b: 2, a: 1 })
  expect(state$).toHaveBeenCalledTimes(1)
})

test('an undefined key watches nothing, and an invalid one is an error and no crash', async () => {
  const { items, origin } = local()
  const { renders, setKey } = mount(items, undefined, ({ state, error }) => error?._tag ?? state)
  setKey(NaN)
  await pass(100)
  expect([renders[0], renders.at(-1), origin.loads]).toEqual([
    { _tag: 'Expired', loading: false },
    'InvalidKey',
    0,
  ])
})

test('server rendering starts no load, and hydration matches although the browser knows more', async () => {
  const { items, origin } = local()
  const Price = () => createElement('p', null, both(useResource(items, 1, { initial: { price: 0 } })))
  const container = document.createElement('div')
  container.innerHTML = renderToString(createElement(Price))
  await pass(100)
  expect([container.textContent, origin.loads]).toEqual(['Expired 0', 0])

  void items.get(1)
  await pass(100)
  const onRecoverableError = vi.fn()
  render(createElement(Price), { container, hydrate: true, onRecoverableError })
  expect(container.textContent).toBe('Fresh 1')
  expect(onRecoverableError).not.toHaveBeenCalled()
})

test('remote keys make one request under StrictMode and none on the server, and initial outlasts an outage', async () => {
  const fetch = vi.fn(() => Promise.reject(new Error('offline')))
  const live = connect('/live', { fetch })
  onTestFinished(() => live.close())
  const Item = ({ id }) => {
    const { value, error } = useResource(live.resource('item'), id, { initial: id })
    return `${String(value)} ${error?._tag};`
  }
  const page = createElement(StrictMode, null, createElement(Item, { id: 1 }), createElement(Item, { id: 2 }))
  renderToString(page)
  await pass(50)
  expect(fetch).not.toHaveBeenCalled()
  const { container } = render(page)
  await pass(50)
  expect(fetch.mock.calls.map(([, { body }]) => body)).toEqual(['{"watch":[["item","1"],["item","2"]]}'])
  expect(container.textContent).toBe('1 StoreUnavailable;2 StoreUnavailable;')
})

test('reconnect drops initial, which belonged to the last user', async () => {
  const live = connect('/live', { fetch: () => new Promise(() => {}) })
  onTestFinished(() => live.close())
  const { renders } = mount(live.resource('item'), 1, price, { initial: { price: 9 } })
  await pass(20)
  act(() => live.reconnect())
  expect(renders).toEqual([9, undefined])
})

test('a hidden Activity does not bring back a value from before reconnect', async () => {
  const lines = 'data: {"type":"state","at":0,"state":{"_tag":"Fresh"},"value":{"digest":"d","text":"7"}}\n\n'
  const body = new ReadableStream({ start: (out) => out.enqueue(new TextEncoder().encode(lines)) })
  const fetch = vi.fn(() => new Promise(() => {}))
  fetch.mockResolvedValueOnce({
    ok: true,
    body,
    headers: new Headers({ 'content-type': 'text/event-stream' }),
  })
  const live = connect('/live', { fetch })
  onTestFinished(() => live.close())
  const Item = () => String(useResource(live.resource('item'), 1, { keepPrevious: true }).value)
  const page = (mode) => createElement(Activity, { mode }, createElement(Item))
  const { container, rerender } = render(page('visible'))
  await pass(50)
  expect(container.textContent).toBe('7')
  rerender(page('hidden'))
  live.reconnect()
  rerender(page('visible'))
  expect(container.textContent).toBe('undefined')
})

test('closing a cache shows in a mounted hook', async () => {
  const { cache, items } = local()
  const { result } = renderHook(() => useResource(items, 1, { keepPrevious: true }))
  await pass(200)
  await act(() => cache.close({ drain: 0 }))
  expect([both(result.current), result.current.error._tag]).toEqual(['Expired undefined', 'Closed'])
})

class Sku {
  constructor(code) {
    this.code = code
  }
}

test('registered instances are compared by what they hold, in keys and in values', async () => {
  const cache = createCache({ types: { Sku } })
  onTestFinished(() => cache.close({ drain: 0 }))
  const load = vi.fn((sku) => ({ sku }))
  const items = cache.define('item', { load, freshFor: '1h' })
  const { result, rerender } = renderHook((code) => useResource(items, new Sku(code)), {
    initialProps: 'tea',
  })
  await pass(10)
  const first = result.current.value
  expect(first).toStrictEqual({ sku: new Sku('tea') })
  rerender('tea')
  await act(() => items.refresh(new Sku('tea')))
  expect(load).toHaveBeenCalledTimes(2)
  expect(result.current.value).toBe(first)
  rerender('jam')
  await pass(10)
  expect(result.current.value).toStrictEqual({ sku: new Sku('jam') })
})

test("a remote resource's keys may hold the types of its client", async () => {
  const fetch = vi.fn(() => new Promise(() => {}))
  const client = connect('/live', { types: { Sku }, fetch })
  onTestFinished(() => client.close())
  const { result } = renderHook(() => useResource(client.resource('item'), new Sku('tea')))
  await pass(20)
  expect(result.current.error).toBeUndefined()
  expect(JSON.parse(fetch.mock.calls[0][1].body).watch).toEqual([['item', '["~tSku",{"code":"tea"}]']])
})
