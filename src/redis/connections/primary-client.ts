import { clearTimeout, setTimeout } from 'node:timers'
import type { Redis } from 'ioredis'
import type { CacheError } from '../../machine/errors.js'
import { messageOf, unavailable } from '../errors.js'
import { Commands } from './commands.js'
import { ReconnectingClient } from './reconnecting-client.js'
import { FIRST_CONNECTION_MS, watchSilence } from './silence.js'

/** A request earns time by its size, since nothing shows how far the kernel has got with sending it. This is 16 Mbit/s. */
const BYTES_PER_MS = 2000
const SLOWEST_ROUND_TRIP_MS = 1000
/** This long after the breaker has opened, a silent socket is replaced, and its requests are forgotten. */
const GIVE_UP_MS = 2750
/** A request that has been on this many connections may be what breaks them. */
const MOST_SENDS = 3

export interface PrimaryHost {
  /** How long a request may go without any reply, besides two round trips. */
  readonly timeoutMs: number
  create(failures: number): Redis
  signIn(client: Redis): Promise<void>
  /** Checks the server behind a new connection, before any request uses it. */
  verify(commands: Commands): Promise<void>
  /** A command has failed with `error`. This rejects if the server no longer works as a primary at all. */
  check(commands: Commands, error: CacheError): Promise<unknown>
  classify(rejection: unknown): CacheError
  /** The breaker has opened or closed, or the node has a new connection. */
  onChange(): void
  /** The node seems to be gone, so another may have taken its place. */
  onFailure(): void
}

export interface RequestOptions {
  /** The size of the largest command. */
  readonly bytes?: number
  /** Sends it even when the breaker is open, because it gives back a lease. */
  readonly always?: boolean | undefined
  /** Gets each reply that comes after the caller was given an error in its place. */
  readonly onLate?: (reply: unknown, index: number) => void
}

/** Holds the place of a reply that has not come. */
const DUE = Symbol('due')

/** Commands that are sent together. */
interface Request {
  readonly send: (commands: Commands, index: number) => Promise<unknown>
  readonly options: RequestOptions
  readonly results: unknown[]
  due: number
  sends: number
  /** It is unset once the caller has its results. */
  settle: ((results: unknown[]) => void) | undefined
}

/** It is emptied at the last reply, because the tables that a busy Set has left behind would keep whole batches alive. */
interface Pending {
  request: Request | undefined
}

function fail(request: Request, error: CacheError): void {
  request.settle?.(request.results.map((result) => (result === DUE ? error : result)))
  request.settle = undefined
}

/**
 * The way to one Redis primary. Requests that lose their connection are sent again on the next one. A circuit breaker
 * opens when no reply at all is arriving, or no connection can be made.
 */
export class PrimaryClient {
  /** Set while the breaker is open. */
  error: CacheError | undefined
  /** Set while there is a connection. */
  commands: Commands | undefined
  readonly #host: PrimaryHost
  readonly #client: ReconnectingClient
  readonly #pending = new Set<Pending>()
  /** The checks that are under way. */
  readonly #checks = new WeakMap<Commands, Promise<boolean>>()
  #replies = 0
  #roundTripMs = Infinity
  #stopWatching: (() => void) | undefined
  #giveUpTimer: NodeJS.Timeout | undefined
  #state: 'open' | 'retired' | 'closed' = 'open'

