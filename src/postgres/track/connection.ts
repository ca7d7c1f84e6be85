// One `pg` client of the application. It holds each query of a loader back until that has been prepared for, and keeps
// the order of all queries.
import { AsyncResource } from 'node:async_hooks'
import type pg from 'pg'
import type { Session } from './session.js'

/** More texts than this are not kept for a later look. The session is then taken to have changed. */
const MOST_TEXTS = 64
const LONGEST_TEXT = 20_000

export interface Query {
  readonly text: unknown
  readonly values: readonly unknown[]
}

/** The load that a query belongs to. Neither function may throw. */
export interface QueryOwner {
  /** Runs before the query, with the connection to itself. */
  prepare(connection: Connection, query: Query): Promise<void>
  /** The query is to run in a transaction that the load did not begin, or of which nothing is known. */
  keepPrivate(): void
}

export interface Observer {
  /** The load that the running code belongs to. */
  currentOwner(): QueryOwner | undefined
  /** A query outside any load is being sent. It may give a function to call just before its result is handed over. */
  onUntracked(): (() => void) | undefined
}

type Config = Partial<pg.QueryConfig> & {
  readonly submit?: unknown
  readonly callback?: unknown
  readonly cursor?: Config
  close?: (...args: unknown[]) => unknown
}
type Arguments = [Config | string, ...unknown[]]

/** `pg` calls back in the async context of whoever opened the connection or gave it back. */
export function inOwnContext<A>(given: A): A {
  if (typeof given !== 'function') return given
  const context = new AsyncResource('Freshet')
  return function (this: unknown, ...args: unknown[]): unknown {
    return context.runInAsyncScope(given as (...args: unknown[]) => unknown, this, ...args)
  } as A
}

const ignore = (): void => undefined
const isSubmittable = (config: Config | string): boolean => typeof (config as Config).submit === 'function'
const copyOf = (values: unknown): unknown => (Array.isArray(values) ? values.map(copyOf) : values)

/** The arguments, safe from a caller who changes them while the query waits. A config may have getters, so it is extended. */
function snapshotOf([config, ...rest]: Arguments): Arguments {
  if (typeof config === 'string' || isSubmittable(config)) return [config, ...rest.map(copyOf)]
  const own = { text: config.text, values: copyOf(config.values), callback: inOwnContext(config.callback) }
  return [Object.create(config, Object.getOwnPropertyDescriptors(own)) as Config, ...rest.map(copyOf)]
}

function queryOf([config, given]: Arguments): Query {
  const { text, values } =
    typeof config === 'string' ? { text: config, values: [] } : (config.cursor ?? config)
  return { text, values: [isSubmittable(config) ? undefined : given, values].find(Array.isArray) ?? [] }
}

/** A cursor ignores a `close` before it is sent, and would then keep its connection for ever. */
function closeOnlyOnceSent(config: Config, sent: Promise<unknown>): void {
  const cursor = config.cursor ?? config
  const close = cursor.close?.bind(cursor)
  if (close) cursor.close = (...args) => sent.catch(ignore).then(() => close(...args))
}

export class Connection implements Session {
  readonly #client: pg.Client
  readonly #query: (...args: unknown[]) => unknown
  readonly #end: (...args: unknown[]) => unknown
  readonly #observers: ReadonlyMap<unknown, Observer>
  /** Each sends one query. The first is running. */
  readonly #turns: (() => Promise<void>)[] = []
  /** As the server last gave it: idle, in a transaction, or in one that has failed. */
  #status: 'I' | 'T' | 'E' | undefined
  #busy = false
  /** The load that has made every query of the transaction, if one has. */
  #owner: QueryOwner | undefined
  /** For each caller of `takeTexts`, those since its last call. */
  readonly #texts = new Map<object, Set<string>>()
  /** For each query that the server has yet to answer, what to call just before its result is handed over. */
  #unanswered: (readonly (() => void)[])[] = []

