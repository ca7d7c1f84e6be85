// Runs a script over many keys: in chunks on one server, and key by key on a Cluster, in one write to each node.
import { CacheError } from '../../machine/errors.js'
import type { Commands } from '../connections/commands.js'
import type { PrimaryClient } from '../connections/primary-client.js'
import type { Topology } from '../connections/topology.js'
import { ANNOUNCE } from '../scripts/signals.js'

/** These keep one script from holding up Redis for long. */
const MOST_KEYS = 128
const MOST_BYTES = 1024 * 1024

export interface Keyed {
  readonly id: string
}

export type Results<O> = (O | CacheError)[]

export interface Job<I extends Keyed, O> {
  readonly lua: string
  /** What each item's key starts with. */
  readonly stem: string
  readonly items: readonly I[]
  /** Gives no script the same key twice, so that all its keys can share one token. */
  readonly distinct?: boolean
  bytesOf?(item: I): number
  /** `serial` tells the job's chunks apart. */
  args(chunk: readonly I[], serial: number): string[]
  /** The script is run again for the items that it gives no result for. */
  parse(reply: unknown, chunk: readonly I[], serial: number): (O | CacheError | undefined)[]
  readonly notice?: {
    /** The notice up to its ids. */
    readonly start: string
    /** Whether the job has failed if this cannot be published. */
    readonly required: boolean
    /** A result that nobody needs to hear of. */
    readonly quiet?: O
    /** Another notice, which comes first, for the items with this result. */
    readonly also?: { readonly start: string; readonly result: O }
    /** The time of the write that gave this result. */
    timeOf?(result: O): number
    /** Has each script publish, since only it knows whether it has changed anything. */
    readonly eachAlone?: boolean
  }
  /** Sends it even when the breaker is open, because it gives back a lease. */
  readonly always?: boolean
  /** Gets the results in whose place the caller was given an error, such as those that come late. */
  onUnclaimed?(results: readonly (O | CacheError | undefined)[], chunk: readonly I[]): void
}

/** What one run of the script takes. */
interface Chunk<I> {
  readonly serial: number
  readonly items: I[]
  /** Where the items are in the job. */
  readonly indexes: number[]
  bytes: number
}

export async function runJob<I extends Keyed, O>(topology: Topology, job: Job<I, O>): Promise<Results<O>> {
  const results = job.items.map(() => undefined) as Results<O>
  await topology.byNode(
    chunksOf(job, topology.sharded ? 1 : MOST_KEYS),
    ({ items }) => job.stem + (items[0] as I).id,
    (node, chunks) => runChunks(topology, job, node, chunks, results),
  )
  return results
}

function chunksOf<I extends Keyed, O>(job: Job<I, O>, mostKeys: number): Chunk<I>[] {
  const chunks: Chunk<I>[] = []
  const ids = job.distinct && mostKeys > 1 ? new Set<string>() : undefined
  job.items.forEach((item, index) => {
    const chunk = chunks.at(-1)
    const bytes = job.bytesOf?.(item) ?? 0
    if (chunk && chunk.items.length < mostKeys && chunk.bytes < MOST_BYTES && !ids?.has(item.id)) {
      chunk.items.push(item)
      chunk.indexes.push(index)
      chunk.bytes += bytes
    } else {
      chunks.push({ serial: index, items: [item], indexes: [index], bytes })
      ids?.clear()
    }
    ids?.add(item.id)
  })
  return chunks
}

/**
 * A script publishes for its own keys, except in a batch on a Cluster. There a script has one key and every message is
 * relayed to every node, so one notice follows all the replies of a node.
 */
async function runChunks<I extends Keyed, O>(
  topology: Topology,
  job: Job<I, O>,
  node: PrimaryClient,
  chunks: readonly Chunk<I>[],
  results: Results<O>,
): Promise<void> {
  const { notice, stem } = job
  const announcesLater =
    notice !== undefined && !notice.eachAlone && topology.slots !== undefined && chunks.length > 1
  const idAt = String(Buffer.byteLength(topology.keyPrefix + stem) + 1)
  const send = (commands: Commands, n: number): Promise<unknown> => {
    const { items, serial } = chunks[n] as Chunk<I>
    const args = job.args(items, serial)
    const keys = items.map(({ id }) => stem + id)
    return topology.script(commands, job.lua, keys, (channel, redirected) =>
      notice && (redirected || !announcesLater) ? [...args, channel, notice.start, idAt] : args,
    )
  }
  const publish = (start: string | undefined, items: readonly I[], at = Infinity): Promise<unknown> => {
    const message = `${start}${JSON.stringify(items.map(({ id }) => id))}${at < Infinity ? `,${at}` : ''}]`
    const keys = [stem + (items[0] as I).id]
    return node.requestOne((commands) =>
      topology.script(commands, ANNOUNCE, keys, (channel) => [message, channel]),
    )
  }
  const announce = (
    items: readonly I[],
    outcomes: readonly (O | CacheError | undefined)[],
  ): Promise<unknown> => {
    const also = notice?.also
    const special = also ? items.filter((_, index) => outcomes[index] === also.result) : []
    if (special.length > 0) void publish(also?.start, special)
    const times = outcomes.map(
      (each) => (each && !(each instanceof CacheError) && notice?.timeOf?.(each)) || Infinity,
    )
    return publish(
      notice?.start,
      items,
      times.reduce((a, b) => Math.min(a, b)),
    )
  }
  const onLate = (reply: unknown, n: number): void => {
    const { items, serial } = chunks[n] as Chunk<I>
    const outcomes = job.parse(reply, items, serial)
    if (announcesLater) void announce(items, outcomes)
    job.onUnclaimed?.(outcomes, items)
  }
  const mostBytes = chunks.reduce((most, { bytes }) => Math.max(most, bytes), 0)
  const replies = await node.request(chunks.length, send, { bytes: mostBytes, always: job.always, onLate })

  const unfinished: Chunk<I>[] = []
  const changed: number[] = []
  chunks.forEach(({ items, indexes, serial, bytes }, n) => {
    const reply = replies[n]
    const parsed = reply instanceof CacheError ? items.map(() => reply) : job.parse(reply, items, serial)
    const left: number[] = []
    indexes.forEach((index, at) => {
      const result = parsed[at]
      if (result === undefined) return void left.push(index)
      results[index] = result
      // A refusal counts, because a refused commit has still freed its lease.
      if (announcesLater && result !== notice.quiet && !isOutage(result)) changed.push(index)
    })
    if (left.length > 0)
      unfinished.push({ serial, items: left.map((index) => job.items[index] as I), indexes: left, bytes })
  })
  if (unfinished.length > 0) await runChunks(topology, job, node, unfinished, results)
  if (changed.length === 0) return

  const items = changed.map((index) => job.items[index] as I)
  const announcing = announce(
    items,
    changed.map((index) => results[index]),
  )
  const outcome = notice?.required ? await announcing : undefined
  if (!(outcome instanceof CacheError)) return
  job.onUnclaimed?.(
    changed.map((index) => results[index]),
    items,
  )
  for (const index of changed) if (!(results[index] instanceof CacheError)) results[index] = outcome
}

const isOutage = (result: unknown): boolean =>
  result instanceof CacheError && result._tag === 'StoreUnavailable'
