import { expect, test } from 'vitest'
import { commands } from '../../src/cli/commands.js'
import { durationOf } from '../../src/cli/flags.js'
import { checkLine, parse } from '../../src/cli/line.js'

const URL = 'redis://:secret@127.0.0.1:0'

function mistakeIn(line: string[]) {
  const { values, positionals } = parse(line)
  const [name, ...args] = positionals
  try {
    return checkLine(commands.get(name)!, args, values)
  } catch (error) {
    return String(error)
  }
}

test.for([
  [['invalidate', 'product', URL, '7'], 'right after the command'],
  [['invalidate', URL, 'product', URL], 'right after the command'],
  [['disable', URL, URL], 'right after the command'],
  [['top', URL, '--prefix', URL], 'right after the command'],
  [['invalidate', URL, '--tag', 'a', '--tag', URL], 'right after the command'],
  // The shell has dropped a variable that is not set.
  [['invalidate', 'product', '7'], 'must look like redis://'],
] as const)('%j is refused, without the password', ([line, advice]) => {
  expect(mistakeIn([...line])).toContain(advice)
  expect(mistakeIn([...line])).not.toContain('secret')
})

test('a key that is a Redis URL can be given in quotes', () => {
  expect(mistakeIn(['inspect', URL, 'server', '"redis://other"'])).toBeUndefined()
})

test('flags may stand anywhere among the words', () => {
  const { values, positionals } = parse('a b --prefix p c  d --deep e f --tag=t g h -- -1 i j'.split(' '))
  expect({ ...values }).toEqual({ prefix: 'p', deep: true, tag: ['t'] })
  expect(positionals).toEqual('a b c  d e f g h -1 i j'.split(' '))
})

test('100,000 keys are read in well under a second', () => {
  const keys = Array.from({ length: 100_000 }, (_, index) => String(index))
  const before = process.cpuUsage()
  const { positionals } = parse([...keys, '--prefix', 'shop'])
  expect(process.cpuUsage(before).user).toBeLessThan(700_000)
  expect(positionals.join()).toBe(keys.join())
})

test('a duration without a unit is told so', () => {
  expect(() => durationOf('--for', '30')).toThrow('--for needs a unit, as in 30s.')
})
