// Origins and traffic that a limit on loads easily gets wrong.
import { arrivals, logNormal, type Workload } from './workload.js'

type Example = (random: () => number) => Workload

const times = <A>(length: number, make: (n: number) => A) => Array.from({ length }, (_, n) => make(n))

const around = (random: () => number, ms: number) => Math.round(ms * (0.8 + 0.4 * random()))

export const slowingApi: Example = (random) => ({
  width: Infinity,
  reads: arrivals(random, 20, 0, 90_000).map((at) => ({ at, ms: around(random, at < 30_000 ? 1000 : 3000) })),
})

export const fewSlowLoads: Example = (random) => ({
  width: Infinity,
  reads: arrivals(random, 200, 0, 15_000).map((at) => ({ at, ms: random() < 0.9 ? 5 : 2000 })),
})

export const logNormalApi: Example = (random) => ({
  width: Infinity,
  reads: arrivals(random, 50, 0, 60_000).map((at) => ({ at, ms: logNormal(random, 500, 1) })),
})

export const verySlowBurst: Example = (random) => ({
  width: Infinity,
  reads: times(2000, () => ({ at: 0, ms: Math.round(5000 + 24_000 * random()) })),
})

export const quickBesideSlow: Example = (random) => ({
  width: Infinity,
  reads: [
    ...arrivals(random, 50, 0, 25_000).map((at) => ({ at, ms: 5, resource: 0 })),
    ...arrivals(random, 20, 0, 25_000).map((at) => ({ at, ms: 10_000, resource: 1 })),
  ],
})

/** 150 reads a second on a pool that serves 100, and from `untilMs` on, 50 a second. */
export const overload = (random: () => number, untilMs: number): Workload => ({
  width: 10,
  reads: [...arrivals(random, 150, 0, untilMs), ...arrivals(random, 50, untilMs, untilMs + 10_000)].map(
    (at) => ({ at, ms: around(random, 100) }),
  ),
})

/** 1,500 keys at once on a pool of 10. */
export const coldStart = (random: () => number, resources: number, processes: number): Workload => ({
  width: 10,
  reads: times(1500, (n) => ({
    at: 0,
    ms: around(random, 100),
    resource: Math.floor((n * resources * processes) / 1500) % resources,
    process: Math.floor((n * processes) / 1500),
  })),
})
