import { execFileSync } from 'node:child_process'
import { once } from 'node:events'
import { createServer } from 'node:http'
import { createSecureServer } from 'node:http2'
import { buildSync } from 'esbuild'
import * as t from 'io-ts'
import { expect } from 'vitest'
import { backend } from '../sse/rig.js'
import { cleanUp } from '../support/cleanup.js'
import { until } from '../support/until.js'

const [{ text: script }] = buildSync({
  entryPoints: ['test/browser/site-page.js'],
  bundle: true,
  minify: true,
  write: false,
}).outputFiles

const userOf = ({ headers }) => headers.authorization ?? /user=(\w+)/.exec(headers.cookie ?? '')?.[1]

function http2Server(listener) {
  const args = 'req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout - -out -'.split(' ')
  const pem = execFileSync('openssl', args, { stdio: 'pipe' })
  return createSecureServer({ key: pem, cert: pem }, listener)
}

/**
 * A site, and a browser profile that visits it. Everyone may watch the key "news". Any other key is the name
 * of the only user who may watch it. `site.answer` replaces the handler.
 */
export async function startSite(browser, { host = '127.0.0.1', http2 = false, ...settings } = {}) {
  const back = backend({
    define: { key: t.string, load: (key) => `${key} 1` },
    authorize: (request, key) => key === 'news' || key === userOf(request),
    ...settings,
  })
  const open = new Set()
  const site = { ...back, answer: undefined, requests: [], tab, tabs }
  const server = (http2 ? http2Server : createServer)((request, response) => {
    if (request.url === '/page.js') return response.end(script)
    if (request.url === '/ping') return response.end('pong')
    if (request.url !== '/live') {
      response.setHeader('content-type', 'text/html')
      return response.end('<!doctype html><main></main><script src="/page.js"></script>')
    }
    const noted = { user: userOf(request), at: performance.now() }
    site.requests.push(noted)
    open.add(noted)
    response.on('close', () => open.delete(noted))
    return (site.answer ?? back.handler)(request, response)
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const url = `${http2 ? 'https' : 'http'}://${host}:${server.address().port}`
  const context = await browser.newContext({ ignoreHTTPSErrors: true })
  const errors = []
  context.on('weberror', (error) => errors.push(error.error()))
  cleanUp(async () => {
    await context.close()
    server.close()
    server.closeAllConnections?.()
    expect(errors).toEqual([])
  })

  /** Opens a tab, which watches `key` if one is given. */
  async function tab(key?, options?) {
    const page = await context.newPage()
    await page.goto(url, { timeout: 15_000 })
    if (key) await page.evaluate((args) => watch(...args), [key, options])
    return page
  }

  async function tabs(count, argumentsOf) {
    const pages = []
    for (let at = 0; at < count; at++) pages.push(await tab(...argumentsOf(at)))
    return pages
  }

  /** The users whose requests have been open for a second, which no poll is. */
  const streams = () => [...open].filter(({ at }) => performance.now() - at > 1000).map(({ user }) => user)
  const signIn = (user) => context.addCookies([{ name: 'user', value: user, url }])
  return Object.assign(site, { url, context, open, streams, signIn })
}

export const statesOf = (page) => page.evaluate(() => states)

/** Waits until the tab's latest state has these properties. */
export const reaches = (page, state) =>
  until(async () => {
    expect((await statesOf(page)).at(-1)).toMatchObject(state)
    return true
  })

export const shows = (page, value) => reaches(page, { _tag: 'Fresh', value })
