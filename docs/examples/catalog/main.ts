import { parseArgs } from 'node:util'
import { startFleet } from './fleet.js'

const { PORT = 3001, REDIS_URL, DATABASE_URL } = process.env

async function start() {
  const { postgres } = parseArgs({ options: { postgres: { type: 'boolean' } } }).values
  const { a, b, postgresUrl, stop } = await startFleet(Number(PORT), REDIS_URL, postgres ?? DATABASE_URL)
  // The URL that was given may hold a password.
  const psql = `psql ${postgres ? postgresUrl : '"$DATABASE_URL"'}`
  const update = `\nOr change one in PostgreSQL:\n\n  ${psql} -c "UPDATE freshet_example.product SET cents = 999 WHERE id = 1"\n`

  console.log(`
Open these side by side, and change a price in one:

  Server A  ${a.url}
  Server B  ${b.url}
${postgresUrl ? update : ''}
Ctrl-C stops everything.
`)
  return stop
}

function fail(error: Error) {
  console.error(error.message)
  process.exitCode = 1
}

// A signal during the start waits for it, so that nothing is left behind.
const started = start().catch(fail)
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'])
  process.on(signal, () => void started.then((stop) => stop?.()).catch(fail))
