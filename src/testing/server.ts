import * as E from 'fp-ts/lib/Either.js'
import * as TE from 'fp-ts/lib/TaskEither.js'
import { Subject } from 'rxjs'
import { CacheError } from '../machine/errors.js'
import type { Clock } from '../time/clock.js'
import type { Ask, Notice, Reply, Session, RecordScope, StoreTask } from '../store/port.js'
import { Host } from './host.js'
import { type CreateStore, type Operation, Table } from './table.js'

/** A heartbeat, as the server stores it. */
export interface Beat {
  readonly atMs: number
}

interface Primary {
  /** How many failovers came before it. */
  readonly number: number
  records: Table
  tags: Table
  readonly beats: Set<Beat>
}

export interface Failover {
  /** How far the new primary is behind the old one. */
  readonly losesMs: number
  /** How long the store does not answer. */
  readonly downMs: number
  /** How long each client stays on the old primary, which goes on taking writes. */
  readonly staysMs: () => number
}

const PARTS = ['records', 'tags'] as const
type Part = (typeof PARTS)[number]

const refusal = (): CacheError => new CacheError('StoreRefused', 'The simulated store is full.')

/** What a full store answers where it would have granted a lease. */
function denied(reply: Reply | CacheError, { take, after }: Ask): Reply | CacheError {
  if (reply instanceof CacheError || reply._tag !== 'Free' || take === 'never') return reply
  const { entry } = reply
  const servable = entry !== undefined && entry.freshMs + entry.staleMs > 0
  return take === 'miss' && servable && after === undefined
    ? reply
    : { _tag: 'Denied', entry, error: refusal() }
}

function lookOnly(session: Session, scope: RecordScope, token: string, asks: readonly Ask[]) {
  const looks = asks.map((ask): Ask => ({ ...ask, take: 'never' }))
  return TE.map((replies: readonly (Reply | CacheError)[]) =>
    replies.map((reply, index) => denied(reply, asks[index]!)),
  )(session.acquire(scope, token, looks))
}

/** The server's end of one process's connection. */
export class Client {
  readonly session: Session
  /** `moved`: the connection has broken, and the next one leads to another primary. */
  readonly events$ = new Subject<'flushed' | 'moved'>()
  primary: Primary
  readonly #server: Server
  readonly #prefix: string
  readonly #notices$ = new Subject<Notice>()
  readonly #sessions = {} as Record<Part, Session>

  constructor(server: Server, primary: Primary, prefix: string, onClose: () => void) {
    this.#server = server
    this.#prefix = prefix
    this.primary = primary
    this.attach(primary)
    const logged =
      (part: Part) =>
      <A>(operation: Operation<A>): StoreTask<A> =>
      () => {
        this.primary[part].note(prefix, operation)
        return operation(this.#sessions[part])()
      }
    const [records, tags] = [logged('records'), logged('tags')]
    this.session = {
      direct: true,
      notices$: this.#notices$.asObservable(),
      defer: (flush) => this.#sessions.records.defer(flush),
      read: (...args) => this.#sessions.records.read(...args),
      acquire: (...args) =>
        records(server.full ? (to) => lookOnly(to, ...args) : (to) => to.acquire(...args)),
      renew: (...args) => records((to) => to.renew(...args)),
      commit: (scope, commits) =>
        server.full ? TE.right(commits.map(refusal)) : records((to) => to.commit(scope, commits)),
      release: (...args) => records((to) => to.release(...args)),
      write: (scope, token, ids) =>
        server.full ? TE.right(ids.map(refusal)) : records((to) => to.write(scope, token, ids)),
      invalidate: (...args) => records((to) => to.invalidate(...args)),
      invalidateAll: (...args) => records((to) => to.invalidateAll(...args)),
      history: (...args) => records((to) => to.history(...args)),
      checkTags: (...args) => tags((to) => to.checkTags(...args)),
      invalidateTags: (...args) => tags((to) => to.invalidateTags(...args)),
      heartbeat: () => TE.right(true),
      close: () => {
        onClose()
        for (const part of PARTS) this.#sessions[part].close()
      },
    }
  }

  attach(primary: Primary): void {
    this.primary = primary
    for (const part of PARTS) {
      const old: Session | undefined = this.#sessions[part]
      this.#sessions[part] = primary[part].open(this.#prefix)
      this.#sessions[part].notices$.subscribe((notice) => this.#server.muted || this.#notices$.next(notice))
      old?.close()
    }
  }

  beat(): Beat {
    const beat = { atMs: this.#server.clock.now() }
    this.primary.beats.add(beat)
    return beat
  }

  /** The store's time of the last of these heartbeats that the primary has, or 0. */
  async lastOf(beats: readonly Beat[]): Promise<number> {
    const last = beats.findLast((beat) => this.primary.beats.has(beat))
    const noKey = { resource: 'heartbeat', version: '', id: '' }
    const [history] = [E.toUnion(await this.#sessions.records.history([noKey], 0)())].flat()
    if (!last || !history || history instanceof CacheError) return 0
    return history.now - 1000 * Math.ceil(this.#server.clock.now() - last.atMs)
  }
}

/** The far end of every link: a store, and the things that happen to a Redis server unannounced. */
export class Server {
  /** While this is set, leases and values are refused. Invalidations still work. */
  full = false
  /** While this is set, no notice is sent. */
  muted = false
  readonly clock: Clock
  /** Runs the requests that come over a network, unless it stalls. */
  readonly host: Host
  readonly #clients = new Set<Client>()
  #primary: Primary

  constructor(create: CreateStore, clock: Clock) {
    const table = (): Table => new Table(create, clock)
    this.clock = clock
    this.host = new Host(clock, 0)
    this.#primary = { number: 0, records: table(), tags: table(), beats: new Set() }
  }

  connect(prefix: string): Client {
    const client: Client = new Client(this, this.#primary, prefix, () => this.#clients.delete(client))
    this.#clients.add(client)
    return client
  }

  flush(): void {
    this.#primary.beats.clear()
    for (const client of this.#empty(PARTS)) client.events$.next('flushed')
  }

  evictTags(): void {
    this.#empty(['tags'])
  }

  /** To the store, an eviction is an invalidation of which nobody hears. */
  async evict(prefix: string, scope: RecordScope, id: string): Promise<void> {
    const { session } = this.connect(prefix)
    this.muted = true
    await session.invalidate(scope, 'ended', [id])()
    this.muted = false
    session.close()
  }

  /** Promotes a replica. It needs no time to pass, and must have settled before the next failover or flush. */
  async failOver({ losesMs, downMs, staysMs }: Failover): Promise<void> {
    const old = this.#primary
    const untilMs = this.clock.now() - losesMs
    // The new primary starts in a later millisecond, so that it repeats no generation that it has lost.
    this.host.stall(Math.max(1, downMs))
    this.#primary = {
      number: old.number + 1,
      records: await old.records.replica(untilMs),
      tags: await old.tags.replica(untilMs),
      beats: new Set([...old.beats].filter(({ atMs }) => atMs <= untilMs)),
    }
    for (const client of this.#clients) this.clock.timer(() => this.#move(client), staysMs())
  }

  #move(client: Client): void {
    if (client.primary === this.#primary || !this.#clients.has(client)) return
    client.attach(this.#primary)
    client.events$.next('moved')
  }

  /** Gives the clients that have lost their data. */
  #empty(parts: readonly Part[]): Client[] {
    const primary = this.#primary
    for (const part of parts) primary[part] = primary[part].emptied()
    const clients = [...this.#clients].filter((client) => client.primary === primary)
    for (const client of clients) client.attach(primary)
    return clients
  }
}
