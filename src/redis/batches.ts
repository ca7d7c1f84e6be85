// Runs a script over many keys: in chunks on one server, and key by key on a Cluster, in one write to each node.
import { CacheError } from '../machine/errors.js'
import type { Lane } from './lane.js'
import type { Topology } from './topology.js'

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
  /** Results that are known already, by index. Their keys are left out. */
  readonly settled?: readonly (O | undefined)[] | undefined
  /** Gives no script the same key twice, so that all its keys can share one token. */
  readonly distinct?: boolean
  bytesOf?(item: I): number
  /** `serial` tells the job's chunks apart, and is the same whatever is settled. */
  args(chunk: readonly I[], serial: number): string[]
  /** It may give results for only the first items, and the script is then run again for the rest. */
  parse(reply: unknown, chunk: readonly I[], serial: number): Results<O>
  /** Sends it even when the breaker is open, because it gives back a lease. */
  readonly always?: boolean
  /** Gets the results in whose place the caller was given an error, such as those that come late. */
  onUnclaimed?(results: Results<O>, chunk: readonly I[]): void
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
  const results = job.items.map((_, index) => job.settled?.[index]) as Results<O>
  await topology.byLane(
    chunksOf(job, topology.cluster ? 1 : MOST_KEYS),
    ({ items }) => job.stem + (items[0] as I).id,
    (lane, chunks) => runChunks(topology, job, lane, chunks, results),
  )
  return results
}

function chunksOf<I extends Keyed, O>(job: Job<I, O>, mostKeys: number): Chunk<I>[] {
  const chunks: Chunk<I>[] = []
  const ids = job.distinct && mostKeys > 1 ? new Set<string>() : undefined
  let serial = 0
  let chunk: Chunk<I> | undefined
  job.items.forEach((item, index) => {
    if (index - serial === mostKeys || (chunk && chunk.bytes >= MOST_BYTES) || ids?.has(item.id)) {
      serial = index
      chunk = undefined
      ids?.clear()
    }
    ids?.add(item.id)
    if (job.settled?.[index] !== undefined) return
    const bytes = job.bytesOf?.(item) ?? 0
    if (chunk) {
      chunk.items.push(item)
      chunk.indexes.push(index)
      chunk.bytes += bytes
    } else chunks.push((chunk = { serial, items: [item], indexes: [index], bytes }))
  })
  return chunks
}

async function runChunks<I extends Keyed, O>(
  topology: Topology,
  job: Job<I, O>,
  lane: Lane,
  chunks: readonly Chunk<I>[],
  results: Results<O>,
): Promise<void> {
  const send = ({ items, serial }: Chunk<I>): Promise<unknown> =>
    topology.script(
      lane,
      job.lua,
      items.map(({ id }) => job.stem + id),
      job.args(items, serial),
    )
  const onLate = (reply: unknown, n: number): void => {
    const { items, serial } = chunks[n] as Chunk<I>
    job.onUnclaimed?.(job.parse(reply, items, serial), items)
  }
  const mostBytes = chunks.reduce((most, { bytes }) => Math.max(most, bytes), 0)
  const replies =
    lane.error && !job.always
      ? chunks.map(() => lane.error)
      : await lane.awaitAll(lane.sendAll(chunks, send), mostBytes, onLate)

  const unfinished: Chunk<I>[] = []
  chunks.forEach((chunk, n) => {
    const { items, indexes, serial } = chunk
    const reply = replies[n]
    const parsed = reply instanceof CacheError ? items.map(() => reply) : job.parse(reply, items, serial)
    parsed.forEach((result, at) => (results[indexes[at] as number] = result))
    const done = parsed.length
    if (done < items.length)
      unfinished.push({ ...chunk, items: items.slice(done), indexes: indexes.slice(done) })
  })
  if (unfinished.length > 0) await runChunks(topology, job, lane, unfinished, results)
}

/** Runs a script on one key. */
export function runOne(
  topology: Topology,
  lua: string,
  key: string,
  args: readonly string[],
): Promise<unknown> {
  const lane = topology.laneOf(key)
  return lane.error ? Promise.resolve(lane.error) : lane.await(topology.script(lane, lua, [key], args))
}
