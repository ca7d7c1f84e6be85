import type { Target } from '../cache.js'
import { checkResource } from '../flags.js'
import { withFleet } from '../fleet.js'
import { checkNames, commandLine } from '../names/check.js'
import type { Outcome } from '../outcome.js'
import { quoted } from '../printable.js'
import { switched } from '../switch.js'

const NO_ANSWER =
  'But no process answered. Check the URL and the prefix, and that none runs release 0.2.0, which ignores this.\n'

export async function disable(target: Target, resource: string | undefined): Promise<Outcome> {
  checkResource(resource)
  return withFleet(target, async (fleet) => {
    const { mistake, answered } = await checkNames(fleet, target, resource)
    if (mistake) return mistake
    await fleet.cache.disable(resource)
    const what = resource === undefined ? '' : ` of ${quoted(resource)}, or one that is built from it`
    const done =
      `Within 3 s, no process serves a stored value${what}.\n` +
      (answered ? '' : NO_ANSWER) +
      `To undo this: ${commandLine('enable', target, resource)}`
    return switched(fleet, target, done)
  })
}
