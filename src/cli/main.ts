#!/usr/bin/env node
import { createRequire } from 'node:module'
import { parseArgs, type ParseArgsConfig } from 'node:util'
import { commands } from './commands.js'
import { HELP, usageOf } from './help.js'
import { messageOf, UsageError, type Outcome } from './outcome.js'

const EXIT = { ok: 0, finding: 1, usage: 2, couldNotRun: 3 }

function parse(args: string[]) {
  const options: ParseArgsConfig['options'] = {
    json: { type: 'boolean' },
    help: { type: 'boolean', short: 'h' },
    version: { type: 'boolean', short: 'v' },
  }
  for (const { flags } of commands.values())
    for (const [name, { value, multiple = false }] of Object.entries(flags))
      options[name] = { type: value ? 'string' : 'boolean', multiple }
  try {
    return parseArgs({ args, allowPositionals: true, options })
  } catch (error) {
    throw new UsageError(messageOf(error))
  }
}

/** Progress goes to stderr: on one line that is rewritten on a terminal, and line by line elsewhere. */
function progress(step: string): void {
  if (process.stderr.isTTY) process.stderr.write(`\r\x1b[K${step}`)
  else if (step !== '') process.stderr.write(`${step}\n`)
}

function whoTakes(flag: string): string {
  const names = [...commands].filter(([, { flags }]) => flag in flags).map(([name]) => name)
  return `Only ${new Intl.ListFormat('en').format(names)} ${names.length > 1 ? 'take' : 'takes'}`
}

async function run(line: string[]): Promise<Outcome> {
  const { values, positionals } = parse(line)
  const { help, version, json, ...flags } = values
  const [name = '', ...args] = positionals
  if (help || name === 'help') return { ok: true, data: { help: HELP }, text: HELP }
  if (version) {
    const manifest = createRequire(import.meta.url)('freshet-cache/package.json') as { version: string }
    return { ok: true, data: { version: manifest.version }, text: manifest.version }
  }
  const command = commands.get(name)
  if (!command)
    throw new UsageError(`Name a command: ${[...commands.keys()].join(', ')}. See freshet-cache --help.`)
  const stray = Object.keys(flags).find((flag) => !(flag in command.flags))
  if (stray) throw new UsageError(`${whoTakes(stray)} --${stray}.\n\n${usageOf(command)}`)
  const [fewest, most] = command.argumentCount
  if (args.length < fewest || args.length > most) throw new UsageError(usageOf(command))
  return command
    .run(args as [string, ...string[]], { ...flags, json } as Record<string, boolean>, progress)
    .finally(() => progress(''))
}

const args = process.argv.slice(2)
const asJson = args.includes('--json')
try {
  const { ok, data, text } = await run(args)
  console.log(asJson ? JSON.stringify({ ok, ...data }) : text)
  process.exitCode = ok ? EXIT.ok : EXIT.finding
} catch (error) {
  if (asJson) console.log(JSON.stringify({ ok: false, error: messageOf(error) }))
  else console.error(messageOf(error))
  process.exitCode = error instanceof UsageError ? EXIT.usage : EXIT.couldNotRun
}
