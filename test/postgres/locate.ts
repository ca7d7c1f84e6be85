import { existsSync } from 'node:fs'
import { delimiter, join } from 'node:path'

export { locatePostgres } from '../../docs/examples/catalog/locate-postgres.js'

export const locatePgBouncer = (): string | undefined =>
  [...(process.env.PATH ?? '').split(delimiter), '/usr/sbin']
    .map((folder) => join(folder, 'pgbouncer'))
    .find((program) => existsSync(program))
