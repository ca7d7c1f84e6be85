// The database of a scenario, and the resources that each of its processes defines.
import { AsyncLocalStorage } from 'node:async_hooks'
import type { Cache, Clock } from '../../src/index.js'
import type { Scenario } from './scenario.js'

/** Every value is the rows that it was built from. Each update has a new version, and later commits have greater ones. */
export type Value = readonly (readonly [row: number, version: number])[]

interface Uncommitted {
  readonly row: number
  readonly version: number
}

export class Database {
  readonly #commits: { readonly row: number; readonly version: number; readonly at: number }[] = []
  readonly #open = new AsyncLocalStorage<Uncommitted>()
  readonly #clock: Clock
  readonly #lagMs: number
  #uncommitted = 0

  constructor(clock: Clock, lagMs: number) {
    this.#clock = clock
    this.#lagMs = lagMs
  }

  commit(row: number): number {
    return this.#commits.push({ row, version: this.#commits.length + 1, at: this.#clock.now() })
  }

  /** Inside `work`, the row has a version of its own, which is negative. */
  begin<A>(row: number, work: (version: number) => Promise<A>): Promise<A> {
    const version = --this.#uncommitted
    return this.#open.run({ row, version }, () => work(version))
  }

  /** A transaction reads the primary, and everything else the replica. */
  select(row: number): Value {
    const open = this.#open.getStore()
    if (open?.row === row) return [[row, open.version]]
    const upTo = this.#clock.now() - (open ? 0 : this.#lagMs)
    return [[row, this.#commits.findLast((commit) => commit.row === row && commit.at <= upTo)?.version ?? 0]]
  }

  close(): void {
    this.#open.disable()
  }
}

export type Resources = ReturnType<typeof defineResources>

export function defineResources(
  cache: Cache,
  database: Database,
  pause: () => Promise<void>,
  scenario: Scenario,
) {
  const common = { staleFor: scenario.staleMs, offlineFor: scenario.offlineMs, loadTimeout: '10m' }
  const row = cache.define('row', {
    async load(key: number) {
      const value = database.select(key)
      await pause()
      return value
    },
    tags: (_, key) => [`row ${key}`],
    freshFor: scenario.rowFreshMs,
    originLag: scenario.lagMs,
    ...common,
  })
  const list = cache.define('list', {
    async load(key: number): Promise<Value> {
      const first = await row.getMany([key, key + 1])
      await pause()
      return [...first.flat(), ...(await row.get(key))]
    },
    freshFor: '1h',
    ...common,
  })
  const page = cache.define('page', {
    async load(_id: number): Promise<Value> {
      const lists = await Promise.all([list.get(0), pause().then(() => list.get(1))])
      await pause()
      return lists.flat()
    },
    freshFor: '1h',
    ...common,
  })
  const circle: { get(key: readonly number[]): Promise<Value> } = cache.define('circle', {
    load: ([id = 0, length = 1, at = 0]: readonly number[]) =>
      pause().then(() => circle.get([id, length, (at + 1) % length])),
    freshFor: '1h',
    ...common,
  })
  return { row, list, page, circle }
}
