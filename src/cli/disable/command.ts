import type { Target } from '../cache.js'
import { withFleet } from '../fleet.js'
import { checkNames } from '../names/check.js'
import type { Outcome } from '../outcome.js'
import { quoted } from '../printable.js'
import { checkResource, enableCommand, switchAt, switched } from '../switch.js'

export async function disable(
  target: Omit<Target, 'cluster'>,
  resource: string | undefined,
): Promise<Outcome> {
  checkResource(resource)
  return withFleet(target, async (fleet) => {
    const mistake = await checkNames(fleet, target, resource)
    if (mistake) return mistake
    await fleet.cache.disable(resource)
    const what = resource === undefined ? '' : ` of ${quoted(resource)}, or one that is built from it`
    const done =
      `Within 3 s, no process serves a stored value${what}.\n` +
      `To undo this: ${enableCommand(target, resource)}`
    return switched(target, await switchAt(target), done)
  })
}
