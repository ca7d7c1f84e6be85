import { readdirSync, readFileSync } from 'node:fs'
import { join, normalize } from 'node:path'
import { fileURLToPath } from 'node:url'
import { expect, test } from 'vitest'

const src = fileURLToPath(new URL('../../src', import.meta.url))

/** Each file of `src`, with the files and packages that it imports. Imports of types count. */
const imports = new Map(
  (readdirSync(src, { recursive: true }) as string[])
    .filter((file) => file.endsWith('.ts'))
    .map((file) => [
      file,
      [...readFileSync(join(src, file), 'utf8').matchAll(/(?: from |import\()'([^']+)'/g)].map(([, name]) =>
        name.startsWith('.') ? normalize(join(file, '..', name)).replace(/\.js$/, '.ts') : name,
      ),
    ]),
)

const filesIn = (folder: string) => [...imports.keys()].filter((file) => file.startsWith(`${folder}/`))

/** The other folders and the packages that a folder's files import. */
function importsOf(folder: string) {
  const names = filesIn(folder).flatMap((file) => imports.get(file)!.map((name) => name.split('/')[0]))
  return [...new Set(names)].filter((name) => name !== folder).sort()
}

test('no file imports itself, however indirectly', () => {
  const clear = new Set<string>()
  const visit = (file: string, path: string[]) => {
    if (clear.has(file)) return
    expect(path.includes(file) ? [...path, file] : []).toEqual([])
    for (const name of imports.get(file) ?? []) visit(name, [...path, file])
    clear.add(file)
  }
  for (const file of imports.keys()) visit(file, [])
  expect(clear.size).toBeGreaterThan(100)
})

// From the top down. Folders on one line do not import each other, and '' is the files beside the folders.
test.each([
  [
    'cache',
    [[''], ['read', 'write'], ['key'], ['load'], ['remote'], ['local'], ['runtime'], ['api'], ['entry']],
  ],
  [
    'redis',
    [
      ['session.ts', 'index.ts', 'options.ts'],
      ['records'],
      ['connections'],
      ['scripts', 'errors.ts', 'tls.ts', 'url.ts'],
    ],
  ],
])('the folders of src/%s import only downwards', (folder, layers) => {
  const partOf = (file: string) => file.split('/')[1]
  const layerOf = (file: string) =>
    layers.findIndex(
      (parts) => parts.includes(partOf(file)) || (parts.includes('') && partOf(file).endsWith('.ts')),
    )
  expect(filesIn(folder).filter((file) => layerOf(file) < 0)).toEqual([])
  const upward = filesIn(folder).flatMap((file) =>
    imports
      .get(file)!
      .filter((name) => name.startsWith(`${folder}/`) && partOf(name) !== partOf(file))
      .filter((name) => layerOf(name) <= layerOf(file) && layerOf(file) > 0)
      .map((name) => `${file} imports ${name}`),
  )
  expect(upward).toEqual([])
})

test.each([
  ['steps the machine', /\bstep\(/, 'key'],
  ['calls a loader', /\bdefinition\.load(Many)?(\?\.)?\(/, 'load'],
  ["touches the store's session", /\bsession\b/, 'remote'],
])('only one folder of src/cache %s', (_, pattern, folder) => {
  const files = filesIn('cache').filter((file) => pattern.test(readFileSync(join(src, file), 'utf8')))
  expect([...new Set(files.map((file) => file.split('/')[1]))]).toEqual([folder])
})

// No Node module and no ioredis among them, so the main entry runs in a browser.
test.each([
  ['machine', []],
  ['collections', []],
  ['time', []],
  ['options', ['machine', 'ms']],
  ['encoding', ['@standard-schema', 'io-ts', 'machine', 'options']],
  ['store', ['collections', 'fp-ts', 'machine', 'options', 'rxjs', 'time']],
  [
    'cache',
    [
      '@standard-schema',
      'collections',
      'encoding',
      'fp-ts',
      'io-ts',
      'machine',
      'options',
      'rxjs',
      'store',
      'time',
    ],
  ],
  [
    'redis',
    [
      'cluster-key-slot',
      'fp-ts',
      'io-ts',
      'ioredis',
      'machine',
      'node:async_hooks',
      'node:buffer',
      'node:crypto',
      'node:net',
      'node:timers',
      'node:tls',
      'options',
      'rxjs',
      'store',
      'time',
    ],
  ],
])('src/%s imports only from below it', (folder, allowed) => expect(importsOf(folder)).toEqual(allowed))

// These may use the main entry, and the folders below the cache. The client shares its protocol with the handler.
const core = ['encoding', 'index.ts', 'machine', 'options', 'store', 'time']
test.each([
  ['control', ['cache', 'fp-ts', 'io-ts', 'rxjs']],
  ['sse', ['fp-ts', 'io-ts', 'node:crypto', 'node:http', 'rxjs']],
  ['client', ['io-ts', 'rxjs', 'sse']],
  ['react', ['rxjs']],
  ['nest', ['@nestjs', 'node:timers', 'postgres', 'rxjs']],
  [
    'postgres',
    [
      'cache',
      'collections',
      'fp-ts',
      'node:async_hooks',
      'node:crypto',
      'node:events',
      'node:timers',
      'node:v8',
      'pg',
      'pg-logical-replication',
      'rxjs',
    ],
  ],
  ['otel', ['@opentelemetry', 'postgres']],
  ['testing', ['fp-ts', 'node:async_hooks', 'node:timers', 'rxjs']],
])('the entry src/%s imports only what it is meant to', (folder, allowed) =>
  expect(importsOf(folder).filter((name) => !core.includes(name))).toEqual(allowed),
)
