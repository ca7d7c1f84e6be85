import { execFileSync } from 'node:child_process'
import { join } from 'node:path'
import { launchPostgres } from '../../docs/examples/catalog/local-postgres.js'
import { cleanUp } from '../support/cleanup.js'
import { locatePostgres } from './locate.js'

export { unusedPort } from '../../docs/examples/catalog/local-postgres.js'

const programs = locatePostgres()

/** The major version of the servers. */
export const version = Number(
  programs && /\d+/.exec(String(execFileSync(join(programs, 'postgres'), ['-V']))),
)

/** A PostgreSQL that lasts as long as the test or, outside a test, the file. */
export async function startPostgres(...args: Parameters<typeof launchPostgres>) {
  const postgres = await launchPostgres(...args)
  cleanUp(postgres.remove)
  return postgres
}

export type Postgres = Awaited<ReturnType<typeof startPostgres>>
