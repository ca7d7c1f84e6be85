// The off switch, as the commands read and show it.
import { namesOff, type Positions, positionsIn } from '../control/switch/positions.js'
import { readRecord, SWITCH, SWITCH_ID } from '../control/switch/record.js'
import { CacheError } from '../index.js'
import { entryInRecord, valueItemOf } from '../redis/records/format.js'
import { EVERY_RESOURCE } from '../store/port.js'
import type { Fleet } from './fleet.js'
import type { Keyspace } from './keyspace.js'
import type { CacheName } from './names/census.js'
import { listed } from './numbers.js'
import type { Outcome } from './outcome.js'
import { quoted } from './printable.js'
import { keyAt, stemOf } from './records.js'

/** It only reads, and needs no cache. */
export async function readSwitch(keyspace: Keyspace, cache: CacheName): Promise<Positions> {
  const key = keyAt(stemOf(cache), { resource: SWITCH.resource, id: SWITCH_ID })
  const record = await keyspace.at(key, (client) => client.getBuffer(key))
  return positionsIn(record ? entryInRecord(record, valueItemOf(SWITCH.version), 0)?.text : undefined)
}

/** `except` has the resources that were enabled after all had been disabled. */
export function disabledIn(positions: Positions) {
  const off = namesOff(positions)
  const all = off.includes(EVERY_RESOURCE)
  const except = all ? [...positions.keys()].filter((name) => !off.includes(name)) : []
  return { all, resources: off.filter((name) => name !== EVERY_RESOURCE).sort(), except: except.sort() }
}

/** What is disabled, such as `"price" and "stock"`, or nothing. */
export function describeDisabled(positions: Positions): string | undefined {
  const { all, resources, except } = disabledIn(positions)
  if (all) return `every resource${except.length > 0 ? ` except ${listed(except.map(quoted))}` : ''}`
  return resources.length > 0 ? listed(resources.map(quoted)) : undefined
}

/** The outcome of `disable` or `enable`: what it has done, and the state that this leaves. */
export async function switched({ core }: Fleet, { prefix }: CacheName, done: string): Promise<Outcome> {
  const positions = await readRecord(core)
  if (positions instanceof CacheError) throw positions
  const [disabled, under] = [describeDisabled(positions), `under the prefix ${quoted(prefix)}`]
  const state = disabled ? `Disabled ${under}: ${disabled}.` : `Nothing is disabled ${under}.`
  return { ok: true, data: { prefix, disabled: disabledIn(positions) }, text: `${done}\n${state}` }
}
