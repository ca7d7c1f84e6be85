import { join } from 'node:path'
import { gzipSync } from 'node:zlib'
import { build } from 'esbuild'
import { expect, inject, test } from 'vitest'
import { startRedis } from '../support/index.js'
import { node } from './project.js'

const [home, newer] = [inject('home'), inject('newer')]
const port = String((await startRedis()).port)

/** The files of the package that are in the bundle. */
async function bundle(options) {
  const result = await build({
    absWorkingDir: newer,
    bundle: true,
    metafile: true,
    logLevel: 'silent',
    ...options,
  })
  expect(result.warnings).toEqual([])
  const [{ inputs }] = Object.values(result.metafile.outputs)
  const files = Object.keys(inputs).filter((file) => file.startsWith('node_modules/freshet-cache/'))
  return { files, contents: result.outputFiles?.[0].contents }
}

/** ioredis is CommonJS and requires Node's modules, which in an ES bundle takes this line. */
const banner = {
  js: "import { createRequire } from 'node:module'; const require = createRequire(import.meta.url);",
}

// No `node_modules` can be found from where the bundles are written.
test.each([
  ['cjs', 'on-redis.mjs', {}, '1 load'],
  ['esm', 'on-redis.mjs', { banner }, '1 load'],
  ['cjs', 'service/main.ts', {}, '1 load, InvalidKey'],
  ['esm', 'service/main.ts', {}, '1 load, InvalidKey'],
])('a minified %s bundle of %s runs by itself', async (format, entry, more, output) => {
  const outfile = join(home, 'bundles', `${entry}.${format === 'cjs' ? 'cjs' : 'mjs'}`)
  await bundle({ entryPoints: [entry], platform: 'node', format, minify: true, outfile, ...more })
  expect(await node(home, outfile, port)).toBe(output)
})

const forBrowser = (contents: string) =>
  bundle({
    stdin: { contents, resolveDir: newer },
    platform: 'browser',
    format: 'esm',
    external: ['rxjs', 'react'],
    minify: true,
    write: false,
  })

test('a bundle that both imports and requires the package holds one copy', async () => {
  const { files } = await forBrowser(
    "export { connect } from 'freshet-cache/client'; export const main = require('freshet-cache')",
  )
  expect(files.filter((file) => file.endsWith('machine/errors.js'))).toHaveLength(1)
})

test('a browser gets the client in 12 kB gzipped, and only what it imports', async () => {
  const { contents } = await forBrowser("export * from 'freshet-cache/client'")
  expect(gzipSync(contents, { level: 9 }).length).toBeLessThan(12_000)
  const { files } = await forBrowser("export { CacheError } from 'freshet-cache/client'")
  expect(files.filter((file) => !file.endsWith('index.js'))).toEqual([expect.stringMatching(/errors\.js$/)])
})
