import { once } from 'node:events'
import { writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { cleanUp, until } from '../support/index.js'
import { locatePgBouncer } from './locate.js'
import { type Postgres, unusedPort } from './server.js'

/** A pooler in transaction mode, which takes turns between two server connections. Gives its port, if it is installed. */
export async function startPgBouncer(postgres: Postgres) {
  const program = locatePgBouncer()
  if (!program) return undefined
  const port = await unusedPort()
  const file = join(postgres.folder, `pgbouncer-${port}.ini`)
  const lines = [
    '[databases]',
    `* = host=${postgres.host} port=${postgres.port} user=postgres`,
    '[pgbouncer]',
    `listen_addr = ${postgres.host}`,
    `listen_port = ${port}`,
    'unix_socket_dir =',
    'auth_type = any',
    'pool_mode = transaction',
    'default_pool_size = 2',
    'server_round_robin = 1',
  ]
  await writeFile(file, lines.join('\n'))
  const child = postgres.run(program, file)
  const ended = once(child, 'exit')
  cleanUp(() => (child.kill('SIGKILL'), ended))
  let log = ''
  child.stderr.on('data', (chunk) => (log += chunk))
  await until(() => log.includes('process up'))
  return port
}
