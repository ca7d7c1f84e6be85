import { spawn } from 'node:child_process'
import { once } from 'node:events'
import type { Locator, Page } from 'playwright-core'
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest'
import { startFleet } from '../../docs/examples/catalog/fleet.js'
import { parseCents } from '../../docs/examples/catalog/page/money.js'
import { startServer } from '../../src/cli/server/start.js'
import { until } from '../support/until.js'
import { launchChromium } from './chromium.js'

describe('the catalogue in Chromium', () => {
  let redis: Awaited<ReturnType<typeof startServer>>
  let fleet: Awaited<ReturnType<typeof startFleet>>
  let browser: Awaited<ReturnType<typeof launchChromium>>
  beforeAll(async () => {
    redis = await startServer()
    fleet = await startFleet(0, redis.url)
    browser = await launchChromium()
  })
  afterAll(async () => {
    await browser?.close()
    await fleet?.stop()
    await redis?.stop()
  })

  const card = (page: Page, name: string) => page.getByRole('article', { name })
  const allShow = (page: Page, badge: RegExp) =>
    page.locator('article .badge', { hasText: badge }).nth(11).waitFor()
  const shows = (page: Page, name: string, price: string) =>
    card(page, name).and(page.locator('[data-state=Fresh]')).locator('.price', { hasText: price }).waitFor()
  const field = (page: Page, name: string) => card(page, name).getByRole('textbox')
  const button = (page: Page, name: string, label: string) =>
    card(page, name).getByRole('button', { name: label })
  const says = (page: Page, name: string, role: 'alert' | 'status', text: string) =>
    card(page, name).getByRole(role).filter({ hasText: text }).waitFor()
  const focused = (page: Page) => page.evaluate(() => document.activeElement.ariaLabel)

  async function open(url: string) {
    const page = await browser.newPage({ viewport: { width: 320, height: 568 } })
    const errors: Error[] = []
    const streams: string[] = []
    page.on('pageerror', (error) => errors.push(error))
    page.on('request', (request) => request.url().endsWith('/live') && streams.push(request.url()))
    onTestFinished(async () => {
      await page.close()
      expect(errors).toEqual([])
    })
    await page.goto(url)
    await allShow(page, /Fresh|efreshing/)
    return { page, streams }
  }

  async function edit(page: Page, name: string, price: string) {
    await button(page, name, 'Edit').click()
    await page.keyboard.type(price)
    await button(page, name, 'Save').click()
  }

  /** Notes every state and price that each card goes through from now on. */
  async function record(page: Page) {
    const seen = await page.evaluateHandle(() => {
      const log: Record<string, string[]> = {}
      for (const article of document.querySelectorAll('article')) {
        const entries: string[] = (log[article.ariaLabel!] = [])
        new MutationObserver(() =>
          entries.push(`${article.dataset.state} ${article.querySelector('.price')?.textContent}`),
        ).observe(article, { attributes: true, childList: true, characterData: true, subtree: true })
      }
      return log
    })
    return () => seen.jsonValue()
  }

  test('a price changed through one server appears on a page of the other, and is never blank', async () => {
    const a = await open(fleet.a.url)
    const b = await open(fleet.b.url)
    await shows(b.page, 'Huila', '€14.00')
    const seen = await record(b.page)
    await edit(a.page, 'Huila', '15,25')
    await shows(b.page, 'Huila', '€15.25')
    await shows(a.page, 'Huila', '€15.25')
    expect((await seen()).Huila).toContain('Expired €14.00')
    expect((await seen()).Huila).not.toContain('Expired –')
    expect(b.streams).toHaveLength(1)
    // The derived value follows too.
    await b.page.getByRole('region', { name: 'Coffee' }).getByText('€15.25 to €38.00').waitFor()
  })

  test('invalidating a category reloads its products and no others', async () => {
    const a = await open(fleet.a.url)
    const b = await open(fleet.b.url)
    const seen = await record(b.page)
    await a.page.getByRole('region', { name: 'Tea' }).getByRole('button', { name: 'Invalidate' }).click()
    const reloaded = async () =>
      Object.entries(await seen())
        .filter(([, entries]) => /Expired.*Fresh/.test(entries.join()))
        .map(([name]) => name)
    await until(async () => (await reloaded()).length >= 4)
    expect(await reloaded()).toEqual(['Sencha', 'Darjeeling', 'Dong Ding', 'Rooibos'])
  })

  test('the form works by keyboard, refuses a bad price in view, and returns the focus', async () => {
    const { page } = await open(fleet.a.url)
    const press = async (...keys: string[]) => {
      for (const key of keys) await page.keyboard.press(key)
    }
    await press('Tab', 'Tab', 'Enter')
    expect(await focused(page)).toBe('Price of Yirgacheffe in euros')
    await press('9', 'Tab', 'Tab', 'Enter')
    expect(await focused(page)).toBe('Edit the price of Yirgacheffe')
    await press('Enter', '9', 'Escape', 'Enter')
    expect(await field(page, 'Yirgacheffe').inputValue()).toBe('16.50')

    await page.keyboard.type('1,725')
    await field(page, 'Yirgacheffe').evaluate((input) => input.scrollIntoView({ block: 'end' }))
    await page.setViewportSize({ width: 320, height: 240 })
    await press('Enter')
    await says(page, 'Yirgacheffe', 'alert', 'Enter a price like')
    const alert = card(page, 'Yirgacheffe').getByRole('alert')
    await until(async () => {
      const { y, height } = await alert.boundingBox()
      return y >= 0 && y + height <= 241
    })
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(320)

    await press('Backspace', 'Enter')
    await shows(page, 'Yirgacheffe', '€1.72')
    expect(await focused(page)).toBe('Edit the price of Yirgacheffe')
  })

  /** Clicks twice at one spot, slowly enough for the page to change in between. */
  async function doubleClick(page: Page, target: Locator, between: () => Promise<unknown>) {
    await target.hover()
    for (const clickCount of [1, 2]) {
      await page.mouse.down({ clickCount })
      await page.mouse.up({ clickCount })
      if (clickCount === 1) await between()
    }
  }

  const priceAt = async (name: string) => {
    const { products } = await (await fetch(`${fleet.a.url}/api/catalog`)).json()
    return products.find((product) => product.name === name)
  }

  const put = (id: number, change: object) =>
    fetch(`${fleet.b.url}/api/products/${id}/price`, {
      method: 'PUT',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify(change),
    })

  test("replacing another's price takes a button of its own", async () => {
    const a = await open(fleet.a.url)
    const b = await open(fleet.b.url)
    const sent = []
    a.page.on('response', (response) => response.url().endsWith('/price') && sent.push(response.status()))
    await button(a.page, 'Nyeri', 'Edit').click()
    await a.page.keyboard.type('20')
    await edit(b.page, 'Nyeri', '30')
    await says(a.page, 'Nyeri', 'status', 'changed to €30.00')
    const refused = (price = '€30.00') =>
      says(a.page, 'Nyeri', 'alert', `Not saved: the price is now ${price}`)
    await doubleClick(a.page, button(a.page, 'Nyeri', 'Save'), refused)
    await a.page.keyboard.press('Enter')
    await until(() => sent.length === 2)
    await refused()
    expect([sent, (await priceAt('Nyeri')).cents]).toEqual([[409, 409], 3000])

    await edit(b.page, 'Nyeri', '31')
    await refused('€31.00')
    await button(a.page, 'Nyeri', 'Replace €31.00').click()
    await shows(b.page, 'Nyeri', '€20.00')
  })

  test('saving an unchanged price is no conflict, for either person', async () => {
    const { page } = await open(fleet.a.url)
    await button(page, 'Sencha', 'Edit').click()
    const { id, version } = await priceAt('Sencha')
    expect((await put(id, { cents: 1200, version })).status).toBe(200)
    await page.keyboard.type('13')
    await page.keyboard.press('Enter')
    await shows(page, 'Sencha', '€13.00')

    await button(page, 'Sencha', 'Edit').click()
    expect((await put(id, { cents: 1400, version: version + 2 })).status).toBe(200)
    await page.keyboard.press('Enter')
    await says(page, 'Sencha', 'status', 'Nothing to save.')
    await shows(page, 'Sencha', '€14.00')
  })

  test('a double-click presses only the button that it began on', async () => {
    const { page } = await open(fleet.a.url)
    const [opened, closed] = [field(page, 'Dong Ding'), button(page, 'Dong Ding', 'Edit')]
    await doubleClick(page, closed, () => opened.waitFor())
    expect(await focused(page)).toBe('Price of Dong Ding in euros')
    await doubleClick(page, button(page, 'Dong Ding', 'Cancel'), () => closed.waitFor())
    expect(await focused(page)).toBe('Edit the price of Dong Ding')
  })

  test('the message about a bad price goes when the price is corrected, and 12€50 is 12.50', async () => {
    const { page } = await open(fleet.a.url)
    await edit(page, 'Darjeeling', '12€5')
    await says(page, 'Darjeeling', 'alert', 'Enter a price like')
    await page.keyboard.press('End')
    await page.keyboard.type('0')
    expect(await card(page, 'Darjeeling').getByRole('alert').textContent()).toBe('')
    await page.keyboard.press('Enter')
    await shows(page, 'Darjeeling', '€12.50')
  })

  test('a save shows that it is pending, keeps the input if its answer is lost, and can be repeated', async () => {
    const { page } = await open(fleet.a.url)
    const held = []
    await page.route('**/price', (route) => void held.push(route))
    await edit(page, 'Hand grinder', '99,9')
    await button(page, 'Hand grinder', 'Saving').waitFor()
    await page.keyboard.press('Enter')
    await page.keyboard.press('Escape')
    await (await until(() => held[0])).abort()
    await says(page, 'Hand grinder', 'alert', 'may not be saved')
    expect([held.length, await field(page, 'Hand grinder').inputValue()]).toEqual([1, '99,9'])

    // The request did arrive, so the doubt goes once the stream brings the price.
    await put((await priceAt('Hand grinder')).id, held[0].request().postDataJSON())
    await says(page, 'Hand grinder', 'status', 'changed to €99.90')
    expect(await card(page, 'Hand grinder').getByRole('alert').textContent()).toBe('')

    await page.unroute('**/price')
    await page.keyboard.press('Enter')
    await says(page, 'Hand grinder', 'status', 'Saved.')
    await shows(page, 'Hand grinder', '€99.90')
  })

  test('a reopened form has the saved price before the stream brings it', async () => {
    const { page } = await open(fleet.a.url)
    await page.route('**/live', () => {})
    await page.reload()
    for (const price of ['70.00', '71.00']) {
      await edit(page, 'Gooseneck kettle', price)
      await button(page, 'Gooseneck kettle', 'Edit').click()
      expect(await field(page, 'Gooseneck kettle').inputValue()).toBe(price)
      await button(page, 'Gooseneck kettle', 'Cancel').click()
    }
  })

  test('a catalogue that did not load is tried again', async () => {
    const { page } = await open(fleet.a.url)
    await page.route('**/catalog', (route) => route.abort(), { times: 1 })
    await page.reload()
    await page.getByRole('alert').filter({ hasText: 'did not load' }).waitFor()
    await allShow(page, /Fresh|efreshing/)
  })

  test.each([
    ['products/1/price', '{"cents":', 400],
    ['products/1/price', '{"cents":100}', 400],
    ['products/1/price', '{"cents":1.5,"version":1}', 400],
    ['products/tea/price', '{"cents":100,"version":1}', 404],
    ['products/%/price', '{}', 400],
  ])('PUT %s with %s gets %i and a message, with no stack trace', async (path, body, status) => {
    const headers = { 'content-type': 'application/json' }
    const response = await fetch(`${fleet.a.url}/api/${path}`, { method: 'PUT', headers, body })
    expect([response.status, await response.json()]).toEqual([
      status,
      { message: expect.stringMatching(/^.*\.$/) },
    ])
  })

  test('a price that is saved while Redis is down is reported as saved, and reaches the other server later', async () => {
    const a = await open(fleet.a.url)
    const b = await open(fleet.b.url)
    await redis.kill()
    await edit(a.page, 'Rooibos', '7')
    await says(a.page, 'Rooibos', 'status', 'Saved. Redis is unavailable')
    expect(await card(a.page, 'Rooibos').locator('.price').textContent()).toBe('€7.00')
    await redis.restart()
    await shows(b.page, 'Rooibos', '€7.00')
    for (const { page } of [a, b]) await page.getByText('€7.00 to €22.00').waitFor()
  })

  test('while Redis is down the price ranges are marked, and the marks and messages go when it is back', async () => {
    const { page } = await open(fleet.a.url)
    const section = page.getByRole('region', { name: 'Equipment' })
    const [mark, alert] = [section.locator('.range .badge'), section.getByRole('alert')]
    await section.getByText(/€.* to €/).waitFor()
    // After the restart in the test before, a copy stays stale until its turn to be reloaded.
    await until(async () => (await mark.count()) === 0, 30_000)
    await redis.kill()
    await allShow(page, /Stale, offline/)
    await until(
      async () => (await page.locator('.range .badge', { hasText: 'Stale, offline' }).count()) === 3,
    )
    await section.getByRole('button', { name: 'Invalidate' }).click()
    await alert.filter({ hasText: 'Redis is unavailable' }).waitFor()
    await page.waitForTimeout(5000)
    expect([await mark.textContent(), await alert.textContent()]).toEqual([
      'Stale, offline',
      expect.stringContaining('Redis is unavailable'),
    ])
    await redis.restart()
    await until(async () => (await mark.count()) === 0 && (await alert.textContent()) === '', 30_000)
  })

  test.each([
    ['SIGTERM', 0, 'Scale', '€45.00', '47.00'],
    ['SIGKILL', null, 'Dripper', '€24.00', '26.50'],
  ] as const)('after %s the page shows Stale, then catches up with the restarted server', async (...row) => {
    const [signal, exitCode, name, before, after] = row
    const a = await open(fleet.a.url)
    const b = await open(fleet.b.url)
    expect(await fleet.b.stop(signal)).toBe(exitCode)
    await allShow(b.page, /Stale, offline/)

    await edit(a.page, name, after)
    await shows(a.page, name, `€${after}`)
    expect(await card(b.page, name).locator('.price').textContent()).toBe(before)

    await fleet.b.start()
    await shows(b.page, name, `€${after}`)
    await allShow(b.page, /Fresh|efreshing/)
  })
})

