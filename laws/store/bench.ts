import { isDeepStrictEqual, inspect } from 'node:util'
import {
  type Ask,
  type Batch,
  CacheError,
  type CommitOutcome,
  type Content,
  type Entry,
  type Lease,
  type Notice,
  type Release,
  type Reply,
  type Session,
  type RecordScope,
  type LeaseStatus,
  type StoreTask,
} from '../../src/index.js'

export const HOUR_MS = 3_600_000
/**
 * A real server's time cannot be held still, so every duration is either an hour, which does not end during a
 * check, or this, which is waited out at once. No verdict then depends on how fast the machine is.
 */
export const BRIEF_MS = 2
/** In Redis, it makes a record's head longer than the part that a script reads first. */
export const LONGEST_VERSION = 'é'.repeat(200)

/** The store broke the law under test. */
export class Mismatch extends Error {}

export function expectSame(actual: unknown, expected: unknown, what: string): void {
  if (isDeepStrictEqual(actual, expected)) return
  const show = (value: unknown): string => inspect(value, { depth: 5, breakLength: 100 })
  throw new Mismatch(`${what}: expected ${show(expected)}, got ${show(actual)}`)
}

/** The result of a task. A store that fails gives no verdict on any law, so its error is thrown as it is. */
export async function succeed<A>(task: StoreTask<A>): Promise<A> {
  const result = await task()
  if (result._tag === 'Left') throw result.left
  return result.right
}

export async function succeedAll<A>(batch: Batch<A>, size: number): Promise<A[]> {
  const items = await succeed(batch)
  expectSame(items.length, size, 'the number of results in a batch')
  return items.map((item) => {
    if (item instanceof CacheError) throw item
    return item
  })
}

const only = async <A>(batch: Batch<A>): Promise<A> => (await succeedAll(batch, 1))[0]!

/** A value that is fresh for an hour. */
export const contentOf = (text: string): Content => ({
  text,
  freshMs: HOUR_MS,
  staleMs: 0,
  errorMs: 0,
  loadMs: 0,
  computedMs: 0,
  tagging: undefined,
})

/** Three sessions of one store, and its time. */
export interface Bench {
  /** Two caches of one fleet, and one under another prefix. */
  readonly sessions: readonly [Session, Session, Session]
  /** A name that has not been used on this store. */
  unique(): string
  /** Lets `BRIEF_MS` run out. */
  outwait(): Promise<void>
  /** Whether the second session hears such a notice, given time. */
  hears(matches: (notice: Notice) => boolean): Promise<boolean>
}

export interface Example {
  readonly ids: readonly [string, string]
  readonly text: string
  readonly tag: string
}

/** One unused key as two caches of a fleet see it, and as a cache under another prefix does. */
export interface Case extends Example {
  readonly bench: Bench
  readonly mine: Handle
  readonly theirs: Handle
  readonly foreign: Handle
}

/** One session's dealings with one key. */
export class Handle {
  readonly session: Session
  readonly scope: RecordScope
  readonly id: string
  readonly #bench: Bench

  constructor(bench: Bench, session: Session, scope: RecordScope, id: string) {
    this.#bench = bench
    this.session = session
    this.scope = scope
    this.id = id
  }

  /** The same key with other settings, or as another version or resource. */
  in(scope: Partial<RecordScope>, id = this.id): Handle {
    return new Handle(this.#bench, this.session, { ...this.scope, ...scope }, id)
  }

  ask(ask: Partial<Ask> = {}, token = this.#bench.unique()): Promise<Reply> {
    const whole: Ask = { id: this.id, take: 'stale', known: 0, after: undefined, ...ask }
    return only(this.session.acquire(this.scope, token, [whole]))
  }

  look(): Promise<Reply> {
    return this.ask({ take: 'never' })
  }

  async read(): Promise<Entry | undefined> {
    return (await succeed(this.session.read(this.scope, [this.id])))[0]
  }

  async text(): Promise<string | undefined> {
    return (await this.look()).entry?.text
  }

  /** Takes a lease that must be free, whether or not there is a fresh value. */
  async lease(token?: string): Promise<Lease> {
    const reply = await this.ask({ after: Infinity }, token)
    if (reply._tag !== 'Granted')
      throw new Mismatch(`asking for a free lease: expected 'Granted', got '${reply._tag}'`)
    return reply.lease
  }

  renew(lease: Lease): Promise<LeaseStatus> {
    return only(this.session.renew(this.scope, [{ id: this.id, lease }]))
  }

  release(lease: Lease, backoff?: Release['backoff']): Promise<LeaseStatus> {
    return only(this.session.release(this.scope, [{ id: this.id, lease, backoff }]))
  }

  commit(lease: Lease, text: string, rest: Partial<Content> = {}): Promise<CommitOutcome> {
    const content = { ...contentOf(text), ...rest }
    return only(this.session.commit(this.scope, [{ id: this.id, lease, content }]))
  }

  async store(text: string, rest?: Partial<Content>): Promise<Lease> {
    const lease = await this.lease()
    expectSame((await this.commit(lease, text, rest)) !== false, true, 'a commit under a lease that stands')
    return lease
  }

  write(): Promise<Lease> {
    return only(this.session.write(this.scope, this.#bench.unique(), [this.id]))
  }

  async end(how: 'ended' | 'marked' | 'write' | 'all'): Promise<void> {
    if (how === 'write') await this.release(await this.write())
    else if (how === 'all') await succeed(this.session.invalidateAll(this.scope))
    else await only(this.session.invalidate(this.scope, how, [this.id]))
  }
}
