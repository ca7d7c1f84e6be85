import { spawnSync } from 'node:child_process'
import { gzipSync } from 'node:zlib'
import { build } from 'esbuild'
import { expect, test } from 'vitest'

test('key, value and request types flow from the handler to the hook', () => {
  const { status, stdout } = spawnSync('node_modules/.bin/tsc', ['-p', 'test/sse'], { encoding: 'utf8' })
  expect({ status, stdout }).toEqual({ status: 0, stdout: '' })
})

/** For this platform, a Node import fails the build. */
async function gzippedBytes(entry) {
  const { outputFiles } = await build({
    entryPoints: [`src/${entry}/index.ts`],
    platform: 'browser',
    format: 'esm',
    external: ['rxjs', 'react'],
    bundle: true,
    minify: true,
    write: false,
  })
  return gzipSync(outputFiles[0].contents, { level: 9 }).length
}

test.for([
  ['client', 12_000],
  ['react', 10_000],
])('%s bundles for a browser in %i bytes gzipped', async ([entry, limit], { annotate }) => {
  const bytes = await gzippedBytes(entry)
  await annotate(`${bytes} bytes`)
  expect(bytes).toBeLessThan(limit)
})