test.each([
  [1250, ['12.50', '12,50', '12,5', ' € 12.50 ', '12,50 €', '012.50', '12€50', '12 € 50']],
  [125_000, ['1250', '1250.', '1,250.00', '1.250,00', '1 250', '1\u202f250,00']],
  [50, ['.5', '0,50']],
  [1_000_000, ['10,000.00']],
  [
    undefined,
    ['', '.', '1,250', '1.250', '12.505', '1,25.00', '1.250.00', '12 50', '-1', '1e3', '$5', '10000.01'],
  ],
  [undefined, ['1€250', '12€5', '1€2.50', '12.5€0', '1.25€50', '€€12', '€12€50€', '€12€50']],
])('the example reads %s cents from %j', (cents, texts) =>
  expect(texts.map(parseCents)).toEqual(texts.map(() => cents)),
)

test('Ctrl-C ends the example with code 0, with a stream open', async () => {
  const child = spawn(process.execPath, ['--import', 'tsx', 'docs/examples/catalog/main.ts'], {
    env: { ...process.env, PORT: '0', REDIS_URL: '', DATABASE_URL: '' },
    stdio: ['ignore', 'pipe', 'inherit'],
    detached: true,
  })
  onTestFinished(() => void child.kill('SIGKILL'))
  let output = ''
  child.stdout.on('data', (chunk) => (output += chunk))
  const url = await until(() => /Server B\s+(\S+)/.exec(output)?.[1], 60_000)
  const stream = await fetch(`${url}/live?watch=product:1`)

  // A terminal signals the whole process group.
  process.kill(-child.pid!, 'SIGINT')
  expect(await once(child, 'close')).toEqual([0, null])
  expect(await stream.text()).toContain('"type":"open"')
  expect(output).toContain('[A] closed')
  expect(output).toContain('[B] closed')
})
