// The package as users get it: outside the checkout, in plain Node.
import { execFile } from 'node:child_process'
import { cp, mkdtemp, readFile, rm, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath, pathToFileURL } from 'node:url'
import { promisify } from 'node:util'
import { beforeAll, describe, expect, test } from 'vitest'
import { cleanUp, startRedis } from '../support/index.js'

const root = fileURLToPath(new URL('../..', import.meta.url))
const tool = (name: string) => join(root, 'node_modules/.bin', name)
const env = Object.fromEntries(
  Object.entries(process.env).filter(
    ([name]) => !/^(npm_(?!config_(registry|cache))|NODE_(ENV|OPTIONS))/.test(name),
  ),
)
const run = (cwd: string, command: string, ...args: string[]) =>
  promisify(execFile)(command, args, { cwd, env }).then(
    ({ stdout }) => stdout.trim(),
    ({ message, stdout }) => Promise.reject(new Error(`${message}\n${stdout}`)),
  )
const install = (cwd: string, ...packages: string[]) =>
  run(cwd, 'npm', 'install', '--prefer-offline', '--no-audit', '--no-fund', ...packages)
const compile = (cwd: string, ...files: string[]) =>
  run(cwd, tool('tsc'), '--noEmit', '--strict', '--module', 'nodenext', '--types', 'node', ...files)

async function project() {
  const folder = await mkdtemp(join(tmpdir(), 'freshet-consumer-'))
  cleanUp(() => rm(folder, { recursive: true, force: true }))
  await cp(join(root, 'test/package/consumer'), folder, { recursive: true })
  await writeFile(join(folder, 'package.json'), '{ "private": true }')
  return folder
}

const server = await startRedis()
const use = (folder: string) =>
  Promise.all(
    ['import', 'require'].map((how) => run(folder, process.execPath, 'use.cjs', how, String(server.port))),
  )

describe('the tarball', async () => {
  const folder = await project()
  let tarball: string
  beforeAll(async () => {
    tarball = join(
      folder,
      (await run(root, 'npm', 'pack', '--silent', '--ignore-scripts', '--pack-destination', folder))
        .split('\n')
        .at(-1)!,
    )
    await install(folder, tarball)
  }, 180_000)

  test('works by import and by require, with no optional peer', async () => {
    expect(await use(folder)).toEqual(['1 load', '1 load'])
    expect(await run(folder, 'npx', '--no', '--', 'freshet-cache', '--help')).toContain('rehearse')
  })

  test('passes publint and attw', async () => {
    expect(await run(folder, tool('publint'), 'run', '--strict', tarball)).toContain('All good')
    await expect(run(folder, tool('attw'), '--profile', 'esm-only', tarball)).resolves.toContain(
      'freshet-cache/redis',
    )
  })

  test('checks laws and simulates a fleet, once fast-check is added', async () => {
    await install(folder, 'fast-check@4')
    expect(await run(folder, process.execPath, 'laws.mjs')).toBe('5 histories')
  }, 180_000)

  test('infers its types, in ES modules and in CommonJS', async () => {
    const { devDependencies } = JSON.parse(await readFile(join(root, 'package.json'), 'utf8'))
    await install(folder, ...['zod', '@types/node'].map((name) => `${name}@${devDependencies[name]}`))
    await cp(join(folder, 'types.mts'), join(folder, 'types.cts'))
    expect(await compile(folder, 'types.mts', 'types.cts', 'types-define.mts', 'types-values.mts')).toBe('')
  }, 180_000)

  test('has the compiler say what is wrong with the options of define', async () => {
    const output = await compile(folder, 'mistakes.mts').catch(({ message }) => message)
    const errors = output.split(/^(?=mistakes\.mts\()/m)
    const lines = (await readFile(join(folder, 'mistakes.mts'), 'utf8')).split('\n')
    for (const [index, line] of lines.entries()) {
      const found = errors.filter((error) => error.startsWith(`mistakes.mts(${index + 1},`))
      const expected = line.split('// → ')[1]
      if (expected) expect(found, line).not.toEqual([])
      expect(
        found.filter((error) => !expected || !error.includes(expected)),
        line,
      ).toEqual([])
    }
  }, 180_000)
})

test('a git install builds itself, and works by import and by require', async () => {
  const folder = await project()
  await install(folder, `git+${pathToFileURL(root).href}`, 'ioredis@5')
  expect(await use(folder)).toEqual(['1 load', '1 load'])
}, 300_000)
