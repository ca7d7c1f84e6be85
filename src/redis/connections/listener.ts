import { randomBytes } from 'node:crypto'
import { CacheError } from '../../machine/errors.js'
import type { HeartbeatKeys } from './heartbeat-keys.js'
import { externalChannel } from './notices.js'
import { ReconnectingClient } from './reconnecting-client.js'
import { inTime } from './silence.js'
import type { Primary, Topology } from './topology.js'

export interface ListenerHost {
  readonly topology: Topology
  readonly heartbeatKeys: HeartbeatKeys
  onMessage(channel: string, message: string): void
  /** The subscription came into effect or was lost. With a `reason`, an attempt at it has failed. */
  onChange(reason?: unknown): void
}

/**
 * The subscription to one primary, and its heartbeat. A server delivers its own messages to its own subscribers in
 * order, so when a heartbeat arrives on an unbroken connection, every earlier notice of that server has too.
 */
export class Listener {
  readonly subscriber: ReconnectingClient
  readonly primary: Primary
  readonly #host: ListenerHost
  readonly #echoChannel: string
  readonly #echoes = new Map<string, () => void>()
  #beats = 0

  constructor(primary: Primary, host: ListenerHost) {
    const { topology } = host
    this.primary = primary
    this.#host = host
    this.#echoChannel = `${topology.prefix}:echo:${randomBytes(6).toString('base64url')}`
    const channels = [topology.channel, externalChannel(topology.prefix), this.#echoChannel]
    const onMessage = (channel: string, message: string): void =>
      channel === this.#echoChannel ? this.#echoes.get(message)?.() : host.onMessage(channel, message)
    this.subscriber = new ReconnectingClient({
      create: (failures) => topology.clientOf(primary.address, failures),
      signIn: (client) => topology.credentials.signIn(client),
      prepare: (client) => client.on('message', onMessage).subscribe(...channels, ...primary.channels),
      isRefusal: (reason) => topology.classify(reason)._tag === 'StoreRefused',
      onChange: (reason) => {
        host.onChange(reason)
        // This notes from when on the session hears every write.
        if (this.subscriber.ready) void this.beat(false)
      },
    })
    this.subscriber.restart()
  }

  /** Whether every notice so far has arrived, and the server has lost nothing. */
  async beat(replacesSilent = true): Promise<boolean | CacheError> {
    const { topology, heartbeatKeys } = this.#host
    const node = topology.nodeAt(this.primary.address)
    const { ready } = this.subscriber
    const message = String(this.#beats++)
    // Under Sentinel the two connections may lead to different servers, which an echo shows. On a Cluster both are to one
    // address, and an echo would be relayed to every node, so a PING takes its place.
    const echo =
      ready && !topology.slots && new Promise<void>((resolve) => this.#echoes.set(message, resolve))
    const time = await node.requestOne((commands) =>
      heartbeatKeys.beat(commands, this.primary.key, echo ? [this.#echoChannel, message] : []),
    )
    const arrived =
      ready !== undefined &&
      !(time instanceof CacheError) &&
      (await inTime(echo || ready.ping(), node.patienceMs, () => ready.stream.bytesRead))
    this.#echoes.delete(message)
    if (time instanceof CacheError) return time

    const unbroken = ready !== undefined && this.subscriber.ready === ready
    if (unbroken && !arrived && replacesSilent) this.subscriber.restart()
    const confirms = arrived && unbroken && time !== 0
    if (confirms) heartbeatKeys.noteHeard(this.primary.key, ready, time as number)
    return confirms
  }

  stop(): void {
    for (const echo of this.#echoes.values()) echo()
    this.subscriber.stop()
  }
}
