// `set` and the invalidations: their effect in this process, in the store, and when the store fails.
import { CacheError } from '../machine/errors.js'
import type { Product } from '../machine/model.js'
import type { Cell } from './cell.js'
import type { Fence, WriteKind } from './gateway.js'
import type { Hub } from './hub.js'
import type { Keyspace } from './keyspace.js'

const NAMES = { set: 'set', ended: 'invalidate', marked: 'markStale' } as const

/** Sends one write of one key. A `set` gives its fence. */
export const send = (keyspace: Keyspace, id: string, kind: WriteKind): Promise<Fence | true | CacheError> =>
  new Promise((done) => keyspace.gateway.writes.add({ id, kind, done }))

/** `set` with a product, and otherwise an invalidation. It rejects with the store's error. */
export async function writeKey(
  keyspace: Keyspace,
  id: string,
  change: Product | 'ended' | 'marked',
): Promise<void> {
  const cell = keyspace.cell(id)
  const kind = typeof change === 'string' ? change : 'set'
  const earlier = cell.writing
  let settle!: () => void
  const own = new Promise<void>((resolve) => (settle = resolve))
  const writing = (cell.writing = earlier ? earlier.then(() => own) : own)
  if (kind === 'set') keyspace.hub.sets.add(writing)
  void writing.then(() => {
    keyspace.hub.sets.delete(writing)
    if (cell.writing !== writing) return
    cell.writing = undefined
    cell.restIfIdle()
  })

  const heard = cell.heard + 1
  // Sent before watchers hear of it, so that a write from one of their callbacks comes after this one.
  const sending = send(keyspace, id, kind)
  keyspace.hear(id, kind === 'marked' ? 'marking' : 'ended')
  const alone = (): boolean => !earlier && cell.heard === heard
  const error = typeof change === 'string' ? await sending : await store(cell, change, sending, alone)

  if (error instanceof CacheError) {
    keyspace.hub.replay.oweKey(keyspace, id, error)
    keyspace.hear(id, 'ended')
    settle()
    throw keyspace.blame(error)
  }
  // A process does not hear its own notices, and cannot know in which order the store took overlapping writes.
  if (!alone()) keyspace.hear(id, 'doubted')
  keyspace.meter.note('Write', id, { kind: NAMES[kind] })
  settle()
}

/** The second half of a `set`. A refusal means that a later write has replaced it, which is no failure. */
async function store(
  cell: Cell,
  product: Product,
  fencing: ReturnType<typeof send>,
  alone: () => boolean,
): Promise<unknown> {
  const { id, keyspace } = cell
  const { tagLog, link } = keyspace.hub
  const { position } = tagLog
  const { era } = link
  const fence = await fencing
  if (fence === true || fence instanceof CacheError) return fence
  const sent = { at: keyspace.world().now, era, joined: 0 }
  const verdict = await new Promise((done) => keyspace.gateway.commits.add({ id, ...fence, product, done }))
  if (verdict === true && alone() && !tagLog.endedSince(position, product.tags)) {
    cell.dispatch({ _tag: 'Stored', product, stamp: fence.lease.stamp, sent })
  } else keyspace.hear(id, 'doubted')
  return verdict
}

// A group's copies end when the store has answered. Ended any sooner, they could be refilled with the old values.

export async function invalidateAll(keyspace: Keyspace): Promise<void> {
  const { hub, space, meter } = keyspace
  const result = await hub.writeGroup(hub.session.invalidateAll(space))
  if (result._tag === 'Left') hub.replay.oweAll(keyspace, result.left)
  keyspace.endAll()
  if (result._tag === 'Left') throw keyspace.blame(result.left)
  meter.counts.writes++
  hub.telemetry.emit({ _tag: 'Write', kind: 'invalidateAll', resource: space.resource })
}

export async function invalidateTag(hub: Hub, tag: string): Promise<void> {
  const result = await hub.writeGroup(hub.session.invalidateTag(tag))
  if (result._tag === 'Left') hub.replay.oweTag(tag, result.left)
  hub.endTag(tag)
  if (result._tag === 'Left') throw result.left
  hub.telemetry.emit({ _tag: 'Write', kind: 'invalidateTag', tag })
}
