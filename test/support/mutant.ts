// Builds the product with one line of its source changed. The change is applied to a bundle, not to the files.
import { mkdir, mkdtemp, readFile, rm } from 'node:fs/promises'
import { createRequire } from 'node:module'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { build } from 'esbuild'
import { cleanUp } from './cleanup.js'

const root = fileURLToPath(new URL('../..', import.meta.url))

/** Gives the exports of the `entries`. The bundle is inside the project, so that it finds the same packages as a test. */
export async function mutant([file, from, to], entries: string[]) {
  const path = join(root, 'src', file)
  const source = await readFile(path, 'utf8')
  const contents = source.replace(from, to)
  if (contents === source)
    throw new Error(`src/${file} no longer has ${from}. Make the same change to today's code.`)
  await mkdir(join(root, '.cache'), { recursive: true })
  const folder = await mkdtemp(join(root, '.cache', 'mutant-'))
  cleanUp(() => rm(folder, { recursive: true }))
  const outfile = join(folder, 'mutant.cjs')
  await build({
    stdin: { contents: entries.map((entry) => `export * from './${entry}'`).join('\n'), resolveDir: root },
    outfile,
    bundle: true,
    packages: 'external',
    platform: 'node',
    format: 'cjs',
    target: 'node20',
    plugins: [
      {
        name: 'mutant',
        setup: (bundler) =>
          bundler.onLoad({ filter: /\.ts$/ }, (loaded) =>
            loaded.path === path ? { contents, loader: 'ts' } : undefined,
          ),
      },
    ],
  })
  return createRequire(import.meta.url)(outfile)
}
