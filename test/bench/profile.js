import { writeFile } from 'node:fs/promises'
import { Session } from 'node:inspector/promises'
import { basename } from 'node:path'

let pending

/** Has the next timed part of this process profiled into `file`. */
export function profileNext(file) {
  pending = file
}

/** Starts a CPU profile of this process, and gives a function that ends and returns it. */
export async function startProfile() {
  const session = new Session()
  session.connect()
  await session.post('Profiler.enable')
  await session.post('Profiler.setSamplingInterval', { interval: 250 })
  await session.post('Profiler.start')
  return async () => {
    const { profile } = await session.post('Profiler.stop')
    session.disconnect()
    return profile
  }
}

/** Runs the timed part of a round. */
export async function profiled(work) {
  const file = pending
  if (file === undefined) return work()
  pending = undefined
  const endProfile = await startProfile()
  const result = await work()
  await writeFile(file, JSON.stringify(await endProfile()))
  return result
}

/** Lines that give the functions with the most samples of their own. */
export function hottestFunctions(profile) {
  const samples = new Map()
  let total = 0
  for (const { callFrame, hitCount = 0 } of profile.nodes) {
    const { functionName, url, lineNumber } = callFrame
    const file = /.*\/(?:node_modules|dist)\/(.*)/.exec(url)?.[1] ?? basename(url)
    const name = `${functionName || '(anonymous)'}  ${url && `${file}:${lineNumber + 1}`}`
    samples.set(name, (samples.get(name) ?? 0) + hitCount)
    total += hitCount
  }
  return [...samples]
    .sort((a, b) => b[1] - a[1])
    .slice(0, 40)
    .map(([name, count]) => `${((100 * count) / total).toFixed(1).padStart(5)}%  ${name}`)
}
