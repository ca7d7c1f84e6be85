// What the benchmarks' command lines share.
import { readFile } from 'node:fs/promises'
import { parseArgs } from 'node:util'
import { stopServers } from './servers.js'

export class UsageError extends Error {}

export function positive(name, text) {
  if (!/^[1-9]\d*$/.test(text)) throw new UsageError(`--${name} takes a positive whole number.`)
  return Number(text)
}

/** Reads a result file, which is known by having `field`. */
export async function readResults(file, field) {
  try {
    const results = JSON.parse(await readFile(file, 'utf8'))
    if (results[field] instanceof Object) return results
  } catch (error) {
    throw new UsageError(`Cannot read ${file}: ${error.message}`)
  }
  throw new UsageError(`${file} is not a result file.`)
}

/** Calls `main(positionals, options)`, and then stops every server. */
export async function runCommand(usage, options, main) {
  try {
    const { values, positionals } = parseArgs({
      allowPositionals: true,
      options: { ...options, help: { type: 'boolean' } },
    })
    if (values.help) console.log(usage)
    else await main(positionals, values)
  } catch (error) {
    if (!(error instanceof UsageError) && !String(error.code).startsWith('ERR_PARSE_ARGS')) throw error
    console.error(`${error.message}\n\n${usage}`)
    process.exitCode = 2
  } finally {
    await stopServers()
  }
}
