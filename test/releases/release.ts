// The last release, built from the project's own history.
import { execFileSync } from 'node:child_process'
import { mkdirSync, rmSync, writeFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'

const COMMIT = '3471db0'
const root = fileURLToPath(new URL('../..', import.meta.url))

export const checkout = join(root, '.cache/release-0.2.0')

export function setup() {
  rmSync(checkout, { recursive: true, force: true })
  mkdirSync(checkout, { recursive: true })
  const input = execFileSync('git', ['archive', COMMIT], { cwd: root, maxBuffer: Infinity })
  execFileSync('tar', ['-x', '-C', checkout], { input })
  execFileSync(join(root, 'node_modules/.bin/tsc'), ['-p', 'tsconfig.cjs.json', '--noCheck'], {
    cwd: checkout,
  })
  writeFileSync(join(checkout, 'dist/cjs/package.json'), '{ "type": "commonjs" }')
}

export function loadRelease() {
  const require = createRequire(join(checkout, 'package.json'))
  return { ...require('./dist/cjs/src/index.js'), ...require('./dist/cjs/src/redis/index.js') }
}
