// The package as users get it, in plain Node.
import { existsSync, readdirSync, readFileSync } from 'node:fs'
import { cp } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { expect, inject, test } from 'vitest'
import { startRedis } from '../support/index.js'
import { createProject, entries, node, root, run, tool } from './project.js'

const [bare, newer, tarball] = ['bare', 'newer', 'tarball'].map((name) => inject(name))
const port = String((await startRedis()).port)
const use = (folder: string) =>
  Promise.all(['import', 'require'].map((how) => node(folder, 'use.cjs', how, port)))

test('works by import and by require, with no optional peer', async () => {
  expect(await use(bare)).toEqual(['1 load', '1 load'])
  expect(await run(bare, 'npx', '--no', '--', 'freshet-cache', '--help')).toContain('rehearse')
})

test('import and require give one copy of every entry, also where Node cannot require an ES module', async () => {
  expect(await node(newer, '--no-experimental-require-module', 'one-copy.mjs')).toBe(
    `${entries.length} entries`,
  )
})

test('the entries of one copy work with a cache of another', async () => {
  await cp(join(newer, 'node_modules/freshet-cache'), join(newer, 'node_modules/second-copy'), {
    recursive: true,
  })
  expect(await node(newer, '--test-reporter=tap', 'two-copies.mjs', port)).toMatch(/^# pass 7$/m)
})

test('checks laws and simulates a fleet', async () => {
  expect(await node(newer, 'laws.mjs')).toBe('5 histories')
})

test('passes publint, and attw for every entry in every mode', async () => {
  expect(await run(bare, tool('publint'), 'run', '--strict', tarball)).toContain('All good')
  const subpaths = entries.map((entry) => entry.replace('freshet-cache', '.'))
  const report = await run(bare, tool('attw'), tarball, '--format', 'ascii', '--entrypoints', ...subpaths)
  for (const entry of entries) expect(report).toContain(`"${entry}"`)
})

test('the installed manual has no dead links', () => {
  const installed = join(bare, 'node_modules/freshet-cache')
  const links = (readdirSync(installed, { recursive: true }) as string[])
    .filter((page) => page.endsWith('.md'))
    .flatMap((page) =>
      [...readFileSync(join(installed, page), 'utf8').matchAll(/\]\((?!https?:|#)([^)#]+)/g)].map(
        ([, target]) => join(dirname(page), target),
      ),
    )
  expect(links).toContain('docs/guide.md')
  expect(links.filter((target) => !existsSync(join(installed, target)))).toEqual([])
})

test('a git install builds itself, and works by import and by require', async () => {
  const folder = await createProject(join(inject('home'), 'git'), [
    `git+${pathToFileURL(root).href}`,
    'ioredis@5',
  ])
  expect(await use(folder)).toEqual(['1 load', '1 load'])
})
