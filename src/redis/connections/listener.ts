import { randomBytes } from 'node:crypto'
import { CacheError } from '../../machine/errors.js'
import { HEARTBEAT } from '../scripts/signals.js'
import { inTime } from './silence.js'
import { Subscriber } from './subscriber.js'
import type { Primary, Topology } from './topology.js'

export interface ListenerHost {
  onNotice(message: string): void
  /** The subscription came into effect, or was lost, or an attempt at it failed. */
  onChange(rejection?: unknown): void
  /** The server may have lost its records. */
  onFlush(): void
}

/**
 * The subscription to one primary, and its heartbeat. A server delivers its own messages to its own subscribers in
 * order, so when a heartbeat arrives on an unbroken connection, every earlier notice of that server has too.
 */
export class Listener {
  readonly subscriber: Subscriber
  readonly #topology: Topology
  readonly #primary: Primary
  readonly #host: ListenerHost
  readonly #name = randomBytes(6).toString('base64url')
  readonly #echoChannel: string
  readonly #echoes = new Map<string, () => void>()
  #epoch: string | undefined
  #beats = 0

  constructor(topology: Topology, primary: Primary, host: ListenerHost) {
    this.#topology = topology
    this.#primary = primary
    this.#host = host
    this.#echoChannel = `${topology.prefix}:echo:${this.#name}`
    this.subscriber = new Subscriber([topology.channel, this.#echoChannel, ...primary.channels], {
      source: () => (topology.client.status === 'end' ? undefined : primary.node.client),
      onMessage: (channel, message) =>
        channel === this.#echoChannel ? this.#echoes.get(message)?.() : host.onNotice(message),
      onChange: (rejection) => host.onChange(rejection),
    })
  }

  /** Whether every notice so far has arrived and no flush has happened. `first`: no record has been read before it. */
  async beat(first: boolean): Promise<boolean | CacheError> {
    const { node, key } = this.#primary
    const { cluster } = this.#topology
    const { listening } = this.subscriber
    if (!listening) return false
    const message = `${this.#name}.${Date.now()}.${this.#beats++}`
    // Under Sentinel the two connections may lead to different servers, which an echo shows. On a Cluster both are to one
    // address, and an echo would be relayed to every node, so a PING takes its place.
    const echo = cluster ? undefined : new Promise<void>((resolve) => this.#echoes.set(message, resolve))
    const epoch = await this.#topology.runOne(HEARTBEAT, key, () =>
      echo ? [message, this.#echoChannel] : [message],
    )
    const arrived =
      !(epoch instanceof CacheError) &&
      (await inTime(echo ?? listening.ping(), node.patienceMs, () => listening.stream.bytesRead))
    this.#echoes.delete(message)
    if (epoch instanceof CacheError) return epoch

    const unbroken = this.subscriber.listening === listening
    if (unbroken && !arrived) this.subscriber.restart()
    // Without an earlier reading, there is no telling what happened to the records that were read meanwhile.
    const flushed = this.#epoch === undefined ? !first : this.#epoch !== epoch
    this.#epoch = epoch as string
    if (flushed) this.#host.onFlush()
    return arrived && unbroken && !flushed
  }

  stop(): void {
    for (const echo of this.#echoes.values()) echo()
    this.subscriber.stop()
  }
}
