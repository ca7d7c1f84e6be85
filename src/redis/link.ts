import { randomBytes } from 'node:crypto'
import type { Redis } from 'ioredis'
import { Subject } from 'rxjs'
import { CacheError } from '../machine/errors.js'
import type { Notice } from '../store/port.js'
import { fromRejection, unavailable } from './errors.js'
import { evictionAdvice } from './eviction.js'
import { readNotice } from './notices.js'
import { PULSE } from './scripts/signals.js'
import { FIRST_CONNECTION_MS, inTime, SILENCE_MS } from './silence.js'
import { Subscriber } from './subscriber.js'
import { type Client, Topology } from './topology.js'

/** How long the first requests wait for the subscription, once they could be sent. */
const SUBSCRIBE_GRACE_MS = 200

/** A session's connections: their opening, their health, the notices that come over them, and the heartbeat. */
export class Link {
  readonly notices = new Subject<Notice>()
  readonly topology: Topology
  readonly prefix: string
  readonly channel: string
  /** Marks this session's notices, which it does not need to hear. */
  readonly sender = randomBytes(6).toString('base64url')
  readonly #subscriber: Subscriber
  readonly #ownNotice = `["${this.sender}"`
  #opening: Promise<void> | undefined
  #phase: 'opening' | 'open' | 'closed' = 'opening'
  /** Ends the wait that the opening is in. */
  #proceed: (() => void) | undefined
  #subscribing = false
  #greeted = false
  #listening = true
  #healthy = true
  #epoch: string | undefined
  #beats = 0
  readonly #echoes = new Map<string, () => void>()

  constructor(client: Client, prefix: string) {
    this.prefix = prefix
    this.topology = new Topology(client, prefix, () => this.#onLaneChange())
    // Pub/sub ignores both the database and keyPrefix.
    const { condition, options } = client as Redis
    this.channel = `${prefix}:notices:${condition?.select ?? options.db ?? 0}:${this.topology.keyPrefix}`
    this.#subscriber = new Subscriber(this.topology, [this.channel, this.#echoChannel], {
      onMessage: (channel, message) => this.#onMessage(channel, message),
      onChange: (rejection) => this.#onSubscriberChange(rejection),
    })
    client.on('ready', this.#onReady)
    if (client.status !== 'wait') void this.opened()
  }

  /** What the first requests must wait for. Afterwards it is nothing. */
  opened(): Promise<void> | undefined {
    return this.#phase === 'opening' ? (this.#opening ??= this.#open()) : undefined
  }

