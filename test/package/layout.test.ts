import { readdirSync, readFileSync } from 'node:fs'
import { join, normalize } from 'node:path'
import { fileURLToPath } from 'node:url'
import { expect, test } from 'vitest'

const src = fileURLToPath(new URL('../../src', import.meta.url))

/** The other folders and the packages that a folder's files import. */
function importsOf(folder: string) {
  const files = (readdirSync(join(src, folder), { recursive: true }) as string[]).filter((name) =>
    name.endsWith('.ts'),
  )
  const names = files.flatMap((file) =>
    [...readFileSync(join(src, folder, file), 'utf8').matchAll(/ from '([^']+)'/g)].map(([, name]) =>
      name.startsWith('.') ? normalize(join(folder, file, '..', name)) : name,
    ),
  )
  return [...new Set(names.map((name) => name.split('/')[0]))].filter((name) => name !== folder).sort()
}

// No Node module and no ioredis among them, so the main entry runs in a browser.
test.each([
  ['machine', []],
  ['encoding', ['@standard-schema', 'devalue', 'io-ts', 'machine', 'ms']],
  ['store', ['encoding', 'fp-ts', 'machine', 'rxjs']],
  ['cache', ['@standard-schema', 'encoding', 'fp-ts', 'io-ts', 'machine', 'rxjs', 'store']],
  [
    'redis',
    [
      'cluster-key-slot',
      'fp-ts',
      'io-ts',
      'ioredis',
      'machine',
      'node:buffer',
      'node:crypto',
      'node:timers',
      'rxjs',
      'store',
    ],
  ],
])('src/%s imports only from below it', (folder, allowed) => expect(importsOf(folder)).toEqual(allowed))

// These may use the main entry, and the folders below the cache. The client shares its protocol with the handler.
const core = ['encoding', 'index.js', 'machine', 'store']
test.each([
  ['sse', ['fp-ts', 'io-ts', 'node:crypto', 'node:http', 'rxjs']],
  ['client', ['io-ts', 'rxjs', 'sse']],
  ['react', ['rxjs']],
  ['otel', ['@opentelemetry']],
  ['testing', ['fp-ts', 'node:async_hooks', 'node:timers', 'rxjs']],
])('the entry src/%s imports only what it is meant to', (folder, allowed) =>
  expect(importsOf(folder).filter((name) => !core.includes(name))).toEqual(allowed),
)
