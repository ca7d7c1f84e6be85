// Tells other sessions of the writes whose notices they would miss around a change of server. After a restart, sessions
// reconnect one by one, so for a while each adds its writes to a log, which the later ones read.
import { ADD_TO_LOG, JOIN_LOG, READ_LOG } from '../scripts/restart-log.js'
import { LOGGING_SENDER } from './notices.js'
import type { Topology } from './topology.js'

/** As long as a process remembers a write, and so may have to repeat it. */
const ANNOUNCES_MS = 120_000

/** How long a writer that does not log counts as alive. */
const UNLOGGED_MS = 600_000

export class RestartLog {
  readonly #topology: Topology
  readonly #key: string
  #logsUntil = 0
  #announcesUntil = 0
  #unloggedAt = -Infinity

  constructor(topology: Topology) {
    this.#topology = topology
    this.#key = `${topology.prefix}::started`
  }

  /** A repeat changes nothing if the new server has no record, but others may hold a copy. So repeats are now announced. */
  noteNewServer(): void {
    this.#announcesUntil = performance.now() + ANNOUNCES_MS
  }

  /** No log is complete while other programs or older releases write too. A release of a lease has no sender. */
  hear(message: string): void {
    if (!message.startsWith(`["${LOGGING_SENDER}`) && !message.startsWith('[""'))
      this.#unloggedAt = performance.now()
  }

  async join(opens: boolean): Promise<void> {
    const leftMs = await this.#topology.runOne(JOIN_LOG, this.#key, () => (opens ? ['open'] : []))
    if (typeof leftMs === 'number' && leftMs > 0) this.#logsUntil = performance.now() + leftMs
  }

  /** What a write must wait for, if anything. It is logged first, so that a session finds it there or hears of it. */
  add(notice: () => string, isRepeat: boolean): Promise<unknown> | undefined {
    const until = isRepeat ? Math.max(this.#logsUntil, this.#announcesUntil) : this.#logsUntil
    if (until === 0 || performance.now() > until) return undefined
    const { channel } = this.#topology
    return this.#topology.runOne(ADD_TO_LOG, this.#key, () => (isRepeat ? [notice(), channel] : [notice()]))
  }

  /** The notices since the restart, unless some may be missing. `before` is a time of the old server. */
  async read(before: number): Promise<string[] | undefined> {
    if (performance.now() < this.#unloggedAt + UNLOGGED_MS) return undefined
    const log = await this.#topology.runOne(READ_LOG, this.#key, () => [String(before)])
    return typeof log === 'string' ? log.split('\n').slice(1) : undefined
  }
}
