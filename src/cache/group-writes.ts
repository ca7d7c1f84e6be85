// Invalidations of a whole resource or a tag. A group's copies end when the store has answered. Ended any sooner,
// they could be refilled with the old values.
import type { Hub } from './hub.js'
import type { Keyspace } from './keyspace.js'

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
