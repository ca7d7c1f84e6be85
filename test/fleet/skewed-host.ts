// Run as a process, with a URL and a skew. Both of its clocks are that far off. It takes calls over IPC.
import type { ChildProcess } from 'node:child_process'
import { exchangeCalls } from '../../src/cli/rehearse/calls.js'

const skewMs = Number(process.argv[3])
const monotonicNow = performance.now.bind(performance)
performance.now = () => monotonicNow() + 900_000 + skewMs
globalThis.Date = class extends Date {
  constructor(...args: [] | [number]) {
    super(...(args.length > 0 ? (args as [number]) : [Date.now()]))
  }
  static override now = () => super.now() + skewMs
} as DateConstructor

const { Redis } = await import('ioredis')
const { createCache } = await import('../../src/index.js')
const { redisStore } = await import('../../src/redis/index.js')

const cache = createCache({ store: redisStore(new Redis(process.argv[2]!)) })
const load = (): Promise<number> => call('load')
const long = cache.define('long', { load: (_key: string) => load(), freshFor: '5m', tags: () => ['tag'] })
const short = cache.define('short', { load: (_key: string) => load(), freshFor: '1s', jitter: 0 })

const methods = {
  now: async () => Date.now(),
  get: () => long.get('k'),
  set: (value: number) => long.set('k', value),
  invalidate: () => long.invalidate('k'),
  invalidateTag: () => cache.invalidateTag('tag'),
  invalidateAll: () => long.invalidateAll(),
  getShort: (key: string) => short.get(key),
}
export type SkewedHost = typeof methods

const call = exchangeCalls<{ load(): Promise<number>; ready(): Promise<void> }>(
  process as unknown as ChildProcess,
  methods,
)
process.on('disconnect', () => process.exit())
await call('ready')
