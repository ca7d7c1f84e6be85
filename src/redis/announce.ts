// Publishing what a job changed. Each script publishes for its own keys, except in a batch on a Cluster: there a
// script has one key and every message is relayed to every node, so one notice follows the whole batch.
import { CacheError } from '../machine/errors.js'
import { type Job, type Keyed, type Results, runJob } from './batches.js'
import { ANNOUNCE } from './scripts/signals.js'
import type { Topology } from './topology.js'

export interface Announcement {
  about(items: readonly Keyed[]): [channel: string, notice: string]
  /** Whether the job has failed if this cannot be published. */
  readonly required: boolean
}

/** Runs a job whose script publishes if its arguments end with a channel and a notice. */
export function runAnnounced<I extends Keyed, O>(
  topology: Topology,
  job: Job<I, O>,
  announcement: Announcement,
): Promise<Results<O>> {
  if (topology.cluster && job.items.length > 1) return runThenAnnounce(topology, job, announcement)
  return runJob(topology, {
    ...job,
    args: (chunk, serial) => job.args(chunk, serial).concat(announcement.about(chunk)),
  })
}

async function runThenAnnounce<I extends Keyed, O>(
  topology: Topology,
  job: Job<I, O>,
  announcement: Announcement,
): Promise<Results<O>> {
  const announce = (items: readonly I[]): Promise<unknown> => {
    // This key's node has just answered.
    const key = job.stem + (items[0] as I).id
    const lane = topology.laneOf(key)
    return lane.await(topology.script(lane, ANNOUNCE, [key], announcement.about(items)))
  }
  const results = await runJob(topology, {
    ...job,
    onUnclaimed(late, chunk) {
      void announce(chunk)
      job.onUnclaimed?.(late, chunk)
    },
  })

  // A refusal counts, because a refused commit has still freed its lease.
  const answered = job.items.filter((_, index) => !isOutage(results[index]))
  if (answered.length === 0) return results
  const announcing = announce(answered)
  const outcome = announcement.required ? await announcing : undefined
  if (!(outcome instanceof CacheError)) return results
  job.onUnclaimed?.(results, job.items)
  return results.map((result) => (result instanceof CacheError ? result : outcome))
}

const isOutage = (result: unknown): boolean =>
  result instanceof CacheError && result._tag === 'StoreUnavailable'
