import { execFile } from 'node:child_process'
import { existsSync, statSync, type Stats } from 'node:fs'
import { mkdir, mkdtemp, readdir, rename, rm, symlink, writeFile } from 'node:fs/promises'
import { createRequire } from 'node:module'
import { delimiter, dirname, join, resolve } from 'node:path'
import { promisify } from 'node:util'

const run = promisify(execFile)

/** A server program, and the environment in which it finds its libraries. */
export interface Program {
  readonly path: string
  readonly env: NodeJS.ProcessEnv
}

/** Finds `redis-server` or `valkey-server` on PATH. Failing that, Debian and Ubuntu get a private copy. */
export async function locateServer(): Promise<Program> {
  const path = onPath('redis-server') ?? onPath('valkey-server')
  if (path !== undefined) return { path, env: process.env }
  if (onPath('apt-get') === undefined) throw missing()

  const home = dirname(createRequire(import.meta.url).resolve('freshet-cache/package.json'))
  const root = join(home, '.cache', 'redis')
  if (!existsSync(root)) {
    process.stderr.write(`No redis-server on PATH: unpacking the distribution's into ${root}\n`)
    await unpack(root).catch((cause: unknown) => Promise.reject(missing(cause)))
  }
  const files = await readdir(root, { recursive: true })
  const libraries = files.filter((file) => /\.so\b/.test(file)).map((file) => join(root, dirname(file)))
  return {
    path: join(root, 'usr/bin/redis-server'),
    env: { ...process.env, LD_LIBRARY_PATH: [...new Set(libraries)].join(delimiter) },
  }
}

/** The path is absolute, because a server is started in a folder of its own. */
const onPath = (name: string) =>
  (process.env.PATH ?? '')
    .split(delimiter)
    .map((folder) => resolve(folder, name))
    .find((path) => existsSync(path) && isProgram(statSync(path)))

const isProgram = (file: Stats) => file.isFile() && (file.mode & 0o111) !== 0

function missing(cause?: unknown): Error {
  const installers = [
    ['brew', 'brew install redis'],
    ['apt-get', 'sudo apt-get install redis-server'],
    ['dnf', 'sudo dnf install valkey'],
    ['apk', 'sudo apk add redis'],
    ['pacman', 'sudo pacman -S valkey'],
  ] as const
  const command =
    installers.find(([manager]) => onPath(manager) !== undefined)?.[1] ??
    (process.platform === 'win32' ? 'wsl --install' : 'brew install redis')
  const detail = cause instanceof Error ? `Unpacking one failed: ${cause.message.trim()}\n` : ''
  return new Error(`There is no redis-server or valkey-server on PATH.\n${detail}Run: ${command}`, { cause })
}

/** Downloads the server, and the libraries that this system lacks, with package lists of its own and no root. */
async function unpack(root: string): Promise<void> {
  await mkdir(dirname(root), { recursive: true })
  const work = await mkdtemp(`${root}-`)
  try {
    const archives = join(work, 'archives')
    const tree = join(work, 'tree')
    await mkdir(join(work, 'lists/partial'), { recursive: true })
    await mkdir(join(archives, 'partial'), { recursive: true })
    const settings = [
      `Dir::State::Lists "${work}/lists";`,
      `Dir::Cache "${work}";`,
      'Debug::NoLocking "true";',
      // The system's hooks tidy the system's own caches.
      ...['Pre-Invoke', 'Post-Invoke', 'Post-Invoke-Success'].map((hook) => `#clear APT::Update::${hook};`),
    ]
    await writeFile(join(work, 'apt.conf'), `${settings.join('\n')}\n`)
    const apt = (...args: string[]) => run('apt-get', ['-qq', '-c', join(work, 'apt.conf'), ...args])
    // One unreachable third-party source fails the update. Whether that matters shows in the download.
    await apt('update').catch(() => undefined)
    await apt('install', '--download-only', '--reinstall', '--no-install-recommends', 'redis-tools')
    for (const file of await readdir(archives))
      if (file.endsWith('.deb')) await run('dpkg-deb', ['--extract', join(archives, file), tree])
    // The package holds one program, which takes its role from its name.
    await symlink('redis-check-rdb', join(tree, 'usr/bin/redis-server'))
    await rename(tree, root).catch((error: unknown) => {
      if (!existsSync(root)) throw error // Otherwise another process was quicker.
    })
  } finally {
    await rm(work, { recursive: true, force: true })
  }
}