  constructor(host: PrimaryHost) {
    let verified: Commands | undefined
    this.#host = host
    this.#client = new ReconnectingClient({
      signIn: (client) => host.signIn(client),
      create: (failures) => host.create(failures),
      prepare: (client) => host.verify((verified = new Commands(client))),
      isRefusal: () => false,
      onChange: (reason) => {
        this.commands = this.#client.ready && verified
        if (this.commands) this.#resume()
        else if (reason !== undefined) this.open(unavailable(messageOf(reason)))
      },
    })
    this.#client.restart()
  }

  get patienceMs(): number {
    const { timeoutMs } = this.#host
    if (this.#roundTripMs < Infinity) return timeoutMs + 2 * this.#roundTripMs
    return Math.max(timeoutMs, FIRST_CONNECTION_MS)
  }

  /** Sends `count` commands in one write to the socket. It gives the reply to each, or a `CacheError`. */
  request(count: number, send: Request['send'], options: RequestOptions = {}): Promise<unknown[]> {
    return new Promise((settle) => {
      const results = Array<unknown>(count).fill(DUE)
      const request: Request = { send, options, results, due: count, sends: 0, settle }
      if (this.error) fail(request, this.error)
      if (this.error && !(options.always && this.#giveUpTimer)) return
      const pending = { request }
      this.#pending.add(pending)
      this.#watch()
      this.#transmit(pending)
    })
  }

  async requestOne(send: (commands: Commands) => Promise<unknown>): Promise<unknown> {
    return (await this.request(1, send))[0]
  }

  /** Settles when the node has answered, or its breaker has opened. */
  ping(): Promise<unknown> {
    return this.requestOne((commands) => commands.send('ping', []))
  }

  reconnect(): void {
    this.#client.restart()
  }

  /** Opens the breaker. */
  open(error: CacheError): void {
    const wasOpen = this.error !== undefined
    this.error = error
    this.#unwatch()
    if (this.#state === 'retired') return this.close()
    this.#host.onFailure()
    if (wasOpen) return
    this.#giveUpTimer = setTimeout(() => this.#giveUp(), GIVE_UP_MS).unref()
    this.#host.onChange()
    for (const { request } of this.#pending) fail(request as Request, error)
    this.#probe()
  }

  /** Closes it once its requests are answered, since the node has no slots any more. */
  retire(): void {
    this.#state = 'retired'
    if (this.error || this.#pending.size === 0) this.close()
  }

  close(): void {
    this.#state = 'closed'
    this.#client.stop()
    this.commands = undefined
    this.#unwatch()
    this.error ??= unavailable('the connection is closed.')
    this.#giveUp()
  }

  #transmit(pending: Pending): void {
    const { commands } = this
    const request = pending.request as Request
    if (!commands) return
    if (++request.sends > MOST_SENDS) {
      this.#pending.delete(pending)
      return fail(request, unavailable(`one request has broken ${MOST_SENDS} connections in a row.`))
    }
    const sentAt = performance.now()
    const arrive = (result: unknown, index: number): void => {
      // What an earlier connection still delivers may be from a server that has been replaced.
      if (this.commands !== commands) return
      this.#replies++
      if (index === 0)
        this.#roundTripMs = Math.min(this.#roundTripMs, performance.now() - sentAt, SLOWEST_ROUND_TRIP_MS)
      request.results[index] = result
      if (--request.due > 0) return
      this.#pending.delete(pending)
      pending.request = undefined
      request.settle?.(request.results)
    }
    const sendIfDue = (result: unknown, index: number): void => {
      if (result !== DUE) return
      request.send(commands, index).then(
        (reply) => {
          if (!request.settle && this.commands === commands) request.options.onLate?.(reply, index)
          arrive(reply, index)
        },
        async (rejection: unknown) => {
          const error = this.#host.classify(rejection)
          if (error._tag !== 'StoreUnavailable' || (await this.#stillWorks(commands, error)))
            arrive(error, index)
          else this.#client.fail(commands.client, rejection)
        },
      )
    }
    commands.together(() => request.results.forEach(sendIfDue))
  }

  /** One key can be unavailable while the server works, when its shard is down or it is moving. A new connection would not help. */
  #stillWorks(commands: Commands, error: CacheError): Promise<boolean> {
    const check =
      this.#checks.get(commands) ??
      this.#host
        .check(commands, error)
        .then(
          () => true,
          (rejection: unknown) => this.#host.classify(rejection)._tag === 'StoreRefused',
        )
        .finally(() => this.#checks.delete(commands))
    this.#checks.set(commands, check)
    return check
  }

  #watch(): void {
    if (this.error) return
    this.#stopWatching ??= watchSilence(
      // The first part of a long reply is a sign of life too.
      () => this.#replies + (this.commands?.client.stream.bytesRead ?? 0),
      () => this.#allowance(),
      () => this.open(unavailable(`it has not replied for ${Math.round(this.patienceMs)} ms.`)),
    )
  }

  /** How much silence the oldest request allows. It is asked on every tick. */
  #allowance(): number {
    const [oldest] = this.#pending
    if (oldest) return this.patienceMs + (oldest.request?.options.bytes ?? 0) / BYTES_PER_MS
    if (this.#state === 'retired') this.close()
    this.#unwatch()
    return Infinity
  }

  #unwatch(): void {
    this.#stopWatching?.()
    this.#stopWatching = undefined
  }

  /** The link may have become slower, so the probe's time is the new round trip. If it was a stall, the next reply corrects that. */
  #probe(): void {
    const { commands } = this
    const sentAt = performance.now()
    const answered = (): void => {
      if (this.commands !== commands || !this.error) return
      this.#roundTripMs = Math.min(performance.now() - sentAt, SLOWEST_ROUND_TRIP_MS)
      this.#recover()
      void this.ping()
    }
    commands?.send('ping', []).then(answered, (rejection: unknown) => {
      if (this.#host.classify(rejection)._tag === 'StoreRefused') answered()
    })
  }

  #resume(): void {
    for (const pending of this.#pending) this.#transmit(pending)
    this.#recover()
    if (this.#roundTripMs === Infinity) void this.ping()
  }

  #recover(): void {
    clearTimeout(this.#giveUpTimer)
    this.error = this.#giveUpTimer = undefined
    this.#watch()
    this.#host.onChange()
  }

  #giveUp(): void {
    clearTimeout(this.#giveUpTimer)
    this.#giveUpTimer = undefined
    for (const { request } of this.#pending) fail(request as Request, this.error as CacheError)
    this.#pending.clear()
    if (this.commands) this.#client.restart()
  }
}
