import { AsyncResource } from 'node:async_hooks'
import { clearTimeout, setTimeout } from 'node:timers'
import type { Redis, RedisOptions } from 'ioredis'
import { FIRST_CONNECTION_MS } from './silence.js'

const RETRY_STEP_MS = 25
const LONGEST_RETRY_MS = 1000
/** A refusal lasts until someone changes the ACL. */
const REFUSED_RETRY_MS = 10_000
/** A connection that is lost sooner than this does not end a run of failures. */
const STABLE_MS = 1000

/**
 * What Freshet's connections do not inherit. ioredis would reconnect and send commands again without saying so, before
 * anyone has checked which server it has reached.
 */
export const OWN_OPTIONS = {
  lazyConnect: true,
  retryStrategy: () => null,
  sentinelRetryStrategy: () => null,
  reconnectOnError: null,
  failoverDetector: false,
  maintNotifications: 'disabled',
  role: 'master',
  readOnly: false,
  keyPrefix: '',
  stringNumbers: false,
  enableAutoPipelining: false,
  enableReadyCheck: false,
  enableOfflineQueue: true,
  commandTimeout: undefined,
  socketTimeout: undefined,
  disconnectTimeout: 0,
} as const satisfies Partial<Record<keyof RedisOptions, unknown>>

/** Sockets are made in this async context, so that they belong to no request and join no request's trace. */
const detached = new AsyncResource('FreshetConnection')

export interface ClientHost {
  /** Makes a client with `OWN_OPTIONS`. It throws if there is no server to connect to. */
  create(failures: number): Redis
  /** Gives it credentials, before it connects. */
  signIn?(client: Redis): Promise<void>
  /** What a connection must do before it counts as ready. */
  prepare(client: Redis): Promise<unknown>
  /** Whether the server has refused, so that another attempt is of no use for a while. */
  isRefusal(reason: unknown): boolean
  /** The connection became ready or was lost. With a `reason`, an attempt to make one has failed. */
  onChange(reason?: unknown): void
}

/** A connection that is replaced whenever it fails. It never keeps the process alive. */
export class ReconnectingClient {
  /** Each unbroken connection is a client of its own. */
  ready: Redis | undefined
  readonly #host: ClientHost
  #client: Redis | undefined
  #timer: NodeJS.Timeout | undefined
  #failures = 0
  #timeouts = 0
  #readyAt = 0

  constructor(host: ClientHost) {
    this.#host = host
  }

  /** Whether the last connection was lost or could not be made. A server that refuses has been reached. */
  get unreachable(): boolean {
    return this.#failures > 0 && !this.ready
  }

  /** Drops the connection, if there is one, and makes another. */
  restart(): void {
    const wasReady = this.ready !== undefined
    this.stop()
    detached.runInAsyncScope(() => this.#connect())
    if (wasReady) this.#host.onChange()
  }

  /** Gives up `client`, unless it has been replaced already. The first retry comes at once. */
  fail(client: Redis | undefined, reason: unknown): void {
    if (this.#client !== client) return
    const wasReady = this.ready !== undefined
    const refused = this.#host.isRefusal(reason)
    this.stop()
    const delayMs = refused ? REFUSED_RETRY_MS : Math.min(LONGEST_RETRY_MS, RETRY_STEP_MS * this.#failures)
    this.#failures = refused ? 0 : this.#failures + 1
    this.#timer = setTimeout(() => this.restart(), delayMs).unref()
    this.#host.onChange(wasReady ? undefined : reason)
  }

  stop(): void {
    const client = this.#client
    if (this.ready && performance.now() >= this.#readyAt + STABLE_MS) this.#failures = 0
    this.#client = this.ready = undefined
    clearTimeout(this.#timer)
    client?.disconnect()
  }

  #connect(): void {
    let client: Redis
    try {
      client = this.#client = this.#host.create(this.#failures)
    } catch (reason) {
      this.#timer = setTimeout(() => this.fail(undefined, reason)).unref()
      return
    }
    const fail = (reason: unknown): void => this.fail(client, reason)
    // Every third attempt gets longer, so that a slow handshake is not cut off for ever.
    const limitMs = FIRST_CONNECTION_MS * (this.#timeouts % 3 === 2 ? 3 : 1)
    this.#timer = setTimeout(() => {
      this.#timeouts++
      fail(new Error(`it did not connect within ${limitMs} ms.`))
    }, limitMs).unref()
    client.on('error', fail)
    client.on('close', () => fail(new Error('it closed the connection.')))
    client.on('connect', () => client.stream.unref())
    this.#open(client).then(() => {
      if (this.#client !== client) return
      clearTimeout(this.#timer)
      this.#timeouts = 0
      this.#readyAt = performance.now()
      this.ready = client
      this.#host.onChange()
    }, fail)
  }

  async #open(client: Redis): Promise<void> {
    await this.#host.signIn?.(client)
    if (this.#client !== client) return
    await client.connect()
    await this.#host.prepare(client)
  }
}
