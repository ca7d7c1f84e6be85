#!/usr/bin/env node
import { createRequire } from 'node:module'
import { commands } from './commands.js'
import { HELP } from './help.js'
import { checkLine, parse } from './line.js'
import { messageOf, UsageError, type Outcome } from './outcome.js'

const EXIT = { ok: 0, finding: 1, usage: 2, couldNotRun: 3 }

/** Progress goes to stderr: on one line that is rewritten on a terminal, and line by line elsewhere. */
function progress(step: string): void {
  if (process.stderr.isTTY) process.stderr.write(`\r\x1b[K${step}`)
  else if (step !== '') process.stderr.write(`${step}\n`)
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
  checkLine(command, args, flags)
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
