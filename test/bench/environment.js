import { execFileSync } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { arch, availableParallelism, cpus, totalmem, type } from 'node:os'
import { emptyServers } from './servers.js'

const manifest = (path) => JSON.parse(readFileSync(new URL(`${path}/package.json`, import.meta.url), 'utf8'))

function commit() {
  try {
    return execFileSync('git', ['describe', '--always', '--dirty'], {
      encoding: 'utf8',
      stdio: 'pipe',
    }).trim()
  } catch {
    return 'no commit'
  }
}

/** The hardware and the versions that a run's figures belong to. */
export async function describeEnvironment() {
  const [{ admin }] = await emptyServers('redis')
  const info = await admin.info('server')
  const [valkey, redis] = ['valkey', 'redis'].map((name) => new RegExp(`${name}_version:(\\S+)`).exec(info))
  const model = cpus()[0]?.model ?? 'unknown'
  return {
    hardware: [
      `${availableParallelism()} ${arch()} cores${model === 'unknown' ? '' : ` (${model})`}`,
      `${Math.round(totalmem() / 2 ** 30)} GiB`,
      type(),
    ].join(', '),
    versions: {
      Freshet: `${manifest('../..').version} (${commit()})`,
      Node: process.versions.node,
      ...(valkey ? { Valkey: valkey[1] } : { Redis: redis[1] }),
      ...manifest('.').dependencies,
    },
  }
}
