import { fork } from 'node:child_process'
import { fileURLToPath } from 'node:url'
import { memoryStore } from '../../index.js'
import { connectOnce } from '../connection.js'
import { startServer } from '../server/start.js'
import { memoryKeyValue } from './baselines.js'
import { exchangeCalls } from './calls.js'
import { createHost, type Host } from './host.js'
import type { Origin } from './origin.js'
import { HOST_COUNT } from './scenarios.js'

/** What can go wrong once there are real processes and a real server. */
export interface Faults {
  /** Kills a host with SIGKILL. Its unanswered reads are lost with it. */
  readonly crash: (host: number) => void
  readonly flush: () => Promise<void>
  readonly stopRedis: () => Promise<void>
  readonly startRedis: () => Promise<void>
}

/** Where rehearsals run. */
export interface Stage {
  readonly store: 'embedded' | 'redis'
  readonly faults?: Faults
  /** The hosts, which load from `origin` from now on. */
  hosts(origin: Origin): readonly Host[]
  close(): Promise<void>
}

const places = Array.from({ length: HOST_COUNT }, (_, place) => place)

/** Four hosts in this process that share an embedded store. */
export function embeddedStage(): Stage {
  const backend = { store: memoryStore(), keyValue: memoryKeyValue() }
  return {
    store: 'embedded',
    hosts: (origin) => places.map((place) => createHost(backend, (key) => origin.load(key, place))),
    close: async () => undefined,
  }
}

/** Four processes and a Redis server, all started here. */
export async function redisStage(): Promise<Stage> {
  const server = await startServer()
  let origin: Origin
  const start = (place: number) => forkHost(server.url, (key) => origin.load(key, place))
  let workers = places.map(start)
  return {
    store: 'redis',
    faults: {
      crash: (place) => void workers[place]?.kill(),
      async flush() {
        const client = await connectOnce(server.url)
        await client.flushall().finally(() => client.disconnect())
      },
      stopRedis: server.kill,
      startRedis: server.restart,
    },
    hosts(next) {
      origin = next
      workers = workers.map((worker, place) => (worker.killed() ? start(place) : worker))
      return workers
    },
    async close() {
      await Promise.all([server.stop(), ...workers.map((worker) => worker.kill())])
    },
  }
}

function forkHost(url: string, load: (key: string) => Promise<unknown>) {
  const child = fork(fileURLToPath(new URL('worker.js', import.meta.url)), [url])
  const ended = new Promise((resolve) => child.once('exit', resolve))
  const call = exchangeCalls<Host>(child, { load })
  const ifKilled =
    <A>(result: A) =>
    (error: unknown) => {
      if (child.killed) return result
      throw error
    }
  const host: Host = {
    open: (plan) => call('open', plan),
    serve: (requests, startMs) => call('serve', requests, startMs).catch(ifKilled([])),
    close: () => call('close').catch(ifKilled(undefined)),
  }
  return { ...host, killed: () => child.killed, kill: () => (child.kill('SIGKILL'), ended) }
}
