// A user's project: a folder outside the checkout, with the files of `consumer` and the packages that it installs.
import { execFile } from 'node:child_process'
import { existsSync, readdirSync, readFileSync } from 'node:fs'
import { cp, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'

export const root = fileURLToPath(new URL('../..', import.meta.url))
export const manifest = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'))
export const tool = (name: string) => join(root, 'node_modules/.bin', name)

/** Each folder of `src` that has an `index.ts` is an entry point. */
export const entries = [
  'freshet-cache',
  'freshet-cache/laws',
  ...readdirSync(join(root, 'src'))
    .filter((name) => existsSync(join(root, 'src', name, 'index.ts')))
    .map((name) => `freshet-cache/${name}`),
]

const env = Object.fromEntries(
  Object.entries(process.env).filter(
    ([name]) => !/^(npm_(?!config_(registry|cache))|NODE_(ENV|OPTIONS)|VITEST)/.test(name),
  ),
)

/** Runs a program to its end, whatever its exit code. One that hangs is ended. */
export const attempt = (cwd: string, command: string, ...args: string[]) =>
  new Promise<{ error: Error | null; stdout: string; stderr: string }>((resolve) =>
    execFile(command, args, { cwd, env, timeout: 280_000 }, (error, stdout, stderr) =>
      resolve({ error, stdout, stderr }),
    ),
  )

/** The output of a program that must succeed. */
export async function run(cwd: string, command: string, ...args: string[]) {
  const { error, stdout } = await attempt(cwd, command, ...args)
  if (error) throw new Error(`${error.message}\n${stdout}`)
  return stdout.trim()
}

export const node = (cwd: string, ...args: string[]) => run(cwd, process.execPath, ...args)

export async function createProject(folder: string, packages: string[]) {
  await cp(join(root, 'test/toolchains/consumer'), folder, { recursive: true })
  await writeFile(join(folder, 'package.json'), '{ "private": true }')
  await writeFile(join(folder, 'entries.json'), JSON.stringify(entries))
  await writeFile(
    join(folder, 'entries.ts'),
    entries.map((entry, index) => `export * as entry${index} from '${entry}'\n`).join(''),
  )
  await run(folder, 'npm', 'install', '--prefer-offline', '--no-audit', '--no-fund', ...packages)
  return folder
}
