import { expect, test } from 'vitest'
import { version } from '../../package.json'
import { scenarios } from '../../src/cli/rehearse/scenarios.js'
import { run } from './run.js'

test('--help names every command and scenario', async () => {
  const { code, stdout } = await run(['--help'])
  expect(code).toBe(0)
  for (const name of ['rehearse', 'doctor', 'inspect', 'migrate', ...scenarios.map(({ name }) => name)])
    expect(stdout).toContain(`\n  ${name} `)
})

test('--version prints the version', async () => {
  expect(await run(['--version'])).toMatchObject({ code: 0, stdout: `${version}\n` })
})

test.for([
  { args: [], says: 'Name a command' },
  { args: ['rehearse', 'redis://:secret@127.0.0.1:0'], says: 'no such scenario' },
  { args: ['rehearse', '--fast'], says: '--fast' },
  { args: ['doctor'], says: 'doctor <url>' },
  { args: ['doctor', 'http://:secret@127.0.0.1:0'], says: 'must look like redis://' },
  { args: ['doctor', 'redis://:secret100%@127.0.0.1:0'], says: 'Percent-encode' },
  { args: ['rehearse', '--key-prefix', 'eu:'], says: 'rehearse [scenario]' },
  { args: ['doctor', 'redis://127.0.0.1:0', '--prefix', 'a:b'], says: 'prefix' },
  { args: ['inspect'], says: 'inspect <url> <resource> <key>' },
  { args: ['migrate'], says: 'migrate <url>' },
  { args: ['migrate', 'redis://127.0.0.1:0', '--prefix', 'a:b'], says: 'prefix' },
  { args: ['migrate', 'redis://127.0.0.1:0', '--before-first-start', '--after-rolling-deploy'], says: ' | ' },
  { args: ['doctor', 'redis://127.0.0.1:0', '--before-first-start'], says: 'Only migrate' },
])('$args exits with 2 and says what is wrong', async ({ args, says }) => {
  const { code, stdout, stderr } = await run(args)
  expect({ code, stdout }).toEqual({ code: 2, stdout: '' })
  expect(stderr).toContain(says)
  expect(stderr).not.toContain('secret')
})

test('with --json an error is JSON too', async () => {
  const { stdout } = await run(['doctor', '--json'])
  expect(JSON.parse(stdout)).toEqual({ ok: false, error: expect.stringContaining('doctor <url>') })
})
