import { randomUUID } from 'node:crypto'
import type { Plan, Read } from './host.js'
import { Origin, type Load } from './origin.js'
import type { Fault, Scenario } from './scenarios.js'
import type { Faults, Stage } from './stage.js'
import { nowMs, sleepUntil } from './time.js'

/** Long enough for every host to have its requests before the first is due. */
const HEAD_START_MS = 50

/** When a fault was over, and which host it killed. */
export interface Struck {
  readonly endMs: number
  readonly victim?: number
}

/** Everything that happened in one run. What came before `startMs` was the warming up. */
export interface Performance {
  readonly startMs: number
  readonly loads: readonly Load[]
  readonly reads: readonly Read[]
  readonly struck: Struck | undefined
}

/** Runs one scenario with one way of caching. */
export async function perform(
  stage: Stage,
  scenario: Scenario,
  way: Pick<Plan, 'strategy' | 'jitter'>,
): Promise<Performance> {
  const { freshForMs, staleForMs, leaseMs, fault } = scenario
  const origin = new Origin(scenario.hostPools)
  const hosts = stage.hosts(origin)
  const plan = { ...way, prefix: `rehearsal-${randomUUID()}`, freshForMs, staleForMs, leaseMs }
  await Promise.all(hosts.map((host) => host.open(plan)))

  // Connecting is not what is being rehearsed.
  const greeting = [{ atMs: 0, key: 'greeting' }]
  await Promise.all(hosts.map((host) => host.serve(greeting, 0)))
  const reads: Read[] = []
  const warming = scenario.warm.map((key) => ({ atMs: 0, key }))
  for (const host of hosts) reads.push(...(await host.serve(warming, 0)))

  origin.loadMs = scenario.loadMs
  const startMs = nowMs() + HEAD_START_MS
  const [struck, ...served] = await Promise.all([
    fault && stage.faults && strike(fault, stage.faults, origin, startMs),
    ...hosts.map((host, place) => host.serve(scenario.traffic(place), startMs)),
  ])
  await Promise.all(hosts.map((host) => host.close()))
  return { startMs, loads: origin.loads, reads: reads.concat(...served), struck }
}

async function strike(fault: Fault, faults: Faults, origin: Origin, startMs: number): Promise<Struck> {
  if (fault._tag === 'CrashHolder') {
    const { host } = await new Promise<Load>((resolve) => (origin.onLoad = resolve))
    faults.crash(host)
    return { endMs: nowMs(), victim: host }
  }
  await sleepUntil(startMs + fault.atMs)
  if (fault._tag === 'Flush') await faults.flush()
  else {
    await faults.stopRedis()
    await sleepUntil(nowMs() + fault.downMs)
    await faults.startRedis()
  }
  return { endMs: nowMs() }
}
