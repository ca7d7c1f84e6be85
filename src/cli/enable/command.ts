import { toEnable } from '../../control/switch/positions.js'
import { EVERY_RESOURCE } from '../../store/port.js'
import type { Target } from '../cache.js'
import { checkResource } from '../flags.js'
import { withFleet } from '../fleet.js'
import { checkNames } from '../names/check.js'
import type { Outcome } from '../outcome.js'
import { quoted } from '../printable.js'
import { describeDisabled, readSwitch, switched } from '../switch.js'

export async function enable(target: Target, resource: string | undefined): Promise<Outcome> {
  checkResource(resource)
  return withFleet(target, async (fleet) => {
    const before = await readSwitch(fleet.keyspace, target)
    // What has been disabled for long has no records left, and perhaps no process that knows its name.
    const isKnown = resource === undefined ? before.size > 0 : before.has(resource)
    const mistake = isKnown ? undefined : (await checkNames(fleet, target, resource)).mistake
    if (mistake) return mistake
    await fleet.cache.enable(resource)
    const wasOff = toEnable(before, resource ?? EVERY_RESOURCE).length > 0
    const what = resource === undefined ? describeDisabled(before) : quoted(resource)
    const unchanged = what === undefined ? 'There was nothing to enable.' : `${what} was not disabled.`
    return switched(fleet, target, wasOff ? `Invalidated and enabled ${what}.` : unchanged)
  })
}