  async pulse(): Promise<boolean | CacheError> {
    if (this.#phase === 'opening') await this.opened()
    const { listening } = this.#subscriber
    if (!listening) return false
    if (!this.topology.cluster) return this.#beat(listening)
    // Messages between nodes can be lost unnoticed, so this only finds connections that have gone quiet.
    for (const lane of this.topology.lanes) {
      if (!lane.error && lane.connection?.status === 'ready') void lane.await(lane.connection.ping())
    }
    await this.#expect(listening, listening.ping())
    return false
  }

  close(): void {
    this.#phase = 'closed'
    this.#proceed?.()
    for (const echo of this.#echoes.values()) echo()
    this.topology.client.off('ready', this.#onReady)
    this.#subscriber.stop()
    this.topology.close()
    this.notices.complete()
  }

  get #echoChannel(): string {
    return `${this.prefix}:echo:${this.sender}`
  }

  async #open(): Promise<void> {
    const { client, cluster } = this.topology
    const until = (patienceMs: number): Promise<boolean> =>
      inTime(new Promise<void>((proceed) => (this.#proceed = proceed)), patienceMs)

    if (client.status === 'wait') client.connect().catch(() => {})
    if (!cluster) this.#subscriber.restart()
    const connecting = client.status === 'connecting' || client.status === 'connect'
    const refused = (): void => this.#proceed?.()
    client.on('close', refused)
    const timely = !connecting || (await until(FIRST_CONNECTION_MS))
    client.off('close', refused)
    if (this.#phase === 'closed') return

    if (cluster) this.#subscriber.restart()
    this.#subscribing = true
    if (client.status === 'ready' && this.#listening && !this.#subscriber.listening)
      await until(SUBSCRIBE_GRACE_MS)
    if (this.#phase !== 'opening') return
    this.#phase = 'open'
    this.#proceed = undefined
    this.#listening = this.#subscriber.listening !== undefined
    if (!this.#listening) this.#gap()
    if (!timely)
      this.topology.laneOf('').open(unavailable(`it did not connect within ${FIRST_CONNECTION_MS} ms.`))
    if (client.status === 'ready') this.#greet()
  }

  /** The first heartbeat goes ahead of the first request, so that no flush comes between them unseen. */
  #greet(): void {
    this.#greeted = true
    void this.pulse()
    this.topology.client.info('memory').then(
      (info) => {
        const message = evictionAdvice(info)
        if (message) this.notices.next({ _tag: 'Warning', message })
      },
      // A service that forbids INFO also chooses the policy.
      () => {},
    )
  }

  readonly #onReady = (): void => {
    if (this.#phase === 'opening') return this.#proceed?.()
    // The client may now be talking to a restarted server, or to a replica that missed the last writes.
    this.#gap()
    if (!this.#subscriber.listening) this.#subscriber.restart()
    if (!this.#greeted) this.#greet()
  }

  #onSubscriberChange(rejection: unknown): void {
    const error = rejection === undefined ? undefined : fromRejection(rejection, this.prefix)
    if (error?._tag === 'StoreRefused') this.notices.next({ _tag: 'Warning', message: error.message })
    const listening = this.#subscriber.listening !== undefined
    const changed = listening !== this.#listening
    this.#listening = listening
    if (this.#phase === 'open' && changed) this.#gap()
    else if (this.#subscribing) this.#proceed?.()
  }

  #onLaneChange(): void {
    const error = this.topology.lanes.find((lane) => lane.error)?.error
    this.#gap()
    if (this.#healthy === (error === undefined)) return
    this.#healthy = error === undefined
    this.notices.next({ _tag: 'Health', error })
    if (this.#healthy && !this.#subscriber.listening) this.#subscriber.restart()
  }

  #gap(): void {
    this.notices.next({ _tag: 'Gap', listening: this.#listening })
  }

  #onMessage(channel: string, message: string): void {
    if (channel !== this.channel) return this.#echoes.get(message)?.()
    if (message.startsWith(this.#ownNotice)) return
    const notice = readNotice(message)
    // It may be a later release's way of saying that something has changed.
    if (notice) this.notices.next(notice)
    else this.#gap()
  }

  async #beat(listening: Redis): Promise<boolean | CacheError> {
    const key = `${this.prefix}::pulse`
    const lane = this.topology.laneOf(key)
    if (lane.error) return lane.error
    const message = `${this.sender}.${Date.now()}.${this.#beats++}`
    const echo = new Promise<void>((resolve) => this.#echoes.set(message, resolve))
    const epoch = await lane.await(this.topology.script(lane, PULSE, [key], [this.#echoChannel, message]))
    const echoed = !(epoch instanceof CacheError) && (await this.#expect(listening, echo))
    this.#echoes.delete(message)
    if (epoch instanceof CacheError) return epoch

    // Without an earlier reading, there is no telling what happened to the records that were read meanwhile.
    const flushed = this.#epoch === undefined ? this.#beats > 1 : this.#epoch !== epoch
    this.#epoch = epoch as string
    if (flushed) this.#gap()
    return echoed && !flushed
  }

  /** Whether the subscriber, still unbroken, got what was due. One that has gone quiet is replaced. */
  async #expect(listening: Redis, due: Promise<unknown>): Promise<boolean> {
    const patienceMs = Math.max(SILENCE_MS, ...this.topology.lanes.map((lane) => lane.patienceMs))
    const arrived = await inTime(due, patienceMs, () => listening.stream.bytesRead)
    if (this.#subscriber.listening !== listening) return false
    if (!arrived) this.#subscriber.restart()
    return arrived
  }
}
