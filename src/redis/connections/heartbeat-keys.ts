// Each heartbeat writes Redis's time to a key of the session's own. Replication keeps the order of writes, so a server
// that has that time also has every write from before it. A server that has an earlier time, or none, has lost some.
import type { Failover } from '../../store/port.js'
import { systemClock } from '../../time/clock.js'
import { LOG_MS } from '../scripts/restart-log.js'
import { HEARTBEAT, PROBE } from '../scripts/signals.js'
import type { Commands } from './commands.js'
import { NEVER, type Span } from './notices.js'
import type { ServerInfo } from './server-info.js'
import type { Topology } from './topology.js'

export interface HeartbeatHost {
  /** A heartbeat has found that the server lacks something. With a `failover`, that was no flush or eviction. */
  onLoss(failover: Failover | undefined): void
}

/** What a new connection has found. */
export interface Reconnection {
  readonly failover: Failover
  readonly isNewServer: boolean
  /** Whether that server began after the session had lost the old one. */
  readonly isRestart: boolean
  /** If it lacks a heartbeat that confirmed this session's copies, the time of that heartbeat. */
  readonly lostBeatAt: number | undefined
}

/** What the session knows from its last heartbeat on one primary. */
interface Contact {
  /** What the key held afterwards. */
  expected: string
  /** By the local clock. */
  at: number
  runId: string | undefined
  /** The times between which one subscriber is known to have heard every notice. */
  heard: { readonly subscriber: object; readonly from: number; until: number } | undefined
}

interface Finding {
  /** Whether the server has lost nothing since the last heartbeat. */
  readonly intact: boolean
  /** The time up to which the server is known to have every write, or 0. */
  readonly since: number
  /** Whether it holds an earlier heartbeat than the last. */
  readonly isBehind: boolean
  /** The time that the key holds now. */
  readonly time: number
}

export class HeartbeatKeys {
  readonly #topology: Topology
  readonly #host: HeartbeatHost
  readonly #contacts = new Map<string, Contact>()

  constructor(topology: Topology, host: HeartbeatHost) {
    this.#topology = topology
    this.#host = host
  }

  /** The store's times between which the session has heard the notices of every primary. */
  get heard(): Span {
    const spans = Array.from(this.#contacts.values(), ({ heard }) => heard ?? NEVER)
    if (spans.length === 0) return NEVER
    return {
      from: Math.max(...spans.map(({ from }) => from)),
      until: Math.min(...spans.map(({ until }) => until)),
    }
  }

  /** A heartbeat, which also publishes `echo` if it is given. It gives the store's time, or 0 if the server has lost something. */
  async beat(commands: Commands, key: string, echo: readonly string[]): Promise<number> {
    const run = (args: string[]) =>
      this.#topology.script(commands, HEARTBEAT, [key], () => [...args, ...echo])
    const { intact, since, isBehind, time } = await this.#write(commands, key, run)
    if (intact) return time
    // A proxy can change the primary and keep the connection. If the key is gone, that was a flush or an eviction.
    const heardFrom = this.#contacts.get(key)?.heard?.from
    const restored = isBehind && heardFrom ? { to: since, heardFrom } : undefined
    this.#host.onLoss(since > 0 ? { ...this.#failover(since, restored), late: true } : undefined)
    return 0
  }

  /** Every notice up to the heartbeat at `time` has reached this subscriber. */
  noteHeard(key: string, subscriber: object, time: number): void {
    const contact = this.#contacts.get(key)
    if (contact?.heard?.subscriber === subscriber) contact.heard.until = time
    else if (contact) contact.heard = { subscriber, from: time, until: time }
  }

  /** Forgets the other keys. They expire, which must not be taken for a loss. */
  keepOnly(keys: readonly string[]): void {
    for (const key of this.#contacts.keys()) if (!keys.includes(key)) this.#contacts.delete(key)
  }

  /** Finds out what kind of server a new connection leads to, and what it has lost. It rejects if that is no working primary. */
  async verify(commands: Commands, key: string, asking: Promise<ServerInfo>): Promise<Reconnection> {
    const topology = this.#topology
    const unlessRefused = (rejection: unknown): undefined => {
      if (topology.classify(rejection)._tag === 'StoreUnavailable') throw rejection
    }
    const name = topology.keyPrefix + key
    const known = this.#contacts.get(key)
    const old = known && { ...known }
    const [finding, info] = await Promise.all([
      this.#write(commands, key, (args) => commands.run(HEARTBEAT, [name], args)).catch(unlessRefused),
      asking,
      // Names that differ in their last letter are in different slots, and `classify` takes note of a refusal for that.
      topology.sharded || commands.run(PROBE, [`${name}a`, `${name}b`], []).catch(unlessRefused),
    ])
    const contact = this.#contacts.get(key)
    if (contact) contact.runId = info.runId
    return this.#compare(old, finding, info)
  }

  #compare(old: Contact | undefined, finding: Finding | undefined, info: ServerInfo): Reconnection {
    if (!old || !finding) {
      const isRestart = info.uptimeMs < LOG_MS
      return { failover: this.#failover(0, undefined), isNewServer: false, isRestart, lostBeatAt: undefined }
    }
    const { since, intact, isBehind } = finding
    const elapsedMs = Math.ceil(systemClock.now() - old.at)
    // A session that has heard nothing knows of no write up to now.
    const heardFrom = old.heard?.from ?? Math.abs(Number(old.expected)) + 1000 * elapsedMs
    const hasOtherId = info.runId && old.runId ? info.runId !== old.runId : !intact
    const isNewServer = hasOtherId || (isBehind && since > 0)
    const hasOldData = isNewServer && !info.startedEmpty
    const restored = hasOldData ? { to: since, heardFrom } : undefined
    const heardUntil = old.heard?.until ?? 0
    return {
      failover: this.#failover(since, restored),
      isNewServer,
      isRestart: isNewServer && (info.startedEmpty || info.uptimeMs < elapsedMs),
      // A flush must drop the copies, and it or an eviction may have taken the log of the writes since the restart.
      lostBeatAt: since < heardUntil && !info.hasDroppedKeys ? heardUntil : undefined,
    }
  }

  async #write(commands: Commands, key: string, run: (args: string[]) => Promise<unknown>): Promise<Finding> {
    const topology = this.#topology
    const expected = this.#contacts.get(key)?.expected
    const [found, kept] = (await run([expected ?? ''])) as [string, string]
    // A later time is from a heartbeat whose reply did not arrive.
    let intact =
      found === expected || (expected !== undefined && Number(found) > Math.max(0, Number(expected)))
    const isBehind = !intact

    if (!topology.slots && topology.plainReads) {
      const seen = await commands.send('mget', [topology.keyPrefix + key]).catch(() => undefined)
      const [text] = (seen ?? [kept]) as [string | null]
      const lags = text === null ? found === '' : Math.abs(Number(text)) < Math.abs(Number(kept))
      if (lags) intact = topology.plainReads = false
    }
    const { runId, heard } = this.#contacts.get(key) ?? {}
    this.#contacts.set(key, { expected: kept, at: systemClock.now(), runId, heard })
    const since = isBehind
      ? Math.max(0, Math.min(Number(found), Number(expected ?? 0)))
      : Math.abs(Number(expected))
    return { intact, since, isBehind, time: Math.abs(Number(kept)) }
  }

  #failover(since: number, restored: Failover['restored']): Failover {
    // Behind a single endpoint, the key speaks only for its own shard.
    const { sharded, slots } = this.#topology
    return { _tag: 'Failover', since: sharded && !slots ? 0 : since, restored }
  }
}
