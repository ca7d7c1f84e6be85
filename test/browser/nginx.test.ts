// nginx does not pass X-Accel-Buffering on, so the outer of two buffers the stream.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { delimiter, join } from 'node:path'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { unusedPort } from '../../docs/examples/catalog/local-postgres.js'
import { cleanUp } from '../support/cleanup.js'
import { until } from '../support/until.js'
import { launchChromium } from './chromium.js'
import { shows, startSite, statesOf } from './site.js'

const nginx = [...(process.env.PATH ?? '').split(delimiter), '/usr/sbin']
  .map((folder) => join(folder, 'nginx'))
  .find((path) => existsSync(path))

let browser
beforeAll(async () => void (browser = await launchChromium()))
afterAll(() => browser?.close())

async function startTwoHops(url: string, innerSettings: string) {
  const folder = mkdtempSync(join(tmpdir(), 'freshet-nginx-'))
  const [inner, outer] = [await unusedPort(), await unusedPort()]
  const paths = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map(
    (kind) => `${kind}_temp_path ${kind};`,
  )
  writeFileSync(
    join(folder, 'nginx.conf'),
    `daemon off; master_process off; pid pid; events {}
    http {
      access_log off; ${paths.join(' ')}
      server { listen 127.0.0.1:${inner}; location / { proxy_pass ${url}; ${innerSettings} } }
      server { listen 127.0.0.1:${outer}; location / { proxy_pass http://127.0.0.1:${inner}; } }
    }`,
  )
  const child = spawn(nginx, ['-p', folder, '-c', 'nginx.conf', '-e', 'stderr'], { stdio: 'inherit' })
  const exited = once(child, 'exit')
  cleanUp(() => (child.kill(), exited.then(() => rmSync(folder, { recursive: true }))))
  await until(async () => (await fetch(`http://127.0.0.1:${outer}/ping`)).ok)
  return `http://127.0.0.1:${outer}`
}

test.skipIf(!nginx).for([
  { settings: '', by: 'polls' },
  { settings: 'proxy_pass_header X-Accel-Buffering;', by: 'a stream' },
])('values pass two nginx hops by $by', async ({ settings, by }) => {
  const site = await startSite(browser)
  const page = await site.context.newPage()
  await page.goto(await startTwoHops(site.url, settings))
  await page.evaluate(() => watch('news'))
  await shows(page, 'news 1')
  await site.items.set('news', 'news 2')
  await shows(page, 'news 2')
  await until(() => (by === 'polls' ? site.requests.length > 3 : site.streams().length === 1))
  expect(site.streams()).toHaveLength(by === 'polls' ? 0 : 1)
  expect((await statesOf(page)).filter(({ error }) => error)).toEqual([])
})