  /** There is an observer for each cache that tracks the client. */
  constructor(client: pg.Client, observers: ReadonlyMap<unknown, Observer>) {
    this.#client = client
    this.#query = (client.query as (...args: unknown[]) => unknown).bind(client)
    this.#end = (client.end as (...args: unknown[]) => unknown).bind(client)
    this.#observers = observers
    client.query = ((...args: Arguments) => this.#call(args)) as typeof client.query
    // A pipelined client answers its queries before it ends. Any other ends at once.
    if (Reflect.get(client, 'pipeline'))
      client.end = ((...args: unknown[]) => this.#inTurn(() => this.#end(...args))) as typeof client.end
    client.on('drain', () => {
      this.#busy = false
      this.#unanswered = []
    })
    client.connection.prependListener('readyForQuery', ({ status }: { status: 'I' | 'T' | 'E' }) => {
      this.#status = status
      for (const notify of this.#unanswered.shift() ?? []) notify()
    })
  }

  get inTransaction(): boolean {
    return this.#status !== 'I'
  }

  query(config: pg.QueryConfig): Promise<pg.QueryResult> {
    this.#unanswered.push([])
    return this.#query(config) as Promise<pg.QueryResult>
  }

  abandon(): void {
    void this.#end()
  }

  /** The texts that the application has sent since this caller's last call, or nothing if they were not all kept. */
  takeTexts(caller: object): ReadonlySet<string> | undefined {
    const texts = this.#texts.get(caller)
    this.#texts.set(caller, new Set())
    return texts
  }

  #call(given: Arguments): unknown {
    const args = given.map(inOwnContext) as Arguments
    const owner = this.#currentOwner()
    // `pg` refuses a query that is null.
    if (args[0] == null || (!owner && this.#turns.length === 0)) return this.#send(args, undefined)
    const held = snapshotOf(args)
    const [config] = held
    const callback = [held[2], held[1], (config as Config).callback].find(
      (each) => typeof each === 'function',
    )
    const result = this.#inTurn(
      () => this.#send(held, owner),
      owner && (() => this.#prepare(owner, queryOf(held))),
    )
    if (isSubmittable(config)) closeOnlyOnceSent(config as Config, result)
    if (!callback && !isSubmittable(config)) return result
    result.catch((error: unknown) => (callback as ((error: unknown) => void) | undefined)?.(error))
    return isSubmittable(config) ? config : undefined
  }

  #currentOwner(): QueryOwner | undefined {
    for (const observer of this.#observers.values()) {
      const owner = observer.currentOwner()
      if (owner) return owner
    }
    return undefined
  }

  /** Calls `send` after those of the earlier turns, and gives its result. */
  #inTurn(send: () => unknown, prepare?: () => Promise<void>): Promise<unknown> {
    return new Promise((resolve, reject) => {
      const turn = async (): Promise<void> => {
        // With no query running, `pg` reports a lost connection as an event, which may end the process. `send` reports it too.
        this.#client.on('error', ignore)
        await prepare?.()
        this.#client.off('error', ignore)
        try {
          resolve(send())
        } catch (error) {
          reject(error)
        }
      }
      if (this.#turns.push(inOwnContext(turn)) === 1) this.#takeTurn()
    })
  }

  #takeTurn(): void {
    void this.#turns[0]?.().then(() => {
      this.#turns.shift()
      this.#takeTurn()
    })
  }

  async #prepare(owner: QueryOwner, query: Query): Promise<void> {
    // A pool hands a connection on from inside the callback of its last query, just before it drains.
    await Promise.resolve()
    // An empty query waits for the earlier ones, and brings the status.
    if (this.#busy || !this.#status) await this.query({ text: '' }).catch(() => (this.#status = undefined))
    if (this.#status === 'I') this.#owner = owner
    if (this.#owner !== owner || !this.#status) owner.keepPrivate()
    else if (this.#status !== 'E') await owner.prepare(this, query)
  }

  #send(args: Arguments, owner: QueryOwner | undefined): unknown {
    const result = this.#query(...args)
    this.#keepText(queryOf(args).text)
    this.#busy = true
    if (owner !== this.#owner) this.#owner = undefined
    this.#unanswered.push(
      owner ? [] : [...this.#observers.values()].flatMap((each) => each.onUntracked() ?? []),
    )
    return result
  }

  #keepText(text: unknown): void {
    for (const [caller, texts] of this.#texts)
      if (typeof text === 'string' && text.length <= LONGEST_TEXT && texts.size < MOST_TEXTS) texts.add(text)
      else this.#texts.delete(caller)
  }
}
