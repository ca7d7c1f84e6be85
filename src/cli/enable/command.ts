import { toEnable } from '../../control/switch/positions.js'
import { EVERY_RESOURCE } from '../../store/port.js'
import type { Target } from '../cache.js'
import { withFleet } from '../fleet.js'
import { checkNames } from '../names/check.js'
import type { Outcome } from '../outcome.js'
import { quoted } from '../printable.js'
import { checkResource, describeDisabled, switchAt, switched } from '../switch.js'

export async function enable(
  target: Omit<Target, 'cluster'>,
  resource: string | undefined,
): Promise<Outcome> {
  checkResource(resource)
  return withFleet(target, async (fleet) => {
    const before = await switchAt(target)
    // What has been disabled for long has no records left, and perhaps no process that knows its name.
    const isKnown = resource === undefined ? before.size > 0 : before.has(resource)
    const mistake = isKnown ? undefined : await checkNames(fleet, target, resource)
    if (mistake) return mistake
    await fleet.cache.enable(resource)
    const wasOff = toEnable(before, resource ?? EVERY_RESOURCE).length > 0
    const what = resource === undefined ? describeDisabled(before) : quoted(resource)
    const unchanged = what === undefined ? 'Nothing was disabled.' : `${what} was not disabled.`
    return switched(target, await switchAt(target), wasOff ? `Invalidated and enabled ${what}.` : unchanged)
  })
}
