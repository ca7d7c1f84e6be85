import { CACHE_FLAGS, type Command, type Flag } from './command.js'
import { commands } from './commands.js'
import { scenarios } from './rehearse/scenarios.js'
import { table } from './table.js'

const spelled = (name: string, { value }: Flag): string => (value ? `--${name} ${value}` : `--${name}`)

const rowsOf = (flags: Command['flags']): [string, string][] =>
  Object.entries(flags).map(([name, flag]) => [spelled(name, flag), flag.help])

function ownFlags([command, { flags }]: [string, Command]): string[] {
  const own = Object.entries(flags).filter(([name]) => !(name in CACHE_FLAGS))
  return own.length > 0 ? [`Options of ${command}\n${table(rowsOf(Object.fromEntries(own)))}`] : []
}

export function usageOf({ forms, flags }: Command): string {
  const lines = forms.map(([form]) => `freshet-cache ${form}`).join('\n       ')
  return `Usage: ${lines}\n\nOptions\n${table([...rowsOf(flags), ['--json', 'Print one JSON object']])}`
}

export const HELP = `Usage: freshet-cache <command> [options]

Commands
${table([...commands.values()].flatMap(({ forms }) => forms))}

Options
${table([
  ...rowsOf(CACHE_FLAGS),
  ['--json', 'Print one JSON object'],
  ['-h, --help', 'Show this text'],
  ['-v, --version', 'Show the version'],
])}

${[...commands].flatMap(ownFlags).join('\n\n')}

Scenarios (the first is the default; those with * always start a redis-server)
${table([
  ...scenarios.map(({ name, summary, fault }) => [fault ? `${name} *` : name, summary]),
  ['all *', 'each of the above'],
])}

Exit codes
${table([
  ['0', 'All is well'],
  ['1', 'A check failed, a name is unknown, there is no such record, or records were left unconverted'],
  ['2', 'The command line is wrong'],
  ['3', 'The command could not run, as when Redis cannot be reached'],
])}`
