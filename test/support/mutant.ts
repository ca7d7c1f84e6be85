// Builds the product with a line or two of its source changed. The changes are applied to a bundle, not to the files.
import { mkdir, mkdtemp, readFile, rm } from 'node:fs/promises'
import { createRequire } from 'node:module'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { build } from 'esbuild'
import { cleanUp } from './cleanup.js'

const root = fileURLToPath(new URL('../..', import.meta.url))

/** Gives the exports of the `entries`. The bundle is inside the project, so that it finds the same packages as a test. */
export async function mutant(changes, entries: string[]) {
  const changed = new Map<string, string>()
  for (const [file, from, to] of changes) {
    const path = join(root, 'src', file)
    const source = changed.get(path) ?? (await readFile(path, 'utf8'))
    changed.set(path, source.replace(from, to))
    if (changed.get(path) === source)
      throw new Error(`src/${file} no longer has ${from}. Make the same change to today's code.`)
  }
  await mkdir(join(root, '.cache'), { recursive: true })
  const folder = await mkdtemp(join(root, '.cache', 'mutant-'))
  cleanUp(() => rm(folder, { recursive: true }))
  const outfile = join(folder, 'mutant.cjs')
  await build({
    stdin: { contents: entries.map((entry) => `export * from './${entry}'`).join('\n'), resolveDir: root },
    outfile,
    bundle: true,
    logLevel: 'error',
    packages: 'external',
    platform: 'node',
    format: 'cjs',
    target: 'node20',
    plugins: [
      {
        name: 'mutant',
        setup: (bundler) =>
          bundler.onLoad({ filter: /\.ts$/ }, (loaded) =>
            changed.has(loaded.path) ? { contents: changed.get(loaded.path), loader: 'ts' } : undefined,
          ),
      },
    ],
  })
  return createRequire(import.meta.url)(outfile)
}
