import { setTimeout as sleep } from 'node:timers/promises'
import { nowMs } from './time.js'

export const POOL_SIZE = 25

/** What the origin answers. `serial` tells which load a cached row came from. */
export interface Row {
  readonly key: string
  readonly serial: number
}

/** One call of the origin, from its arrival to its answer. The wait for a connection is part of it. */
export interface Load extends Row {
  readonly host: number
  readonly startMs: number
  endMs: number
}

/** Connections, and the loads that wait for one. */
class Pool {
  #idle: number
  readonly #queue = new Set<() => void>()

  constructor(size: number) {
    this.#idle = size
  }

  /** False if no connection became free in time. */
  async take(withinMs: number | undefined): Promise<boolean> {
    if (this.#idle > 0) return this.#idle-- > 0
    return new Promise((resolve) => {
      const giveUp = (): void => resolve(!this.#queue.delete(grant))
      const timer = withinMs === undefined ? undefined : setTimeout(giveUp, withinMs)
      const grant = (): void => {
        clearTimeout(timer)
        resolve(true)
      }
      this.#queue.add(grant)
    })
  }

  giveBack(): void {
    const [next] = this.#queue
    if (next && this.#queue.delete(next)) next()
    else this.#idle++
  }
}

/** A pool for each host, whose loads fail when they have waited `waitMs` for a connection. */
export interface HostPools {
  readonly size: number
  readonly waitMs: number
}

/** A pretend database behind bounded pools of connections, which records every call. */
export class Origin {
  readonly loads: Load[] = []
  /** How long a load holds a connection. */
  loadMs = 0
  onLoad: ((load: Load) => void) | undefined
  readonly #hostPools: HostPools | undefined
  readonly #pools: Pool[] = []

  /** Without `hostPools`, all hosts share one pool and wait for it as long as they must. */
  constructor(hostPools?: HostPools) {
    this.#hostPools = hostPools
  }

  async load(key: string, host: number): Promise<Row> {
    const load = { key, host, serial: this.loads.length, startMs: nowMs(), endMs: Infinity }
    const pool = (this.#pools[this.#hostPools ? host : 0] ??= new Pool(this.#hostPools?.size ?? POOL_SIZE))
    this.loads.push(load)
    this.onLoad?.(load)
    const connected = await pool.take(this.#hostPools?.waitMs)
    if (connected) await sleep(this.loadMs).then(() => pool.giveBack())
    load.endMs = nowMs()
    if (!connected) throw new Error('No connection became free in time.')
    return { key, serial: load.serial }
  }
}
