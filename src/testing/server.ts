import * as E from 'fp-ts/lib/Either.js'
import * as TE from 'fp-ts/lib/TaskEither.js'
import { Subject } from 'rxjs'
import { CacheError } from '../machine/errors.js'
import type { Clock } from '../time/clock.js'
import { type NamedWrite, noticeOf } from '../store/notice-of.js'
import {
  type Ask,
  EVERY_RESOURCE,
  type Failover as FailoverNotice,
  type Notice,
  type RecordScope,
  type Reply,
  type Session,
  type StoreTask,
} from '../store/port.js'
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
  readonly promotedAtMs: number
  /** The notices of the writes that it has taken. */
  readonly log: { readonly prefix: string; readonly from: Client; readonly notice: Notice }[]
}

/** What a session knows of the primary that it last used, by the times of its heartbeats there. */
export interface Contact {
  readonly primary: number
  readonly beats: readonly Beat[]
  /** It heard every notice between these two. */
  readonly heardFrom: Beat
  readonly heardUntil: Beat
}

/** What a new connection finds. */
export interface Finding {
  readonly failover: FailoverNotice
  /** Whether the primary began after the session had lost the old one, and lacks its last heartbeat. */
  readonly isRestart: boolean
}

export interface Failover {
  /** How far the new primary is behind the old one. */
  readonly losesMs: number
  /** How long the store does not answer. */
  readonly downMs: number
  /** How long each client stays on the old primary, which goes on taking writes. */
  readonly staysMs: () => number
}

/** Each table's clock runs a few milliseconds ahead of the one that it replaces. */
const CLOCK_MARGIN_US = 20_000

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
  /** The store's time up to which it heard every notice of an earlier primary. */
  #heardUntil = 0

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
    const announced =
      <A>(
        kind: NamedWrite['kind'],
        resource: string,
        names: readonly string[],
        before: readonly number[] | undefined,
        task: StoreTask<A>,
      ): StoreTask<A> =>
      () => {
        names.forEach((name, index) => this.#announce(noticeOf({ kind, resource, name }, before?.[index])))
        return task()
      }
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
        server.full
          ? TE.right(ids.map(refusal))
          : announced(
              'ended',
              scope.resource,
              ids,
              undefined,
              records((to) => to.write(scope, token, ids)),
            ),
      invalidate: (scope, how, ids, before) => {
        const task = records((to) => to.invalidate(scope, how, ids, before))
        return server.muted ? task : announced(how, scope.resource, ids, before, task)
      },
      invalidateAll: (scope, before) =>
        announced(
          'all',
          scope.resource,
          [''],
          before === undefined ? undefined : [before],
          records((to) => to.invalidateAll(scope, before)),
        ),
      history: (...args) => records((to) => to.history(...args)),
      checkTags: (...args) => tags((to) => to.checkTags(...args)),
      invalidateTags: (names, before) =>
        announced(
          'tags',
          EVERY_RESOURCE,
          names,
          before,
          tags((to) => to.invalidateTags(names, before)),
        ),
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
      this.#sessions[part].notices$.subscribe((notice) => this.#server.muted || this.#hear(notice))
      old?.close()
    }
  }

  beat(): Beat {
    const beat = { atMs: this.#server.clock.now() }
    this.primary.beats.add(beat)
    return beat
  }

  /** Compares the primary with the one that the session knew. */
  async examine({ primary, beats, heardFrom, heardUntil }: Contact): Promise<Finding> {
    const last = beats.findLast((beat) => this.primary.beats.has(beat))
    const isNew = primary !== this.primary.number
    const isRestart =
      isNew && !this.primary.beats.has(heardUntil) && this.primary.promotedAtMs >= heardUntil.atMs
    const noKey = { resource: 'heartbeat', version: '', id: '' }
    const [history] = [E.toUnion(await this.#sessions.records.history([noKey], 0)())].flat()
    const timeOf = (beat: Beat | undefined): number =>
      !beat || !history || history instanceof CacheError
        ? 0
        : history.now - 1000 * Math.ceil(this.#server.clock.now() - beat.atMs)
    const since = timeOf(last)
    if (isNew) this.#heardUntil = timeOf(heardUntil) - CLOCK_MARGIN_US
    const restored = isNew ? { to: since, heardFrom: timeOf(heardFrom) } : undefined
    return { failover: { _tag: 'Failover', since, restored }, isRestart }
  }

  /** The writes that other sessions have made on this primary. */
  missedNotices(): Notice[] {
    return this.primary.log
      .filter(({ prefix, from, notice }) => prefix === this.#prefix && from !== this && this.#isNews(notice))
      .map(({ notice }) => notice)
  }

  /** As on Redis, a new primary logs writes for the sessions that come later, and repeats are announced even without a record. */
  #announce(notice: Notice): void {
    const { primary } = this
    if (primary.number === 0) return
    primary.log.push({ prefix: this.#prefix, from: this, notice })
    if (notice._tag === 'All' || !('at' in notice) || notice.at === undefined) return
    for (const other of this.#server.clients)
      if (other !== this && other.primary === primary && other.#prefix === this.#prefix) other.#hear(notice)
  }

  #hear(notice: Notice): void {
    if (this.#isNews(notice)) this.#notices$.next(notice)
  }

  /** Only a repeat has a time from before the primary began. */
  #isNews(notice: Notice): boolean {
    return !('at' in notice) || notice.at === undefined || notice.at > this.#heardUntil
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
  readonly clients = new Set<Client>()
  #primary: Primary

  constructor(create: CreateStore, clock: Clock) {
    const table = (): Table => new Table(create, clock)
    this.clock = clock
    this.host = new Host(clock, 0)
    this.#primary = { number: 0, records: table(), tags: table(), beats: new Set(), promotedAtMs: 0, log: [] }
  }

  connect(prefix: string): Client {
    const client: Client = new Client(this, this.#primary, prefix, () => this.clients.delete(client))
    this.clients.add(client)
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
      promotedAtMs: this.clock.now(),
      log: [],
    }
    for (const client of this.clients) this.clock.timer(() => this.#move(client), staysMs())
  }

  #move(client: Client): void {
    if (client.primary === this.#primary || !this.clients.has(client)) return
    client.attach(this.#primary)
    client.events$.next('moved')
  }

  /** Gives the clients that have lost their data. */
  #empty(parts: readonly Part[]): Client[] {
    const primary = this.#primary
    for (const part of parts) primary[part] = primary[part].emptied()
    const clients = [...this.clients].filter((client) => client.primary === primary)
    for (const client of clients) client.attach(primary)
    return clients
  }
}
