import { type Duration, toMs } from '../options/duration.js'
import { Options } from '../options/options.js'
import { type Cache, type CacheOptions, createCache, memoryStore } from '../index.js'
import type { Clock } from '../time/clock.js'
import { Host } from './host.js'
import { Network, UNANSWERED_MS, type Weather } from './network.js'
import { seededRandom } from './random.js'
import { Server } from './server.js'
import { finiteMs, type VirtualClock, virtualClock } from './virtual-clock.js'

export interface FleetOptions {
  /** Decides every jitter and backoff, so a test goes the same way each time. Default: `1`. */
  readonly seed?: number | undefined
  /** How long a message takes to or from the store, below 125 ms. Default: `'1ms'`. */
  readonly latency?: Duration | undefined
}

export interface FailoverOptions {
  /** How far the new primary is behind. It lacks all that the store did in this time. Default: `0`. */
  readonly loses?: Duration | undefined
  /** How long the store does not answer. Default: `'1ms'`. */
  readonly downFor?: Duration | undefined
  /** For a planned failover. Each process stays on the old primary for a random time up to this. Default: `0`. */
  readonly overlap?: Duration | undefined
}

/** One process of an application, with a real cache. */
export interface SimulatedProcess {
  readonly cache: Cache
  /** The fleet's time as this process feels it: its timers wait out a stall, and die in a crash. */
  readonly clock: Clock
  /** Stops it dead. Its leases stay until they expire, and its pending reads never settle. */
  crash(): void
  /** Blocks its event loop: no timer runs and no message is handled for `duration`. */
  stall(duration: Duration): void
  /** Silently drops all traffic between it and the store. */
  partition(): void
  /** Ends a partition. */
  heal(): void
}

/** Processes that share one store over a simulated network, on one virtual clock. */
export interface SimulatedFleet {
  readonly clock: VirtualClock
  /** Starts a process. It takes the options of `createCache`, except those that the fleet provides. */
  spawn(options?: Omit<CacheOptions, 'store' | 'clock' | 'random'>): SimulatedProcess
  /** Empties the store without a notice, as `FLUSHALL` does. */
  flush(): void
  /** Blocks the store. It runs the requests that have arrived when `duration` is over. */
  stallStore(duration: Duration): void
  /** Replaces the store's primary with a replica. It resolves without the clock moving. */
  failOver(options?: FailoverOptions): Promise<void>
  /** Closes every cache that has not crashed, and advances the clock until that is done. Writes that are still owed are dropped. */
  close(): Promise<void>
}

/** A fleet for testing an application through expiries, crashes, partitions and failovers, with no Redis and no sleeps. */
export function simulatedFleet(given?: FleetOptions): SimulatedFleet {
  const settings = new Options(given, 'simulatedFleet', ['seed', 'latency'])
  const seed = settings.get<number>('seed', 'an integer', Number.isInteger) ?? 1
  const latencyMs = toMs(given?.latency ?? 1, 'Option `latency` of simulatedFleet')
  if (latencyMs >= UNANSWERED_MS / 2) {
    const advice = 'A slower store counts as unreachable; use partition() for that'
    throw settings.refusal('latency', `must be below ${UNANSWERED_MS / 2} ms. ${advice}`)
  }
  const clock = virtualClock()
  const random = seededRandom(seed)
  const server = new Server((time) => memoryStore({ clock: time }), clock)
  const fair: Weather = {
    vouches: true,
    queues: false,
    identifiesServer: true,
    latencyMs: () => latencyMs,
    request: () => undefined,
    notice: () => [0],
  }
  const running = new Set<Cache>()
  let failingOver = Promise.resolve()

  return {
    clock,
    spawn(options) {
      const host = new Host(clock, 0)
      const network = new Network(clock, server, host, fair)
      const cache = createCache({
        ...options,
        store: { open: ({ prefix }) => network.carry(server.connect(prefix)) },
        clock: host.clock,
        random,
      })
      // Without a subscriber, each simulated outage would be printed as a warning.
      cache.events$.subscribe()
      running.add(cache)
      return {
        cache,
        clock: host.clock,
        crash() {
          host.crash()
          running.delete(cache)
        },
        stall: (duration) => host.stall(finiteMs(duration, 'The duration of stall')),
        partition: () => network.partition(),
        heal: () => network.heal(),
      }
    },
    flush: () => server.flush(),
    stallStore: (duration) => server.host.stall(finiteMs(duration, 'The duration of stallStore')),
    failOver(options) {
      const own = new Options(options, 'failOver', ['loses', 'downFor', 'overlap'])
      const msOf = (name: keyof FailoverOptions): number => own.finiteDuration(name) ?? 0
      const [losesMs, downMs, overlapMs] = [msOf('loses'), msOf('downFor'), msOf('overlap')]
      const staysMs = (): number => Math.round(random() * overlapMs)
      return (failingOver = failingOver.then(() => server.failOver({ losesMs, downMs, staysMs })))
    },
    async close() {
      await clock.run(Promise.allSettled([...running].map((cache) => cache.close())))
    },
  }
}
