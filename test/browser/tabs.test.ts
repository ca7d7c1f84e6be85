import { afterAll, beforeAll, expect, test } from 'vitest'
import { until } from '../support/until.js'
import { INSECURE_HOST, launchChromium } from './chromium.js'
import { reaches, shows, startSite, statesOf } from './site.js'

let browser
beforeAll(async () => void (browser = await launchChromium()))
afterAll(() => browser?.close())

const as = (user) => [user, { headers: { authorization: user } }]
const streamsAre = (site, ...users) => until(() => site.streams().sort().join() === users.join())

/** A headless browser treats every tab as visible. */
const setHidden = (page, hidden) =>
  page.evaluate((value) => {
    Object.defineProperty(document, 'hidden', { value, configurable: true })
    document.dispatchEvent(new Event('visibilitychange', { bubbles: true }))
  }, hidden)

test('ten visible tabs of ten users on plain HTTP each follow their own value, and the site still answers', async () => {
  const site = await startSite(browser, { host: INSECURE_HOST })
  const pages = await site.tabs(10, (at) => as(`u${at}`))
  expect(await pages[0].evaluate(() => [navigator.locks, document.hidden])).toEqual([undefined, false])
  for (const [at, page] of pages.entries()) await shows(page, `u${at} 1`)
  for (const at of pages.keys()) await site.items.set(`u${at}`, `u${at} 2`)
  for (const [at, page] of pages.entries()) {
    await shows(page, `u${at} 2`)
    // Moving from a stream to polls did not show as an outage.
    const states = await statesOf(page)
    expect(states.filter(({ error }) => error)).toEqual([])
    expect(states.flatMap(({ value }) => value ?? [])).toEqual([`u${at} 1`, `u${at} 2`])
    expect(await page.evaluate(async () => (await fetch('/ping')).text())).toBe('pong')
  }
  await streamsAre(site, 'u8', 'u9')

  await pages[0].evaluate((args) => watch(...args), ['u9', as('u0')[1]])
  await reaches(pages[0], { error: 'StoreRefused' })
  expect(JSON.stringify(await statesOf(pages[0]))).not.toContain('u9')
})

test('twelve clients that start at the same moment settle on two streams', async () => {
  const site = await startSite(browser)
  const page = await site.tab()
  const values = await page.evaluate(() => {
    const first = (resolve) => connect('/live').resource('item').value$('news').subscribe(resolve)
    return Promise.all(Array.from({ length: 12 }, () => new Promise(first)))
  })
  expect(values).toEqual(Array(12).fill('news 1'))
  await until(() => site.streams().length === 2 && site.handler.connections() === 2)
})

test('when the handler hangs, the site still answers, and the clients that poll report it', async () => {
  const site = await startSite(browser)
  const page = await site.tab()
  await page.evaluate(() => {
    window.items = Array.from({ length: 10 }, () =>
      connect('/live', { connectTimeout: '4s' }).resource('item'),
    )
    for (const item of items) item.state$('news').subscribe()
  })
  const count = (tag) =>
    page.evaluate((tag) => items.filter((item) => item.peek('news')._tag === tag).length, tag)
  await until(async () => (await count('Fresh')) === 10 && site.streams().length === 2)
  site.answer = () => {}
  // A new key makes every client send a request, also those that have a stream.
  await page.evaluate(() => items.forEach((item) => item.state$('other').subscribe()))
  await until(() => site.streams().length >= 5)
  expect(site.open.size).toBe(5)
  expect(await page.evaluate(async () => (await fetch('/ping')).text())).toBe('pong')
  await until(async () => (await count('Stale')) === 8)
})

test('the streams go to the tabs in use, and pass on when a tab hides, closes or crashes', async () => {
  const site = await startSite(browser)
  const [a, b, c, d] = await site.tabs(4, (at) => as('abcd'[at]))
  await a.evaluate(() => dispatchEvent(new Event('focus')))
  await streamsAre(site, 'a', 'd')
  await setHidden(a, true)
  await streamsAre(site, 'c', 'd')
  await d.close()
  const crashed = c.waitForEvent('crash')
  void (await site.context.newCDPSession(c)).send('Page.crash').catch(() => {})
  await crashed
  await setHidden(a, false)
  await streamsAre(site, 'a', 'b')
  await site.items.set('b', 'b 2')
  await shows(b, 'b 2')
})

test('a tab gives up its stream when it is frozen, and catches up afterwards', async () => {
  const site = await startSite(browser)
  const page = await site.tab('news')
  await shows(page, 'news 1')
  // This imitates a freeze: the page's timers stop, and it gets the event.
  await page.clock.install()
  await page.clock.pauseAt(Date.now() + 60_000)
  await page.evaluate(() => document.dispatchEvent(new Event('freeze')))
  await until(() => site.handler.connections() === 0)
  await site.items.set('news', 'news 2')
  await page.clock.resume()
  await shows(page, 'news 2')
})

test('over HTTP/2 every tab gets a stream', async () => {
  const site = await startSite(browser, { http2: true })
  await site.tabs(4, (at) => as('abcd'[at]))
  await streamsAre(site, 'a', 'b', 'c', 'd')
})

test('when the cookie changes, a new tab gets nothing of the last user, and the old tabs lose access', async () => {
  const site = await startSite(browser)
  await site.signIn('ann')
  const old = await site.tabs(2, () => ['ann'])
  for (const page of old) await shows(page, 'ann 1')

  await site.signIn('bob')
  const next = await site.tab('ann')
  await reaches(next, { error: 'StoreRefused' })
  expect(JSON.stringify(await statesOf(next))).not.toContain('ann')

  for (const page of old) await reaches(page, { _tag: 'Expired', error: 'StoreRefused' })
})

test('reconnect() in one tab drops the values of every tab, although the server is unreachable', async () => {
  const site = await startSite(browser)
  await site.signIn('ann')
  const pages = await site.tabs(3, () => ['ann'])
  for (const page of pages) await shows(page, 'ann 1')
  site.answer = (request) => request.socket.destroy()
  await pages[0].evaluate(() => connect('/live').reconnect())
  for (const page of pages) await reaches(page, { _tag: 'Expired' })
})
