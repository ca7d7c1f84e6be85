// Installs Debian's PostgreSQL and PgBouncer, where there is none. One test is skipped without the second.
import { execFileSync } from 'node:child_process'
import { existsSync } from 'node:fs'
import { locatePgBouncer, locatePostgres } from './locate.js'

const missing = [...(locatePostgres() ? [] : ['postgresql']), ...(locatePgBouncer() ? [] : ['pgbouncer'])]
if (missing.length > 0 && process.getuid?.() === 0 && existsSync('/usr/bin/apt-get')) {
  const env = { ...process.env, DEBIAN_FRONTEND: 'noninteractive' }
  const apt = (...args: string[]) =>
    execFileSync('apt-get', ['-qq', ...args], { env, stdio: ['ignore', 'ignore', 'inherit'] })
  apt('update')
  apt('install', '-y', '--no-install-recommends', ...missing)
} else if (missing.includes('postgresql')) {
  console.error('Put PostgreSQL 15 or later on PATH. On Debian, run: sudo apt-get install postgresql')
  process.exit(1)
}
