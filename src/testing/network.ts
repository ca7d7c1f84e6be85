import { AsyncResource } from 'node:async_hooks'
import * as E from 'fp-ts/lib/Either.js'
import { Subject, Subscription } from 'rxjs'
import { CacheError } from '../machine/errors.js'
import type { Clock } from '../store/clock.js'
import type { Notice, Session, StoreTask } from '../store/port.js'
import type { Host } from './host.js'
import type { Server } from './server.js'

/** An unanswered task fails after this long, as it does on Redis. */
export const UNANSWERED_MS = 250

/** What goes wrong with one request. Later requests overtake it during `delayMs`. */
export type Mishap =
  /** It is applied once, late. */
  | { readonly _tag: 'Late'; readonly delayMs: number }
  /** It is applied twice, and the caller gets the second reply. */
  | { readonly _tag: 'Resent'; readonly delayMs: number }
  /** It is applied, the caller hears nothing, and it may be applied again after the caller gave up. */
  | { readonly _tag: 'ReplyLost'; readonly resentAfterMs: number | undefined }

/** Decides the fate of each message on one link. */
export interface Weather {
  /** Whether a heartbeat can prove that no notice was lost. Without that, each copy in use is checked by itself. */
  readonly vouches: boolean
  /** Whether requests that a partition swallowed are applied when it heals, as ioredis's queue makes them. */
  readonly queues: boolean
  latencyMs(): number
  request(): Mishap | undefined
  /** For each time that a notice arrives, how much later than usual. None: it is lost. */
  notice(): readonly number[]
}

type Result<A> = E.Either<CacheError, A>

const unavailable = (): CacheError =>
  new CacheError('StoreUnavailable', 'The simulated store does not answer.')

/** One direction of a connection: messages take their time, and keep their order. */
class Wire {
  readonly #world: Clock
  readonly #weather: Weather
  readonly #messages: (() => void)[] = []

  constructor(world: Clock, weather: Weather) {
    this.#world = world
    this.#weather = weather
  }

  send(arrive: () => void): void {
    this.#messages.push(arrive)
    this.#world.timer(() => this.#messages.shift()?.(), this.#weather.latencyMs())
  }
}

/** The network between one process and the server. It keeps the promises of the store port whatever the weather. */
export class Network {
  readonly #world: Clock
  readonly #host: Host
  readonly #weather: Weather
  readonly #requests: Wire
  readonly #replies: Wire
  /** Notices have a connection of their own, so they overtake replies and are overtaken. */
  readonly #notices: Wire
  readonly #notices$ = new Subject<Notice>()
  /** As with ioredis, notices are handled in the async context that made the connection. */
  readonly #context = new AsyncResource('SimulatedLink')
  readonly #swallowed: (() => void)[] = []
  #partitioned = false
  #breakerOpen = false
  /** Whether a notice was lost, or the store flushed, since the last `Gap`. */
  #missed = false
  #outstandingNotices = 0

  constructor(world: Clock, host: Host, weather: Weather) {
    this.#world = world
    this.#host = host
    this.#weather = weather
    this.#requests = new Wire(world, weather)
    this.#replies = new Wire(world, weather)
    this.#notices = new Wire(world, weather)
  }

  /** Drops all traffic in silence: the process finds out when a request goes unanswered. */
  partition(): void {
    this.#partitioned = true
  }

