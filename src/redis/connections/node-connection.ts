import { clearTimeout, setTimeout } from 'node:timers'
import type { Redis } from 'ioredis'
import type { CacheError } from '../../machine/errors.js'
import { unavailable } from '../errors.js'
import { FIRST_CONNECTION_MS, SILENCE_MS, TICK_MS, watchSilence } from './silence.js'

/** A request earns time by its size, since nothing shows how far the kernel has got with sending it. */
const BYTES_PER_MS = 10_000
const SLOWEST_ROUND_TRIP_MS = 500
const PROBE_EVERY_MS = 100
/** A probe that has had no answer for this long is joined by another, in case the client has dropped it. */
const PROBE_AGAIN_MS = 1000

export interface NodeHost {
  /** The connection that the node's commands use now. */
  client(): Redis | undefined
  /** A harmless command to the node, or nothing if there is no point in trying yet. */
  probe(): Promise<unknown> | undefined
  classify(rejection: unknown): CacheError
  /** The breaker opened or closed. */
  onChange(): void
}

/** Holds the place of a reply that has not come. */
const DUE = Symbol('due')

/** Commands that were sent together, and are not all answered. */
interface Pending {
  readonly bytes: number
  /** How long it has been seen waiting while nothing was on the wire. */
  heldBackMs: number
  /** Dropped with the last reply. The tables that a busy Set has left behind would keep whole batches alive through it. */
  fail: ((error: CacheError) => void) | undefined
}

/** The way to one Redis primary, behind a circuit breaker that opens when no reply at all is arriving. */
export class NodeConnection {
  /** Set while the breaker is open. */
  error: CacheError | undefined
  readonly #host: NodeHost
  readonly #pending = new Set<Pending>()
  #replies = 0
  #fastestMs = Infinity
  #stopWatching: (() => void) | undefined
  #probeTimer: NodeJS.Timeout | undefined
  #closed = false

  constructor(host: NodeHost) {
    this.#host = host
  }

  get client(): Redis | undefined {
    return this.#host.client()
  }

  /** A distant Redis gets two of its round trips on top. */
  get patienceMs(): number {
    if (this.#fastestMs < Infinity) return SILENCE_MS + 2 * this.#fastestMs
    // A Cluster connects to a node when it first has a command for it.
    const status = this.#replies === 0 ? this.client?.status : undefined
    return status === 'connecting' || status === 'connect' ? FIRST_CONNECTION_MS : SILENCE_MS
  }

  /** Sends a command for each item, in one write to the socket. */
  sendAll<I, A>(items: readonly I[], send: (item: I) => Promise<A>): Promise<A>[] {
    const stream = items.length > 1 ? this.client?.stream : undefined
    stream?.cork()
    try {
      return items.map(send)
    } finally {
      stream?.uncork()
    }
  }

  /** The reply to a command that has just been sent, or why there is none. */
  await<A>(reply: Promise<A>): Promise<A | CacheError> {
    return this.awaitAll([reply]).then((results) => results[0] as A | CacheError)
  }

  /** The same for several, of which the largest has `bytes`. `onLate` gets each reply that comes after that. */
  awaitAll<A>(
    replies: readonly Promise<A>[],
    bytes = 0,
    onLate?: (reply: A, index: number) => void,
  ): Promise<(A | CacheError)[]> {
    const sentAt = performance.now()
    return new Promise((settle) => {
      const results: (A | CacheError | typeof DUE)[] = replies.map(() => DUE)
      let due = replies.length
      const fail = (error: CacheError): void => {
        due = 0
        settle(results.map((result) => (result === DUE ? error : result)))
      }
      const pending: Pending = { bytes, heldBackMs: 0, fail }
      const arrive = (result: A | CacheError, index: number): void => {
        results[index] = result
        if (--due > 0) return
        this.#pending.delete(pending)
        pending.fail = undefined
        settle(results as (A | CacheError)[])
      }
      if (this.error) fail(this.error)
      else this.#expect(pending)

      replies.forEach((reply, index) => {
        reply.then(
          (value) => {
            this.#replies++
            if (index === 0)
              this.#fastestMs = Math.min(this.#fastestMs, performance.now() - sentAt, SLOWEST_ROUND_TRIP_MS)
            if (due > 0) arrive(value, index)
            else onLate?.(value, index)
          },
          (rejection: unknown) => {
            if (due === 0) return
            const error = this.#host.classify(rejection)
            if (error._tag === 'StoreUnavailable') this.open(error)
            else arrive(error, index)
          },
        )
      })
    })
  }

  open(error: CacheError): void {
    if (this.error) return
    this.error = error
    this.#unwatch()
    if (!this.#closed) {
      this.#probeAfter(PROBE_EVERY_MS)
      this.#host.onChange()
    }
    for (const { fail } of this.#pending) fail?.(error)
    this.#pending.clear()
  }

  close(): void {
    this.#closed = true
    clearTimeout(this.#probeTimer)
    this.open(unavailable('the cache is closed.'))
  }

  #expect(pending: Pending): void {
    this.#pending.add(pending)
    this.#stopWatching ??= watchSilence(
      // Replies to the user's own commands, and the first part of a long reply, are signs of life too.
      () => this.#replies + (this.client?.status === 'ready' ? this.client.stream.bytesRead : 0),
      () => this.#allowance(),
      () => this.open(unavailable(`it has not replied for ${Math.round(this.patienceMs)} ms.`)),
    )
  }

  /** How much silence the oldest request allows. It is asked on every tick. */
  #allowance(): number {
    const [oldest] = this.#pending
    if (!oldest) {
      this.#unwatch()
      return Infinity
    }
    // ioredis keeps CLUSTERDOWN to itself and retries, so replies arrive although none of them is an answer.
    if (this.client?.commandQueue.length === 0) oldest.heldBackMs += TICK_MS
    const allowanceMs = this.patienceMs + oldest.bytes / BYTES_PER_MS
    return oldest.heldBackMs >= allowanceMs ? 0 : allowanceMs
  }

  #unwatch(): void {
    this.#stopWatching?.()
    this.#stopWatching = undefined
  }

  #probeAfter(delayMs: number): void {
    clearTimeout(this.#probeTimer)
    if (this.error && !this.#closed) this.#probeTimer = setTimeout(() => this.#probe(), delayMs).unref()
  }

  #probe(): void {
    const probe = this.#host.probe()
    this.#probeAfter(probe ? PROBE_AGAIN_MS : PROBE_EVERY_MS)
    probe?.then(
      () => this.#recover(),
      (rejection: unknown) => {
        if (this.#host.classify(rejection)._tag === 'StoreRefused') this.#recover()
        else this.#probeAfter(PROBE_EVERY_MS)
      },
    )
  }

  #recover(): void {
    if (!this.error || this.#closed) return
    clearTimeout(this.#probeTimer)
    this.error = undefined
    this.#host.onChange()
  }
}
