import { spawn } from 'node:child_process'
import { once } from 'node:events'
import type { Page } from 'playwright-core'
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest'
import { startFleet } from '../../docs/examples/catalog/fleet.js'
import { until } from '../support/until.js'
import { launchChromium } from './chromium.js'

describe('the catalogue in Chromium', () => {
  let fleet: Awaited<ReturnType<typeof startFleet>>
  let browser: Awaited<ReturnType<typeof launchChromium>>
  beforeAll(async () => {
    fleet = await startFleet(0)
    browser = await launchChromium()
  })
  afterAll(async () => {
    await browser?.close()
    await fleet?.stop()
  })

  const card = (page: Page, name: string) => page.getByRole('article', { name })
  const allShow = (page: Page, badge: RegExp) => page.locator('.badge', { hasText: badge }).nth(11).waitFor()
  const shows = (page: Page, name: string, price: string) =>
    card(page, name).and(page.locator('[data-state=Fresh]')).getByText(price).waitFor()

  async function open(url: string) {
    const page = await browser.newPage()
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
    await card(page, name).getByRole('button', { name: 'Edit' }).click()
    await card(page, name).getByLabel('Price').fill(price)
    await card(page, name).getByRole('button', { name: 'Save' }).click()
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
    await edit(a.page, 'Huila', '15.25')
    await shows(b.page, 'Huila', '€15.25')
    await shows(a.page, 'Huila', '€15.25')
    expect((await seen()).Huila).toContain('Expired €14.00')
    expect((await seen()).Huila).not.toContain('Expired –')
    expect(b.streams).toHaveLength(1)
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

test('Ctrl-C ends the example with code 0, with a stream open', async () => {
  const child = spawn(process.execPath, ['--import', 'tsx', 'docs/examples/catalog/main.ts'], {
    env: { ...process.env, PORT: '0', REDIS_URL: '' },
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
