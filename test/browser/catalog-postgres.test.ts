import { spawn } from 'node:child_process'
import { once } from 'node:events'
import pg from 'pg'
import type { Page } from 'playwright-core'
import { expect, onTestFinished, test } from 'vitest'
import { launchPostgres } from '../../docs/examples/catalog/local-postgres.js'
import { createPostgresDatabase } from '../../docs/examples/catalog/postgres-database.js'
import { until } from '../support/until.js'
import { launchChromium } from './chromium.js'

async function sql(url: string, text: string) {
  const client = new pg.Client(url)
  await client.connect()
  return (await client.query(text).finally(() => client.end())).rows
}

async function startPostgres(settings = {}) {
  const postgres = await launchPostgres(settings)
  onTestFinished(postgres.remove)
  return postgres.url()
}

async function startExample(args: string[], DATABASE_URL = '') {
  const child = spawn(process.execPath, ['--import', 'tsx', 'docs/examples/catalog/main.ts', ...args], {
    env: { ...process.env, PORT: '0', REDIS_URL: '', DATABASE_URL },
    stdio: ['ignore', 'pipe', 'inherit'],
    detached: true,
  })
  const closed = once(child, 'close')
  onTestFinished(() => void child.kill('SIGKILL'))
  let output = ''
  child.stdout.on('data', (chunk) => (output += chunk))
  await until(() => output.includes('Ctrl-C'), 60_000)
  return {
    output: () => output,
    urls: output.match(/http:\S+/g),
    /** A terminal signals the whole process group. */
    signal: (signal: NodeJS.Signals) => (process.kill(-child.pid!, signal), closed),
  }
}

/** Everything that the example could leave in a database, or take from it. */
const contentsOf = (url: string) =>
  sql(
    url,
    `SELECT nspname::text FROM pg_namespace UNION ALL SELECT oid::regclass::text FROM pg_class
      UNION ALL SELECT pubname FROM pg_publication UNION ALL SELECT slot_name FROM pg_replication_slots
      UNION ALL SELECT name || setting FROM pg_file_settings ORDER BY 1`,
  )

test('with --postgres, writes in SQL change the open pages of both servers, and reload only their own rows', async () => {
  const example = await startExample(['--postgres'])
  const [, url, update] = /psql (\S+) -c "(.+)"/.exec(example.output())
  const browser = await launchChromium()
  onTestFinished(() => browser.close())
  const pages = await Promise.all(example.urls.map(() => browser.newPage()))
  const errors = []
  const all = (step: (page: Page, index: number) => Promise<unknown>) => Promise.all(pages.map(step))
  const card = (page: Page, category: string, name: string) =>
    page.getByRole('region', { name: category }).getByRole('article', { name })
  await all(async (page, index) => {
    await page.on('pageerror', (error) => errors.push(error)).goto(example.urls[index])
    await page.locator('.badge', { hasText: 'Fresh' }).nth(11).waitFor()
  })

  const before = example.output().length
  await sql(url, update)
  await all((page) => card(page, 'Coffee', 'Yirgacheffe').getByText('€9.99').waitFor())
  await all((page) => page.getByText('€9.99 to €38.00').waitFor())
  expect(
    example
      .output()
      .slice(before)
      .match(/querying .*/g),
  ).toEqual(['querying product 1'])

  await sql(
    url,
    `SET search_path = freshet_example; UPDATE product SET category = 'Tea' WHERE name = 'Dripper';
      DELETE FROM product WHERE name = 'Scale'; INSERT INTO product (name, category, cents) VALUES ('Mug', 'Cups', 700)`,
  )
  await all((page) => card(page, 'Tea', 'Dripper').waitFor())
  await all((page) => card(page, 'Cups', 'Mug').getByText('€7.00').waitFor())
  await all((page) => page.getByText('€69.00 to €119.00').waitFor())
  expect(await pages[0].getByRole('article', { name: 'Scale' }).count()).toBe(0)

  await card(pages[0], 'Cups', 'Mug').getByRole('button', { name: 'Edit' }).click()
  await pages[0].keyboard.type('8\n')
  await pages[0].getByText('Saved.', { exact: true }).waitFor()
  await card(pages[1], 'Cups', 'Mug').getByText('€8.00').waitFor()

  expect([await example.signal('SIGINT'), errors]).toEqual([[0, null], []])
  await expect(sql(url, 'SELECT')).rejects.toThrow('ECONNREFUSED')
})

test('with DATABASE_URL, the database is left as it was, also after a run that was killed', async () => {
  const url = await startPostgres()
  await sql(url, `CREATE TABLE product AS SELECT 'mine' AS name`)
  const before = await contentsOf(url)
  await (await startExample([], url)).signal('SIGKILL')
  expect(await contentsOf(url)).not.toEqual(before)

  const example = await startExample([], url)
  const { products } = await (await fetch(`${example.urls[0]}/api/catalog`)).json()
  expect([products.length, example.output().includes(url)]).toEqual([12, false])
  await expect(createPostgresDatabase(url)).rejects.toThrow('already running')
  expect(await example.signal('SIGHUP')).toEqual([0, null])
  expect([await contentsOf(url), await sql(url, 'TABLE product')]).toEqual([before, [{ name: 'mine' }]])
})

test.each([
  ['wal_level', { wal_level: 'replica' }, 'SELECT'],
  ['already exists', {}, 'CREATE SCHEMA freshet_example; CREATE TABLE freshet_example.product ()'],
  ['already exists', {}, 'CREATE PUBLICATION freshet_example'],
  ['already has', {}, `SELECT pg_create_logical_replication_slot('freshet_example', 'pgoutput')`],
  ['its subscribers', {}, 'CREATE PUBLICATION everything FOR ALL TABLES'],
])('a database is refused with "%s", and not changed', async (message, settings, setup) => {
  const url = await startPostgres(settings)
  await sql(url, setup)
  const before = await contentsOf(url)
  await expect(createPostgresDatabase(url)).rejects.toThrow(message)
  expect(await contentsOf(url)).toEqual(before)
})
