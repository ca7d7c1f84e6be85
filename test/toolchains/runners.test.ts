// Users' own tests, in the runners that they use.
import { join } from 'node:path'
import { describe, expect, inject, test } from 'vitest'
import { startRedis } from '../support/index.js'
import { attempt, node, tool } from './project.js'

const [older, newer] = [inject('older'), inject('newer')]
const { port } = await startRedis()

describe.each([
  ['29', older],
  ['30', newer],
])('Jest %s', (_, folder) => {
  // In one process and without `--forceExit`, Jest ends only if nothing is left open.
  async function jest(...args: string[]) {
    const common = ['--runInBand', '--json', '--cacheDirectory', join(folder, 'jest-cache')]
    const { error, stdout, stderr } = await attempt(
      folder,
      process.execPath,
      'node_modules/jest/bin/jest.js',
      ...common,
      ...args,
    )
    expect(error, stderr).toBeNull()
    expect(stderr).not.toMatch(/warning|did not exit/i)
    return JSON.parse(stdout).numPassedTests
  }

  test('loads every entry, and takes keys and values that Node made', async () => {
    expect(await jest('--globals', JSON.stringify({ port }), 'jest/realm')).toBe(22)
  })

  test('has fake timers that the default clock follows', async () => {
    expect(await jest('jest/timers')).toBe(5)
  })

  test('runs a TypeScript test through ts-jest', async () => {
    expect(await jest('--preset', 'ts-jest', '--rootDir', 'service')).toBe(1)
  })
})

test('the default clock follows the fake timers of Vitest', async () => {
  const output = await node(newer, tool('vitest'), 'run', '--globals', '--reporter=json', 'timers/vitest')
  expect(JSON.parse(output).numPassedTests).toBe(5)
})

test('the default clock follows the mock timers of node:test', async () => {
  expect(await node(newer, '--test-reporter=tap', 'timers/node.mjs')).toMatch(/^# pass 5$/m)
})
