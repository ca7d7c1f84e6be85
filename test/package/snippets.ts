import { execFile } from 'node:child_process'
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'
import { beforeAll, expect, test } from 'vitest'

export const root = fileURLToPath(new URL('../..', import.meta.url))

/** The README and the manual of the checkout in `checkout`. */
export const pagesIn = (checkout: string) =>
  [
    'README.md',
    ...readdirSync(join(checkout, 'docs'))
      .filter((name) => name.endsWith('.md'))
      .map((name) => `docs/${name}`),
  ].map((path) => ({ path, text: readFileSync(join(checkout, path), 'utf8') }))

/** Every TypeScript block of the pages must compile against the built package, and those fenced `ts run` must also run. */
export function testSnippets(pages: ReturnType<typeof pagesIn>, scratch: string) {
  const folder = join(root, '.cache', scratch)
  const snippets = pages.flatMap(({ path, text }) =>
    [...text.matchAll(/^```(tsx?|js)( run)?\n(.*?)^```/gms)].map(
      ({ 1: language, 2: runs, 3: code, index }) => ({
        name: `${path.replace(/\W/g, '-')}-${text.slice(0, index).split('\n').length}`,
        language,
        runs: runs !== undefined,
        code,
      }),
    ),
  )

  let diagnostics: string
  beforeAll(async () => {
    rmSync(folder, { recursive: true, force: true })
    mkdirSync(folder, { recursive: true })
    for (const { name, language, code } of snippets) writeFileSync(join(folder, `${name}.${language}`), code)
    const compilerOptions = {
      strict: true,
      target: 'es2023',
      module: 'nodenext',
      moduleDetection: 'force',
      jsx: 'react-jsx',
      types: ['node'],
      experimentalDecorators: true,
      skipLibCheck: true,
    }
    writeFileSync(join(folder, 'tsconfig.json'), JSON.stringify({ compilerOptions }))
    const compiling = promisify(execFile)(join(root, 'node_modules/.bin/tsc'), ['-p', folder])
    diagnostics = await compiling.then(
      ({ stdout }) => stdout,
      ({ stdout, message }) => stdout || message,
    )
  })

  test('every snippet compiles', () => {
    expect(snippets.length).toBeGreaterThan(20)
    expect(diagnostics).toBe('')
  })

  // A comment `// → text` says what the line prints.
  test.each(snippets.filter(({ runs }) => runs))(
    '$name runs, prints what it says, and exits',
    async ({ name, code }) => {
      const { stdout, stderr } = await promisify(execFile)(process.execPath, [join(folder, `${name}.js`)])
      const promised = [...code.matchAll(/\/\/ → (.*)/g)].map(([, line]) => line)
      expect(stderr).toBe('')
      if (promised.length > 0) expect(stdout.trimEnd().split('\n')).toEqual(promised)
    },
  )
}