  heal(): void {
    if (!this.#partitioned) return
    this.#partitioned = false
    const queued = this.#swallowed.splice(0)
    if (this.#weather.queues && !this.#host.crashed) for (const apply of queued) this.#requests.send(apply)
    this.#reconnect()
  }

  /** `remote`, a session of `server`, as the process sees it from this end. */
  carry(server: Server, remote: Session): Session {
    const listening = new Subscription()
    listening.add(remote.notices$.subscribe((notice) => this.#forward(notice)))
    listening.add(server.flushed$.subscribe(() => (this.#missed = true)))
    const over =
      <Args extends unknown[], A>(method: (...args: Args) => StoreTask<A>) =>
      (...args: Args): StoreTask<A> =>
      () =>
        this.#request(() => method(...args)())
    return {
      direct: false,
      notices$: this.#notices$.asObservable(),
      defer: (flush) => remote.defer(flush),
      read: over(remote.read.bind(remote)),
      acquire: over(remote.acquire.bind(remote)),
      renew: over(remote.renew.bind(remote)),
      commit: over(remote.commit.bind(remote)),
      release: over(remote.release.bind(remote)),
      write: over(remote.write.bind(remote)),
      invalidate: over(remote.invalidate.bind(remote)),
      invalidateAll: over(remote.invalidateAll.bind(remote)),
      history: over(remote.history.bind(remote)),
      checkTags: over(remote.checkTags.bind(remote)),
      invalidateTags: over(remote.invalidateTags.bind(remote)),
      heartbeat: () => async () => E.map(() => this.#vouch())(await this.#request(remote.heartbeat())),
      // The remote session stays open, because requests that are on their way still arrive.
      close: () => {
        listening.unsubscribe()
        this.#notices$.complete()
      },
    }
  }

  #vouch(): boolean {
    if (!this.#weather.vouches) return false
    if (!this.#missed) return this.#outstandingNotices === 0
    this.#gap()
    return false
  }

  #request<A>(task: StoreTask<A>): Promise<Result<A>> {
    if (this.#host.crashed) return new Promise(() => {})
    if (this.#breakerOpen) return Promise.resolve(E.left(unavailable()))
    const world = this.#world
    const giveUpMs = world.now() + UNANSWERED_MS
    return new Promise((settle) => {
      const giveUp = (): void => {
        const fail = (): void => settle(E.left(this.#trip()))
        world.timer(() => this.#host.receive(fail), giveUpMs - world.now())
      }
      const answer = (result: Result<A>): void =>
        this.#replies.send(() => (this.#partitioned ? giveUp() : this.#host.receive(() => settle(result))))
      const apply = (then: (result: Result<A>) => void, otherwise: () => void): void => {
        if (!this.#partitioned) return void task().then(then)
        this.#swallowed.push(() => void task())
        otherwise()
      }
      const ignore = (): void => {}
      const mishap = this.#weather.request()
      this.#requests.send(() => {
        if (!mishap) return apply(answer, giveUp)
        if (mishap._tag !== 'Late') apply(ignore, ignore)
        if (mishap._tag !== 'ReplyLost') return void world.timer(() => apply(answer, giveUp), mishap.delayMs)
        giveUp()
        if (mishap.resentAfterMs !== undefined) world.timer(() => apply(ignore, ignore), mishap.resentAfterMs)
      })
    })
  }

  #trip(): CacheError {
    const error = unavailable()
    if (this.#breakerOpen) return error
    this.#breakerOpen = true
    this.#gap()
    this.#tell({ _tag: 'Health', error })
    if (!this.#partitioned) this.#reconnect()
    return error
  }

  #reconnect(): void {
    const connected = (): void => {
      if (this.#partitioned) return
      const wasOpen = this.#breakerOpen
      this.#breakerOpen = false
      this.#gap()
      if (wasOpen) this.#tell({ _tag: 'Health', error: undefined })
    }
    this.#requests.send(() => this.#replies.send(() => this.#host.receive(connected)))
  }

  #gap(): void {
    this.#missed = false
    this.#tell({ _tag: 'Gap', listening: true })
  }

  #forward(notice: Notice): void {
    const arrivals = this.#partitioned ? [] : this.#weather.notice()
    if (arrivals.length === 0) this.#missed = true
    const handle = (): void => {
      this.#outstandingNotices--
      this.#tell(notice)
    }
    const arrive = (): void => {
      if (!this.#partitioned) return this.#host.receive(handle)
      this.#outstandingNotices--
      this.#missed = true
    }
    for (const lateMs of arrivals) {
      this.#outstandingNotices++
      this.#notices.send(lateMs > 0 ? () => this.#world.timer(arrive, lateMs) : arrive)
    }
  }

  #tell(notice: Notice): void {
    this.#context.runInAsyncScope(() => this.#notices$.next(notice))
  }
}
