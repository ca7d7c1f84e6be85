import { cp, mkdir, readFile, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { describe, expect, inject, test } from 'vitest'
import { attempt, node, root } from './project.js'

const [older, newer] = [inject('older'), inject('newer')]
const compilers = {
  '5.0': [older, 'node_modules/typescript/bin/tsc'],
  '5.9': [newer, 'node_modules/typescript/bin/tsc'],
  '6': [newer, 'node_modules/typescript6/bin/tsc'],
  '7': [newer, join(root, 'node_modules/typescript/bin/tsc')],
}

/** The compiler's errors, each with its details. */
async function compile(version: string, flags: string[], files: string[]) {
  const [folder, tsc] = compilers[version]
  const common = ['--noEmit', '--strict', '--skipDefaultLibCheck', '--target', 'es2020', '--types', 'node']
  const { stdout } = await attempt(folder, process.execPath, tsc, ...common, ...flags, ...files)
  return stdout.split(/^(?=\S)/m)
}

// Before TypeScript 6, `module: commonjs` means `moduleResolution: node10`, which does not read `exports`.
const modes = [
  { name: 'commonjs', flags: ['--module', 'commonjs'], endings: ['ts'] },
  { name: 'node16', flags: ['--module', 'node16'], endings: ['cts', 'mts'] },
  { name: 'nodenext', flags: ['--module', 'nodenext'], endings: ['cts', 'mts'] },
  { name: 'bundler', flags: ['--module', 'esnext', '--moduleResolution', 'bundler'], endings: ['ts'] },
]
const SOURCES = [
  'entries.ts',
  'types.mts',
  'types-define.mts',
  'types-functions.mts',
  'types-values.mts',
  'types-laws.mts',
]

describe.each(Object.keys(compilers))('TypeScript %s', (version) => {
  test.each(modes)('finds every entry and infers its types under $name', async ({ name, flags, endings }) => {
    const [folder] = compilers[version]
    const place = `${name}-${version}`
    await mkdir(join(folder, place))
    const files = [`${place}/wrong.ts`, 'is.d.ts']
    // A syntax error in any file would end the checks early. This error shows that they ran.
    await writeFile(join(folder, files[0]), "export const wrong: number = ''")
    for (const source of SOURCES)
      for (const ending of endings) {
        files.push(`${place}/${source.replace(/\w+$/, ending)}`)
        await cp(join(folder, source), join(folder, files.at(-1)!))
      }
    // Checking the declarations is slow, so it is done for one mode of each resolution.
    const skipLibCheck = name === 'node16' || name === 'bundler'
    const errors = await compile(version, [...flags, '--skipLibCheck', `${skipLibCheck}`], files)
    // The declarations of zod, fast-check and others need a later compiler than 5.0, or `esModuleInterop`.
    const mayFail = version === '5.0' || (version === '5.9' && name === 'commonjs')
    const ours = errors.filter((error) => !(mayFail && /^node_modules\/(?!freshet-cache)/.test(error)))
    expect(ours).toEqual([expect.stringMatching(/wrong\.ts.*TS2322/)])
  })
})

test('the compiler says what is wrong with the options of define', async () => {
  const errors = await compile('7', ['--module', 'nodenext'], ['mistakes.mts'])
  const lines = (await readFile(join(newer, 'mistakes.mts'), 'utf8')).split('\n')
  for (const [index, line] of lines.entries()) {
    const found = errors.filter((error) => error.startsWith(`mistakes.mts(${index + 1},`))
    const expected = line.split('// → ')[1]
    if (expected) expect(found, line).not.toEqual([])
    expect(
      found.filter((error) => !expected || !error.includes(expected)),
      line,
    ).toEqual([])
  }
})

test.each([
  ['5.0', older],
  ['5.9', newer],
])('ts-node checks and runs a CommonJS program on TypeScript %s', async (_, folder) => {
  expect(await node(folder, 'node_modules/ts-node/dist/bin.js', 'service/main.ts')).toBe('1 load, InvalidKey')
})
