import { clearTimeout, setTimeout } from 'node:timers'
import type { Redis, RedisOptions } from 'ioredis'

const FIRST_RETRY_MS = 50
const LAST_RETRY_MS = 1000
/** A refusal lasts until someone changes the ACL. */
const REFUSED_RETRY_MS = 10_000
const CONNECT_WITHIN_MS = 2000

/** ioredis would reconnect and resubscribe without saying when that is in effect, or that it has failed. */
const ONE_ATTEMPT: Partial<RedisOptions> = {
  lazyConnect: true,
  retryStrategy: () => null,
  sentinelRetryStrategy: () => null,
  reconnectOnError: null,
  autoResubscribe: false,
  enableAutoPipelining: false,
  enableReadyCheck: false,
  enableOfflineQueue: true,
  disconnectTimeout: 0,
}

export interface SubscriberHost {
  /** A client of the server to listen to, if there is one for now. */
  source(): Redis | undefined
  onMessage(channel: string, message: string): void
  /** The subscription came into effect, or was lost, or an attempt at it failed. */
  onChange(rejection?: unknown): void
}

/** A connection of the session's own, for one server's notices. It is replaced whenever it fails, and never keeps the process alive. */
export class Subscriber {
  /** Set while the subscription is in effect. Each unbroken one has a connection of its own. */
  listening: Redis | undefined
  readonly #channels: readonly string[]
  readonly #host: SubscriberHost
  #connection: Redis | undefined
  #timer: NodeJS.Timeout | undefined
  #failures = 0

  constructor(channels: readonly string[], host: SubscriberHost) {
    this.#channels = channels
    this.#host = host
  }

  /** Whether the last connection was lost or could not be made. A server that refuses has been reached. */
  get unreachable(): boolean {
    return this.#failures > 0
  }

  /** Drops the connection, if there is one, and makes another. */
  restart(): void {
    const wasListening = this.listening !== undefined
    this.stop()
    if (wasListening) this.#host.onChange()
    const source = this.#host.source()
    if (source) this.#connect(source.duplicate(ONE_ATTEMPT))
    else this.#retryAfter(LAST_RETRY_MS)
  }

  stop(): void {
    const connection = this.#connection
    this.#connection = this.listening = undefined
    clearTimeout(this.#timer)
    connection?.disconnect()
  }

  #connect(connection: Redis): void {
    this.#connection = connection
    const fail = (rejection?: unknown): void => {
      if (this.#connection !== connection) return
      this.stop()
      const refused = (rejection as Error | undefined)?.name === 'ReplyError'
      if (refused) this.#failures = 0
      this.#retryAfter(
        refused ? REFUSED_RETRY_MS : Math.min(LAST_RETRY_MS, FIRST_RETRY_MS * 2 ** this.#failures++),
      )
      this.#host.onChange(rejection)
    }
    // After many failures an attempt gets longer, so that a slow handshake is not cut off for ever.
    this.#timer = setTimeout(fail, CONNECT_WITHIN_MS * (this.#failures > 8 ? 3 : 1)).unref()
    connection.on('error', () => {})
    connection.on('close', () => fail())
    connection.on('connect', () => connection.stream.unref())
    connection.on('message', (channel: string, message: string) => {
      if (this.#connection === connection) this.#host.onMessage(channel, message)
    })
    connection
      .connect()
      .then(() => connection.subscribe(...this.#channels))
      .then(() => {
        if (this.#connection !== connection) return
        clearTimeout(this.#timer)
        this.#failures = 0
        this.listening = connection
        this.#host.onChange()
      }, fail)
  }

  #retryAfter(delayMs: number): void {
    this.#timer = setTimeout(() => this.restart(), delayMs).unref()
  }
}
