// One resource's traffic with the store: single requests in, batched tasks out, and the tag table consulted.
import type { Either } from 'fp-ts/lib/Either.js'
import { CacheError } from '../machine/errors.js'
import type { Product } from '../machine/model.js'
import type {
  Ask,
  Batch,
  Claim,
  Commit,
  Content,
  Lease,
  Release,
  Reply,
  Session,
  Space,
  Standing,
  TagReport,
  Tagging,
} from '../store/port.js'
import { Batcher } from './batcher.js'
import type { Hub } from './hub.js'

type Done<A> = (result: A | CacheError) => void

/** `mark` is the tag table's, from before any load that the reply leads to. */
export type OnReply = (reply: Reply | CacheError, mark: string, tagEnded: boolean) => void
export type Asked = Ask & { readonly done: OnReply }
type Committed = Commit & { readonly done: Done<boolean> }
export type WriteKind = 'set' | 'ended' | 'marked'
export interface Fence {
  readonly lease: Lease
  readonly mark: string
}
export interface WriteRequest {
  readonly id: string
  readonly kind: WriteKind
  done(reply: Fence | true | CacheError): void
}

/** Takes the place of a value that a write has overtaken, so that waiters see their holder was fenced. */
export const TOMBSTONE: Content = {
  text: '',
  freshMs: 0,
  staleMs: 0,
  errorMs: 0,
  loadMs: 0,
  tagging: undefined,
}
const UNTAGGED: TagReport = { mark: '', valid: [] }

export const contentOf = (
  { text, freshMs, staleMs, errorMs, loadMs, tags }: Product,
  mark: string,
): Content => ({
  text,
  freshMs,
  staleMs,
  errorMs,
  loadMs,
  tagging: tags && { mark, tags },
})

function resultAt<A>(
  results: Either<CacheError, readonly (A | CacheError)[]>,
  index: number,
): A | CacheError {
  return results._tag === 'Left' ? results.left : (results.right[index] as A | CacheError)
}

async function settle<A>(items: readonly { readonly done: Done<A> }[], task: Batch<A>): Promise<void> {
  const results = await task()
  items.forEach((item, index) => item.done(resultAt(results, index)))
}

export class Gateway {
  readonly asks: Batcher<Asked>
  readonly renewals: Batcher<Claim & { readonly done: Done<Standing> }>
  readonly commits: Batcher<Committed>
  readonly releases: Batcher<Release & { readonly done: Done<Standing> }>
  /** One batcher for all kinds, so that writes are sent in the order they were made. */
  readonly writes: Batcher<WriteRequest>
  readonly #hub: Hub
  readonly #session: Session
  readonly #space: Space
  readonly #tagged: boolean

  constructor(hub: Hub, space: Space, tagged: boolean) {
    const { session } = hub
    const defer = (flush: () => void): void => session.defer(flush)
    this.#hub = hub
    this.#session = session
    this.#space = space
    this.#tagged = tagged
    this.asks = new Batcher(defer, (items) => this.#acquire(items))
    this.renewals = new Batcher(defer, (items) => settle(items, session.renew(space, items)))
    this.commits = new Batcher(defer, (items) =>
      tagged ? this.#commitTagged(items) : settle(items, session.commit(space, items)),
    )
    this.releases = new Batcher(defer, (items) => settle(items, session.release(space, items)))
    this.writes = new Batcher(defer, (items) => this.#write(items))
  }

  async #checkTags(entries: readonly Tagging[], lifeMs = 0): Promise<TagReport | CacheError> {
    const report = await this.#session.checkTags(
      this.#hub.token(),
      lifeMs + this.#space.commitWithinMs,
      entries,
    )()
    return report._tag === 'Left' ? report.left : report.right
  }

  async #acquire(items: readonly Asked[]): Promise<void> {
    const acquiring = this.#session.acquire(this.#space, this.#hub.token(), items)()
    const head = this.#tagged ? await this.#checkTags([]) : UNTAGGED
    const results = await acquiring

    // Entries that are as new as the table need no second look, and those are all of them until a tag is invalidated.
    const doubtful = new Map<Reply, Tagging>()
    for (const reply of results._tag === 'Right' ? results.right : []) {
      if (reply instanceof CacheError || head instanceof CacheError) continue
      const tagging = reply.entry?.tagging
      if (tagging && tagging.tags.length > 0 && tagging.mark !== head.mark) doubtful.set(reply, tagging)
    }
    const report = doubtful.size > 0 ? await this.#checkTags([...doubtful.values()]) : head

    let judged = 0
    items.forEach((item, index) => {
      const reply = resultAt(results, index)
      if (reply instanceof CacheError) return item.done(reply, '', false)
      if (report instanceof CacheError) {
        if (reply._tag === 'Granted') this.#giveBack({ id: item.id, lease: reply.lease })
        return item.done(report, '', false)
      }
      // An entry stored before the resource had tags could never be invalidated by one.
      const untagged = this.#tagged && reply.entry !== undefined && !reply.entry.tagging
      item.done(reply, report.mark, untagged || (doubtful.has(reply) && !report.valid[judged++]))
    })
  }

  /** The table is in another slot than the records, so it is asked first: only a value that outlived its load is stored. */
  async #commitTagged(items: readonly Committed[]): Promise<void> {
    const contents = items.map(({ content }) => content)
    const lifeMs = Math.max(...contents.map((c) => c.freshMs + c.staleMs + c.errorMs))
    const report = await this.#checkTags(
      contents.flatMap(({ tagging }) => tagging ?? []),
      lifeMs,
    )
    if (report instanceof CacheError) {
      for (const item of items) this.#giveBack(item)
      for (const item of items) item.done(report)
      return
    }

    const stands = (index: number): boolean =>
      report.valid[index] !== false || contents[index]?.tagging?.tags.length === 0
    const commits = items.map((item, index) => (stands(index) ? item : { ...item, content: TOMBSTONE }))
    const results = await this.#session.commit(this.#space, commits)()
    items.forEach((item, index) => item.done(stands(index) && resultAt(results, index)))
  }

  #giveBack({ id, lease }: Claim): void {
    this.releases.add({ id, lease, backoff: undefined, done: () => {} })
  }

  async #write(items: readonly WriteRequest[]): Promise<void> {
    const runs: WriteRequest[][] = []
    for (const item of items) {
      const run = runs.at(-1)
      if (run?.[0]?.kind === item.kind) run.push(item)
      else runs.push([item])
    }
    await Promise.all(runs.map((run) => this.#writeRun(run)))
  }

  async #writeRun(items: readonly WriteRequest[]): Promise<void> {
    const { kind } = items[0] as WriteRequest
    const ids = items.map(({ id }) => id)
    if (kind !== 'set') return settle<true>(items, this.#session.invalidate(this.#space, kind, ids))
    const fencing = this.#session.write(this.#space, this.#hub.token(), ids)()
    const head = this.#tagged ? await this.#checkTags([]) : UNTAGGED
    const results = await fencing
    items.forEach((item, index) => {
      const lease = resultAt(results, index)
      if (lease instanceof CacheError) item.done(lease)
      else item.done(head instanceof CacheError ? head : { lease, mark: head.mark })
    })
  }
}
