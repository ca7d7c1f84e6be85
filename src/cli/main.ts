#!/usr/bin/env node
import { createRequire } from 'node:module'
import { parseArgs } from 'node:util'
import { messageOf, UsageError, type Outcome } from './outcome.js'
import { scenarios } from './rehearse/scenarios.js'
import { table } from './table.js'

const EXIT = { ok: 0, finding: 1, usage: 2, couldNotRun: 3 }

const MIGRATION_TIMES = ['before-first-start', 'after-rolling-deploy'] as const

const OWN_OPTIONS = {
  migrate: MIGRATION_TIMES,
  doctor: ['cluster'],
  invalidate: ['all', 'tag', 'json-key', 'origin-lag'],
}

const HELP = `Usage: freshet-cache <command> [options]

Commands
${table([
  ['rehearse [scenario]', 'Compare Freshet with cache-aside and lock-and-poll, on a store of its own'],
  ['doctor <url>', 'Check that a Redis server suits Freshet'],
  ['invalidate <url> <resource> <key>...', 'Invalidate keys in every process'],
  ['invalidate <url> <resource> --all', 'Invalidate a whole resource'],
  ['invalidate <url> --tag <tag>', 'Invalidate the values that have a tag'],
  ['inspect <url> <redis-key>', 'Show the state of one record (read-only)'],
  ['migrate <url>', 'Convert the records of release 0.1.0 to the current format'],
])}

Options
${table([
  ['--redis', 'rehearse: use four processes and a redis-server that it starts'],
  ['--prefix <prefix>', "doctor, invalidate, migrate: the cache's prefix (default: freshet)"],
  ['--key-prefix <text>', "all but rehearse: the store's keyPrefix, if it has one"],
  ['--cluster', 'doctor: connect to the whole Cluster, as your application does'],
  ['--json-key <json>', 'invalidate: a key that is an array or an object'],
  ['--origin-lag <duration>', "invalidate: the resource's originLag, if it has one"],
  ['--before-first-start', 'migrate: this release has not run yet, so keys with bigints can be renamed'],
  [
    '--after-rolling-deploy',
    'migrate: 0.1.0 ran beside this release, so first delete the records of format 2',
  ],
  ['--json', 'Print one JSON object'],
  ['-h, --help', 'Show this text'],
  ['-v, --version', 'Show the version'],
])}

Scenarios (the first is the default; those with * always start a redis-server)
${table([
  ...scenarios.map(({ name, summary, fault }) => [fault ? `${name} *` : name, summary]),
  ['all *', 'each of the above'],
])}

Exit codes
${table([
  ['0', 'All is well'],
  ['1', 'A law was broken, a check failed, there is no such record, or records were left unconverted'],
  ['2', 'The command line is wrong'],
  ['3', 'The command could not run, as when Redis cannot be reached'],
])}`

function parse(args: string[]) {
  try {
    return parseArgs({
      args,
      allowPositionals: true,
      options: {
        redis: { type: 'boolean' },
        prefix: { type: 'string' },
        'key-prefix': { type: 'string' },
        'before-first-start': { type: 'boolean' },
        'after-rolling-deploy': { type: 'boolean' },
        cluster: { type: 'boolean' },
        all: { type: 'boolean' },
        tag: { type: 'string', multiple: true },
        'json-key': { type: 'string', multiple: true },
        'origin-lag': { type: 'string' },
        json: { type: 'boolean' },
        help: { type: 'boolean', short: 'h' },
        version: { type: 'boolean', short: 'v' },
      },
    })
  } catch (error) {
    throw new UsageError(messageOf(error))
  }
}

/** Progress goes to stderr: on one line that is rewritten on a terminal, and line by line elsewhere. */
function progress(step: string): void {
  if (process.stderr.isTTY) process.stderr.write(`\r\x1b[K${step}`)
  else if (step !== '') process.stderr.write(`${step}\n`)
}

async function run(args: string[]): Promise<Outcome> {
  const { values, positionals } = parse(args)
  const [command, first, second, ...extra] = positionals
  if (values.help || command === 'help') return { ok: true, data: { help: HELP }, text: HELP }
  if (values.version) {
    const { version } = createRequire(import.meta.url)('freshet-cache/package.json') as { version: string }
    return { ok: true, data: { version }, text: version }
  }
  const { redis, prefix, 'key-prefix': keyPrefix } = values
  const [when, ...otherTimes] = MIGRATION_TIMES.filter((name) => values[name])
  for (const [owner, names] of Object.entries(OWN_OPTIONS))
    for (const name of names)
      if (name in values && command !== owner) throw new UsageError(`Only ${owner} takes --${name}.`)
  const target = { url: first ?? '', prefix: prefix ?? 'freshet', keyPrefix }
  // Each command loads its own code, so that help and mistakes are answered at once.
  switch (command) {
    case 'rehearse':
      if (second !== undefined || prefix !== undefined || keyPrefix !== undefined)
        throw new UsageError('Usage: freshet-cache rehearse [scenario] [--redis] [--json]')
      return (await import('./rehearse/command.js'))
        .rehearse(first ?? scenarios[0].name, { redis: redis ?? false, progress })
        .finally(() => progress(''))
    case 'doctor':
      if (first === undefined || second !== undefined || redis)
        throw new UsageError(
          'Usage: freshet-cache doctor <url> [--cluster] [--prefix <prefix>] [--key-prefix <text>] [--json]',
        )
      return (await import('./doctor/command.js')).doctor({ ...target, cluster: values.cluster ?? false })
    case 'invalidate': {
      const { invalidate, USAGE } = await import('./invalidate/command.js')
      if (first === undefined || redis) throw new UsageError(USAGE)
      const { tag: tags = [], 'json-key': jsonKeys = [], all = false, 'origin-lag': originLag } = values
      return invalidate(target, { resource: second, keys: extra, jsonKeys, tags, all, originLag })
    }
    case 'inspect':
      if (first === undefined || second === undefined || extra.length > 0 || redis || prefix !== undefined)
        throw new UsageError('Usage: freshet-cache inspect <url> <redis-key> [--key-prefix <text>] [--json]')
      return (await import('./inspect/command.js')).inspect(first, (keyPrefix ?? '') + second)
    case 'migrate':
      if (first === undefined || second !== undefined || redis || otherTimes.length > 0)
        throw new UsageError(
          'Usage: freshet-cache migrate <url> [--prefix <prefix>] [--key-prefix <text>] ' +
            '[--before-first-start | --after-rolling-deploy] [--json]',
        )
      return (await import('./migrate/command.js'))
        .migrate(first, { prefix: prefix ?? 'freshet', keyPrefix, when, progress })
        .finally(() => progress(''))
    default:
      throw new UsageError(
        'Name a command: rehearse, doctor, invalidate, inspect or migrate. See freshet-cache --help.',
      )
  }
}

const args = process.argv.slice(2)
const json = args.includes('--json')
try {
  const { ok, data, text } = await run(args)
  console.log(json ? JSON.stringify({ ok, ...data }) : text)
  process.exitCode = ok ? EXIT.ok : EXIT.finding
} catch (error) {
  if (json) console.log(JSON.stringify({ ok: false, error: messageOf(error) }))
  else console.error(messageOf(error))
  process.exitCode = error instanceof UsageError ? EXIT.usage : EXIT.couldNotRun
}
