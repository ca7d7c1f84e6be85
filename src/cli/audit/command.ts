import { DEFAULT_RATE } from '../../control/audit/audit.js'
import { HIGHEST_RATE, type Request } from '../../control/audit/question.js'
import { isOff } from '../../control/switch/positions.js'
import type { Target } from '../cache.js'
import { durationOf } from '../flags.js'
import { withFleet } from '../fleet.js'
import { checkNames } from '../names/check.js'
import { type Outcome, UsageError } from '../outcome.js'
import { describeDisabled, disabledIn, readSwitch } from '../switch.js'
import { follow } from './follow.js'
import { outcomeOf } from './report.js'

export interface Flags {
  readonly for?: string
  readonly rate?: string
  readonly ignore?: readonly string[]
  readonly values?: boolean
  readonly repair?: boolean
}

function lengthOf(text: string): number {
  const ms = durationOf('--for', text)
  if (ms >= 1000 && ms < Infinity) return ms
  throw new UsageError('--for must be a second or more, and finite, such as 30s or 5m.')
}

function rateOf(text: string): number {
  const rate = Number(text)
  if (Number.isInteger(rate) && rate >= 1 && rate <= HIGHEST_RATE) return rate
  throw new UsageError(`--rate must be a whole number from 1 to ${HIGHEST_RATE}.`)
}

export async function audit(
  target: Target,
  resource: string | undefined,
  flags: Flags,
  progress: (step: string) => void,
): Promise<Outcome> {
  const request: Request = {
    resource: resource ?? null,
    forMs: lengthOf(flags.for ?? '30s'),
    rate: flags.rate === undefined ? DEFAULT_RATE : rateOf(flags.rate),
    ignored: flags.ignore ?? [],
    values: flags.values ?? false,
    repair: flags.repair ?? false,
  }
  return withFleet(target, async (fleet) => {
    const { mistake } = await checkNames(fleet, target, resource)
    if (mistake) return mistake
    const positions = await readSwitch(fleet.keyspace, target)
    const { all, except } = disabledIn(positions)
    if (resource === undefined ? all && except.length === 0 : isOff(positions, resource))
      throw new Error(
        `Caching is disabled for ${describeDisabled(positions)}, so no stored value is served, and none can be checked. ` +
          '`inspect --value` still shows them.',
      )
    return outcomeOf(request, await follow(fleet.core, request, progress), describeDisabled(positions))
  })
}
