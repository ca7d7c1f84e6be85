import type { Request } from './host.js'
import type { HostPools } from './origin.js'

export const HOST_COUNT = 4

/** What goes wrong during a scenario. A fault needs real processes and a real server. */
export type Fault =
  | { readonly _tag: 'Flush'; readonly atMs: number }
  | { readonly _tag: 'Restart'; readonly atMs: number; readonly downMs: number }
  /** The host that reaches the origin first is killed. */
  | { readonly _tag: 'CrashHolder' }

export interface Scenario {
  readonly name: string
  readonly summary: string
  /** How long the origin takes over one load. */
  readonly loadMs: number
  readonly freshForMs: number
  readonly staleForMs: number
  readonly leaseMs: number
  /** Freshet runs once with each. */
  readonly jitters: readonly number[]
  /** Keys that every host has read just before the start. */
  readonly warm: readonly string[]
  /** The reads of one host, in order of time. */
  readonly traffic: (host: number) => readonly Request[]
  readonly fault?: Fault
  readonly hostPools?: HostPools
}

export const usual = {
  loadMs: 50,
  freshForMs: 60_000,
  staleForMs: 0,
  leaseMs: 3000,
  jitters: [0.1],
  warm: [],
}

const keys = (count: number) => Array.from({ length: count }, (_, i) => `k${i}`)

/** So many reads of one key by each host, all at once. */
export const burst =
  (count: number, atMs = 0) =>
  () =>
    Array.from({ length: count }, () => ({ atMs, key: 'k0' }))

/** Each host goes round the keys at an even pace, and starts at a different one. */
const steady = (keyCount: number, perSecond: number, forMs: number) => (host: number) =>
  Array.from({ length: (perSecond * forMs) / 1000 }, (_, i) => ({
    atMs: (i * 1000) / perSecond,
    key: `k${(i + Math.floor((host * keyCount) / HOST_COUNT)) % keyCount}`,
  }))

/** The first is the default. */
export const scenarios: readonly [Scenario, ...Scenario[]] = [
  {
    ...usual,
    name: 'stampede',
    summary: '1,000 readers ask for one missing key at once',
    traffic: burst(250),
  },
  {
    ...usual,
    name: 'hot-key',
    summary: 'a key with 2,000 reads a second expires every 0.6 s',
    loadMs: 100,
    freshForMs: 600,
    staleForMs: 60_000,
    warm: keys(1),
    traffic: steady(1, 500, 1500),
  },
  {
    ...usual,
    name: 'mass-expiry',
    summary: '200 keys that were loaded together expire after 2 s',
    freshForMs: 2000,
    jitters: [0, 0.5],
    warm: keys(200),
    traffic: steady(200, 500, 2400),
  },
  {
    ...usual,
    name: 'cold-start',
    summary: '2,000 reads a second of 100 keys meet an empty cache',
    loadMs: 100,
    traffic: steady(100, 500, 1000),
  },
  {
    ...usual,
    name: 'flush',
    summary: 'FLUSHALL removes 50 busy keys',
    loadMs: 100,
    warm: keys(50),
    traffic: steady(50, 250, 2400),
    fault: { _tag: 'Flush', atMs: 300 },
  },
  {
    ...usual,
    name: 'small-pool',
    summary: 'after a flush, each host reads 400 keys at once',
    loadMs: 100,
    hostPools: { size: 10, waitMs: 2000 },
    traffic: (host) => keys(400).map((key) => ({ atMs: 0, key: `${key}-${host}` })),
  },
  {
    ...usual,
    name: 'restart',
    summary: 'Redis is killed under 200 busy keys, and is back, empty, 0.5 s later',
    loadMs: 100,
    warm: keys(200),
    traffic: steady(200, 250, 2400),
    fault: { _tag: 'Restart', atMs: 300, downMs: 500 },
  },
  {
    ...usual,
    name: 'slow-loader',
    summary: 'a load takes 2.5 s, and a lease or a lock lasts 1 s',
    loadMs: 2500,
    leaseMs: 1000,
    traffic: steady(1, 5, 1000),
  },
  {
    ...usual,
    name: 'crashed-holder',
    summary: 'the process that is loading a key is killed, and a lease or a lock lasts 1 s',
    loadMs: 300,
    leaseMs: 1000,
    traffic: burst(25),
    fault: { _tag: 'CrashHolder' },
  },
]
