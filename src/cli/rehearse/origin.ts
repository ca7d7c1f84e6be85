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

/** A pretend database with a bounded pool of connections, which records every call. */
export class Origin {
  readonly loads: Load[] = []
  /** How long a load holds a connection. */
  loadMs = 0
  onLoad: ((load: Load) => void) | undefined
  #idle = POOL_SIZE
  readonly #queue: (() => void)[] = []

  async load(key: string, host: number): Promise<Row> {
    const load = { key, host, serial: this.loads.length, startMs: nowMs(), endMs: Infinity }
    this.loads.push(load)
    this.onLoad?.(load)
    if (this.#idle > 0) this.#idle--
    else await new Promise<void>((resolve) => this.#queue.push(resolve))
    await sleep(this.loadMs)
    const next = this.#queue.shift()
    if (next) next()
    else this.#idle++
    load.endMs = nowMs()
    return { key, serial: load.serial }
  }
}
