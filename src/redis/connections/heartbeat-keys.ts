// Each heartbeat writes Redis's time to a key of the session's own. Replication keeps the order of writes, so a server
// that has that time also has every write from before it. A server that has an earlier time, or none, has lost some.
import type { Notice } from '../../store/port.js'
import { HEARTBEAT, PROBE } from '../scripts/signals.js'
import type { Commands } from './commands.js'
import type { Topology } from './topology.js'

export interface HeartbeatHost {
  tell(notice: Notice): void
  /** Copies may be out of date although no notice has said so. */
  gap(): void
}

interface Finding {
  /** Whether the server has lost nothing since the last heartbeat. */
  readonly intact: boolean
  /** The time up to which the server is known to have every write, or 0. */
  readonly since: number
}

export class HeartbeatKeys {
  readonly #topology: Topology
  readonly #host: HeartbeatHost
  /** What each key held after its last heartbeat. */
  readonly #expected = new Map<string, string>()

  constructor(topology: Topology, host: HeartbeatHost) {
    this.#topology = topology
    this.#host = host
  }

  /** A heartbeat, which also publishes `echo` if it is given. It says whether the server has lost nothing. */
  async beat(commands: Commands, key: string, echo: readonly string[]): Promise<boolean> {
    const run = (args: string[]) =>
      this.#topology.script(commands, HEARTBEAT, [key], () => [...args, ...echo])
    const { intact, since } = await this.#write(commands, key, run)
    // A proxy can change the primary and keep the connection. If the key is gone, that was a flush or an eviction.
    if (!intact && since > 0) this.#failover(since, true)
    if (!intact) this.#host.gap()
    return intact
  }

  /** Finds out what kind of server a new connection leads to, and what it has lost. It rejects if that is no working primary. */
  async verify(commands: Commands, key: string, first: boolean): Promise<void> {
    const topology = this.#topology
    const unlessRefused = (rejection: unknown): undefined => {
      if (topology.classify(rejection)._tag === 'StoreUnavailable') throw rejection
    }
    const name = topology.keyPrefix + key
    const [finding] = await Promise.all([
      this.#write(commands, key, (args) => commands.run(HEARTBEAT, [name], args)).catch(unlessRefused),
      // Names that differ in their last letter are in different slots, and `classify` takes note of a refusal for that.
      topology.sharded || commands.run(PROBE, [`${name}a`, `${name}b`], []).catch(unlessRefused),
    ])
    if (!first) this.#failover(finding?.since ?? 0, false)
  }

  async #write(commands: Commands, key: string, run: (args: string[]) => Promise<unknown>): Promise<Finding> {
    const topology = this.#topology
    const expected = this.#expected.get(key)
    const [found, kept] = (await run([expected ?? ''])) as [string, string]
    // A later time is from a heartbeat whose reply did not arrive.
    let intact =
      found === expected || (expected !== undefined && Number(found) > Math.max(0, Number(expected)))

    if (!topology.slots && topology.plainReads) {
      const seen = await commands.send('mget', [topology.keyPrefix + key]).catch(() => undefined)
      const [text] = (seen ?? [kept]) as [string | null]
      const lags = text === null ? found === '' : Math.abs(Number(text)) < Math.abs(Number(kept))
      if (lags) intact = topology.plainReads = false
    }
    this.#expected.set(key, kept)
    return { intact, since: Math.max(0, Math.min(Number(found), Number(expected ?? 0))) }
  }

  #failover(since: number, late: boolean): void {
    // Behind a single endpoint, the key speaks only for its own shard.
    const { sharded, slots } = this.#topology
    this.#host.tell({ _tag: 'Failover', since: sharded && !slots ? 0 : since, late })
  }
}
