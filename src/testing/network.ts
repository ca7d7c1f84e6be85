import { AsyncResource } from 'node:async_hooks'
import * as E from 'fp-ts/lib/Either.js'
import { Subject, Subscription } from 'rxjs'
import { CacheError } from '../machine/errors.js'
import type { Clock } from '../time/clock.js'
import type { Notice, Session, StoreTask } from '../store/port.js'
import type { Host } from './host.js'
import type { Beat, Client, Contact, Finding, Server } from './server.js'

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
  /** Whether a new connection can tell that it leads to another server, as with Redis's `INFO`. */
  readonly identifiesServer?: boolean
  latencyMs(): number
  request(): Mishap | undefined
  /** For each time that a notice arrives, how much later than usual. None: it is lost. */
  notice(): readonly number[]
}

type Result<A> = E.Either<CacheError, A>

/** A request whose caller still waits. */
interface Pending {
  /** Sends it, or sends it again on a new connection. */
  send(): void
}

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
  readonly #server: Server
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
  readonly #pending = new Set<Pending>()
  /** The heartbeats that have been answered. */
  readonly #beats: Beat[] = []
  #contact: Contact | undefined
  /** Whether every notice has arrived since a restart. */
  #hasCaughtUp = false
  /** Whether notices were lost since the last heartbeat that vouched. No log of a new server can make up for them. */
  #hasHole = false
  #client: Client | undefined
  /** Goes up when a failover breaks the connection. What was on its way is then lost. */
  #connection = 0
  #connected = true
  #partitioned = false
  #breakerOpen = false
  /** Whether a notice was lost, or the store flushed, since the last `Gap`. */
  #missed = false
  #outstandingNotices = 0

  constructor(world: Clock, server: Server, host: Host, weather: Weather) {
    this.#world = world
    this.#server = server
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
    if (this.#weather.queues && !this.#host.crashed) for (const apply of queued) this.#toServer(apply)
    this.#reconnect()
  }

  /** `remote`, which is the session of `client` or wraps it, as the process sees it from this end. */
  carry(client: Client, remote = client.session): Session {
    const listening = new Subscription()
    listening.add(remote.notices$.subscribe((notice) => this.#forward(notice)))
    listening.add(
      client.events$.subscribe((event) => (event === 'moved' ? this.#break() : (this.#missed = true))),
    )
    this.#client = client
    this.#listenFrom(client.beat(), client.primary.number)
    const over =
      <Args extends unknown[], A>(method: (...args: Args) => StoreTask<A>) =>
      (...args: Args): StoreTask<A> =>
      () =>
        this.#request(() => method(...args)())
    return {
      direct: false,
      notices$: this.#notices$.asObservable(),
      defer: (flush) => remote.defer(() => this.#host.crashed || flush()),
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
      heartbeat: () => async () =>
        E.map((beat: Beat) => this.#vouch(beat))(await this.#request(async () => E.right(client.beat()))),
      // The remote session stays open, because requests that are on their way still arrive.
      close: () => {
        listening.unsubscribe()
        this.#notices$.complete()
      },
    }
  }

  #vouch(beat: Beat): boolean {
    const contact = this.#contact as Contact
    if (this.#missed) {
      this.#listenFrom(beat, contact.primary)
      this.#hasCaughtUp = this.#missed = false
      this.#hasHole = true
      if (this.#weather.vouches) this.#gap()
      return false
    }
    this.#beats.push(beat)
    if (this.#outstandingNotices > 0) return false
    this.#contact = { ...contact, heardUntil: beat }
    this.#hasHole = false
    return this.#weather.vouches
  }

  #listenFrom(beat: Beat, primary: number): void {
    this.#beats.push(beat)
    this.#contact = { primary, beats: this.#beats, heardFrom: beat, heardUntil: beat }
  }

  #request<A>(task: StoreTask<A>): Promise<Result<A>> {
    if (this.#host.crashed) return new Promise(() => {})
    if (this.#breakerOpen) return Promise.resolve(E.left(unavailable()))
    return new Promise((resolve) => {
      let cancel: (() => void) | undefined
      let sends = 0
      const settle = (result: () => Result<A>): void => {
        cancel?.()
        if (this.#pending.delete(pending)) resolve(result())
      }
      const pending: Pending = {
        send: () => {
          const turn = ++sends
          const giveUp = (): void => (turn === sends ? settle(() => E.left(this.#trip())) : undefined)
          cancel?.()
          cancel = this.#world.timer(() => this.#host.receive(giveUp), UNANSWERED_MS)
          if (this.#connected) this.#send(task, (result) => settle(() => result))
        },
      }
      this.#pending.add(pending)
      pending.send()
    })
  }

  #send<A>(task: StoreTask<A>, answer: (result: Result<A>) => void): void {
    const connection = this.#connection
    const mishap = this.#weather.request()
    const apply = (answered: boolean): void =>
      this.#server.host.receive(() => {
        if (connection !== this.#connection) return
        if (this.#partitioned) return void this.#swallowed.push(() => void task())
        void task().then((result) => answered && this.#toProcess(connection, () => answer(result)))
      })
    this.#requests.send(() => {
      if (mishap?._tag !== 'Late') apply(!mishap)
      if (!mishap) return
      const againMs = mishap._tag === 'ReplyLost' ? mishap.resentAfterMs : mishap.delayMs
      if (againMs !== undefined) this.#world.timer(() => apply(mishap._tag !== 'ReplyLost'), againMs)
    })
  }

  #toServer(arrive: () => void): void {
    this.#requests.send(() => this.#server.host.receive(arrive))
  }

  #toProcess(connection: number, arrive: () => void): void {
    this.#replies.send(() => {
      if (!this.#partitioned) this.#host.receive(() => connection === this.#connection && arrive())
    })
  }

  #trip(): CacheError {
    const error = unavailable()
    if (this.#breakerOpen) return error
    this.#breakerOpen = true
    this.#hasCaughtUp = false
    this.#gap()
    this.#tell({ _tag: 'Health', error })
    // A connection that has broken is being replaced already.
    if (!this.#partitioned && this.#connected) this.#reconnect()
    return error
  }

  #break(): void {
    this.#connection++
    this.#connected = false
    this.#reconnect()
  }

  /** As with Redis, a new connection cannot know that it leads to the same primary, so it always reports a failover. */
  #reconnect(): void {
    const connection = this.#connection
    const connected = (
      client: Client,
      { failover, isRestart }: Finding,
      beat: Beat,
      primary: number,
    ): void => {
      if (this.#partitioned) return
      const wasOpen = this.#breakerOpen
      this.#breakerOpen = false
      this.#listenFrom(beat, primary)
      this.#hasHole ||= this.#missed && !isRestart
      this.#missed = false
      const { identifiesServer = false } = this.#weather
      this.#tell(identifiesServer ? failover : { ...failover, restored: undefined })
      this.#hasCaughtUp =
        identifiesServer &&
        isRestart &&
        !this.#hasHole &&
        this.#weather.vouches &&
        client.primary.number === primary
      if (this.#hasCaughtUp) for (const notice of client.missedNotices()) this.#tell(notice)
      if (!this.#connected) {
        this.#connected = true
        for (const pending of this.#pending) pending.send()
      }
      this.#gap()
      if (wasOpen) this.#tell({ _tag: 'Health', error: undefined })
    }
    this.#toServer(() => {
      const client = this.#client
      void client?.examine(this.#contact as Contact).then((finding) => {
        const beat = client.beat()
        const primary = client.primary.number
        this.#toProcess(connection, () => connected(client, finding, beat, primary))
      })
    })
  }

  #gap(): void {
    this.#tell({ _tag: 'Gap', listening: true, restarted: this.#hasCaughtUp })
  }

  #forward(notice: Notice): void {
    const connection = this.#connection
    const arrivals = this.#partitioned || !this.#connected ? [] : this.#weather.notice()
    if (arrivals.length === 0) this.#missed = true
    const handle = (): void => {
      this.#outstandingNotices--
      if (connection === this.#connection) this.#tell(notice)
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
