// Installs Debian's PostgreSQL if there is none.
import { execFileSync } from 'node:child_process'
import { existsSync } from 'node:fs'
import { locatePostgres } from './locate.js'

if (!locatePostgres()) {
  if (process.getuid?.() !== 0 || !existsSync('/usr/bin/apt-get')) {
    console.error('Put PostgreSQL 15 or later on PATH. On Debian, run: sudo apt-get install postgresql')
    process.exit(1)
  }
  const env = { ...process.env, DEBIAN_FRONTEND: 'noninteractive' }
  const apt = (...args: string[]) =>
    execFileSync('apt-get', ['-qq', ...args], { env, stdio: ['ignore', 'ignore', 'inherit'] })
  apt('update')
  apt('install', '-y', '--no-install-recommends', 'postgresql')
}
