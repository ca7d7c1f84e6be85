import { existsSync, readdirSync, realpathSync } from 'node:fs'
import { delimiter, dirname, join } from 'node:path'

const DEBIAN = '/usr/lib/postgresql'

/** The folder of PostgreSQL's programs: the first on `PATH`, or else Debian's newest. */
export function locatePostgres(): string | undefined {
  const versions = existsSync(DEBIAN) ? readdirSync(DEBIAN).sort((a, b) => Number(b) - Number(a)) : []
  const found = [
    ...(process.env.PATH ?? '').split(delimiter),
    ...versions.map((each) => join(DEBIAN, each, 'bin')),
  ]
    .map((folder) => join(folder, 'postgres'))
    .find((program) => existsSync(program))
  return found && dirname(realpathSync(found))
}
