// The off switch, as the commands read and show it.
import { namesOff, type Positions, positionsIn } from '../control/switch/positions.js'
import { SWITCH, SWITCH_ID } from '../control/switch/record.js'
import { checkName } from '../cache/api/settings.js'
import { entryInRecord, valueItemOf } from '../redis/records/format.js'
import { EVERY_RESOURCE } from '../store/port.js'
import type { Target } from './cache.js'
import { type Keyspace, withKeyspace } from './keyspace.js'
import type { CacheName } from './names/census.js'
import { flagsOf } from './names/check.js'
import { messageOf, type Outcome, UsageError } from './outcome.js'
import { quoted, shellWord } from './printable.js'
import { keyAt, stemOf } from './records.js'

const list = new Intl.ListFormat('en')

/** It only reads, and needs no cache. */
export async function readSwitch(keyspace: Keyspace, cache: CacheName): Promise<Positions> {
  const key = keyAt(stemOf(cache), { resource: SWITCH.resource, id: SWITCH_ID })
  const record = await keyspace.at(key, (client) => client.getBuffer(key))
  return positionsIn(record ? entryInRecord(record, valueItemOf(SWITCH.version), 0)?.text : undefined)
}

export const switchAt = (target: Omit<Target, 'cluster'>): Promise<Positions> =>
  withKeyspace(target.url, (keyspace) => readSwitch(keyspace, target))

export function checkResource(resource: string | undefined): void {
  try {
    if (resource !== undefined) checkName(resource)
  } catch (error) {
    throw new UsageError(messageOf(error))
  }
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
  if (all) return `every resource${except.length > 0 ? ` except ${list.format(except.map(quoted))}` : ''}`
  return resources.length > 0 ? list.format(resources.map(quoted)) : undefined
}

/** The URL is left out, since it may hold a password. */
export const enableCommand = (cache: CacheName, resource?: string): string =>
  `freshet-cache enable <url> ${resource === undefined ? '' : `${shellWord(resource)} `}${flagsOf(cache)}`

/** The outcome of `disable` or `enable`: what it has done, and the state that this leaves. */
export function switched({ prefix }: CacheName, positions: Positions, done: string): Outcome {
  const state = `Disabled under the prefix ${quoted(prefix)}: ${describeDisabled(positions) ?? 'nothing'}.`
  return { ok: true, data: { prefix, disabled: disabledIn(positions) }, text: `${done}\n${state}` }
}
