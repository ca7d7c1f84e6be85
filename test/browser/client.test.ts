import { afterAll, beforeAll, expect, test } from 'vitest'
import { until } from '../support/until.js'
import { launchChromium } from './chromium.js'
import { reaches, shows, startSite } from './site.js'

let browser
beforeAll(async () => void (browser = await launchChromium()))
afterAll(() => browser?.close())

const reads = (page, text) => until(async () => (await page.textContent('main')) === text)

/** Mounts a hook that prints its state, value and error. */
const mount = (page, key, options) =>
  page.evaluate(
    (args) => {
      window.client = connect('/live')
      const Item = () => {
        const { state, value, error } = useResource(client.resource('item'), ...args)
        return [state._tag, value, error?._tag].filter(Boolean).join(', ')
      }
      render(React.createElement(Item))
    },
    [key, options],
  )

test('after a sign-out, reconnect() drops the value although the server is unreachable', async () => {
  const site = await startSite(browser)
  await site.signIn('ann')
  const page = await site.tab()
  await mount(page, 'ann', { keepPrevious: true })
  await reads(page, 'Fresh, ann 1')
  site.answer = () => {}
  const state = await page.evaluate(() => (client.reconnect(), client.resource('item').peek('ann')))
  expect(state).toEqual({ _tag: 'Expired', loading: true })
  await reads(page, 'Expired')
})

test('after close(), a mounted hook says that the client is closed', async () => {
  const page = await (await startSite(browser)).tab()
  await mount(page, 'news', { keepPrevious: true })
  await reads(page, 'Fresh, news 1')
  await page.evaluate(() => client.close())
  await reads(page, 'Expired, Closed')
})

test('a transition never commits two values of one key', async () => {
  const site = await startSite(browser)
  const page = await site.tab('news')
  await shows(page, 'news 1')
  await page.exposeFunction('write', () => site.items.set('news', 'news 2'))
  const committed = await page.evaluate(
    () =>
      new Promise((resolve) => {
        const { createElement: h, startTransition, useEffect, useLayoutEffect, useState } = React
        const Item = () => h('p', null, useResource(client.resource('item'), 'news').value)
        // These hold the render up, and let the browser run between them, until the new value has arrived.
        const Slow = () => {
          window.written ??= write()
          const end = performance.now() + 6
          while (states.at(-1).value === 'news 1' && performance.now() < end);
          return null
        }
        const App = () => {
          const [open, setOpen] = useState(false)
          useEffect(() => startTransition(() => setOpen(true)), [])
          useLayoutEffect(() => {
            if (open) resolve([...document.querySelectorAll('p')].map((p) => p.textContent))
          })
          return open && [h(Item), ...Array.from({ length: 2000 }, () => h(Slow)), h(Item)]
        }
        render(h(App))
      }),
  )
  expect(committed).toEqual(['news 2', 'news 2'])
})

test('the client waits for Retry-After, even if the browser comes online meanwhile', async () => {
  const site = await startSite(browser)
  site.answer = (_request, response) => response.writeHead(429, { 'retry-after': '2' }).end()
  const page = await site.tab('news')
  await reaches(page, { error: 'StoreUnavailable' })
  site.answer = undefined
  await page.evaluate(() => dispatchEvent(new Event('online')))
  await shows(page, 'news 1')
  expect(site.requests[1].at - site.requests[0].at).toBeGreaterThan(2000)
})

test('when the browser comes online, the client gives up a request that hangs and asks again', async () => {
  const site = await startSite(browser)
  site.answer = () => {}
  const page = await site.tab('news', { connectTimeout: '1h' })
  await until(() => site.requests.length)
  await site.context.setOffline(true)
  site.answer = undefined
  await site.context.setOffline(false)
  await shows(page, 'news 1')
})
