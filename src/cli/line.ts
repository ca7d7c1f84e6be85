// Reads the command line.
import { parseArgs, type ParseArgsConfig } from 'node:util'
import { parseUrl } from '../redis/url.js'
import type { Command } from './command.js'
import { commands } from './commands.js'
import { usageOf } from './help.js'
import { listed } from './numbers.js'
import { asUsage, messageOf, UsageError } from './outcome.js'

/** No argument of a process can hold it. */
const JOINT = '\0'

/** `parseArgs` takes the square of their number, so each run of words that are no flag, and no flag's value, becomes one. */
function withRunsJoined(line: readonly string[]): string[] {
  const isFlag = (at: number): boolean => line[at]?.startsWith('-') ?? false
  const isFree = (at: number): boolean => at >= 0 && !isFlag(at) && !isFlag(at - 1)
  const joined: string[] = []
  for (const [at, word] of line.entries())
    joined.push(isFree(at) && isFree(at - 1) ? joined.pop() + JOINT + word : word)
  return joined
}

export function parse(line: readonly string[]) {
  const options: ParseArgsConfig['options'] = {
    json: { type: 'boolean' },
    help: { type: 'boolean', short: 'h' },
    version: { type: 'boolean', short: 'v' },
  }
  for (const { flags } of commands.values())
    for (const [name, { value, multiple = false }] of Object.entries(flags))
      options[name] = { type: value ? 'string' : 'boolean', multiple }
  const args = withRunsJoined(line)
  const { values, positionals } = asUsage(() => parseArgs({ args, allowPositionals: true, options }))
  return { values, positionals: positionals.flatMap((run) => run.split(JOINT)) }
}

function whoTakes(flag: string): string {
  const names = [...commands].filter(([, { flags }]) => flag in flags).map(([name]) => name)
  return `Only ${listed(names)} ${names.length > 1 ? 'take' : 'takes'}`
}

/** Throws unless the command takes these. */
export function checkLine(command: Command, args: readonly string[], flags: object): void {
  const refuse = (problem: string): UsageError => new UsageError(`${problem}\n\n${usageOf(command)}`)
  const stray = Object.keys(flags).find((flag) => !(flag in command.flags))
  if (stray) throw refuse(`${whoTakes(stray)} --${stray}.`)
  const [fewest, most] = command.argumentCount
  if (args.length < fewest || args.length > most) throw new UsageError(usageOf(command))
  if (!command.forms.every(([form]) => form.includes('<url>'))) return

  const [url, ...rest] = args
  // Names and keys are printed, and a URL may hold a password.
  const isMisplaced = [...rest, ...Object.values(flags).flat()].some((word) => /^rediss?:\/\//i.test(word))
  if (isMisplaced) throw refuse('Give the URL once, right after the command.')
  try {
    parseUrl(url)
  } catch (error) {
    throw refuse(messageOf(error))
  }
}
