// Runs a script over many keys: in chunks on one server, and key by key, in one write to each node, on a Cluster.
import { CacheError } from '../machine/errors.js'
import type { Lane } from './lane.js'
import type { Topology } from './topology.js'

/** These keep one script from holding up Redis for long. */
const MOST_KEYS = 128
const MOST_BYTES = 1024 * 1024

export interface Job<I, O> {
  readonly lua: string
  readonly items: readonly I[]
  /** Results that are known already, by index. A script for only such a key is not run. */
  readonly settled?: readonly (O | CacheError | undefined)[]
  keyOf(item: I): string
  bytesOf?(item: I): number
  /** `first` is the index of the chunk's first item. */
  args(chunk: readonly I[], first: number): string[]
  /** It may give results for only the first items, and the script is then run again for the rest. */
  parse(reply: unknown, chunk: readonly I[], first: number): (O | CacheError)[]
  /** Sends it even when the breaker is open, because it gives back a lease. */
  readonly always?: boolean
  /** Gets the results that come after their caller was told that Redis is unavailable. */
  onLate?(results: readonly (O | CacheError)[], chunk: readonly I[]): void
}

export async function runJob<I, O>(topology: Topology, job: Job<I, O>): Promise<(O | CacheError)[]> {
  const { items } = job
  const mostKeys = topology.cluster ? 1 : MOST_KEYS
  const corked = new Map<Lane, { uncork(): void } | undefined>()
  const running: Promise<(O | CacheError)[]>[] = []
  for (let first = 0; first < items.length;) {
    let end = first
    let bytes = 0
    for (; end < items.length && end - first < mostKeys && bytes < MOST_BYTES; end++) {
      bytes += job.bytesOf?.(items[end] as I) ?? 0
    }
    const chunk = items.slice(first, end)
    const keys = chunk.map((item) => job.keyOf(item))
    const lane = topology.laneOf(keys[0] as string)
    if (topology.cluster && !corked.has(lane)) {
      const stream = lane.connection?.stream
      stream?.cork()
      corked.set(lane, stream)
    }
    running.push(runChunk(topology, job, lane, { chunk, keys, first, bytes }))
    first = end
  }
  for (const stream of corked.values()) stream?.uncork()
  return running.length === 1
    ? (running[0] as Promise<(O | CacheError)[]>)
    : (await Promise.all(running)).flat()
}

interface Chunk<I> {
  readonly chunk: readonly I[]
  readonly keys: readonly string[]
  readonly first: number
  readonly bytes: number
}

async function runChunk<I, O>(
  topology: Topology,
  job: Job<I, O>,
  lane: Lane,
  { chunk, keys, first, bytes }: Chunk<I>,
): Promise<(O | CacheError)[]> {
  const settled = chunk.length === 1 ? job.settled?.[first] : undefined
  if (settled !== undefined) return [settled]
  const onLate = job.onLate && ((late: unknown) => job.onLate?.(job.parse(late, chunk, first), chunk))
  const reply =
    (job.always ? undefined : lane.error) ??
    (await lane.await(topology.script(job.lua, keys, job.args(chunk, first)), bytes, onLate))
  if (reply instanceof CacheError) return chunk.map(() => reply)

  const results = job.parse(reply, chunk, first)
  const done = results.length
  if (done === chunk.length) return results
  const rest = { chunk: chunk.slice(done), keys: keys.slice(done), first: first + done, bytes }
  return results.concat(await runChunk(topology, job, lane, rest))
}

/** Runs a script on one key. */
export async function runOne(
  topology: Topology,
  lua: string,
  key: string,
  args: readonly string[],
): Promise<unknown> {
  const lane = topology.laneOf(key)
  return lane.error ?? lane.await(topology.script(lua, [key], args))
}
