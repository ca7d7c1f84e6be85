// What an engineer must see first, wherever its row is.
import { flagsOf } from '../names/check.js'
import { counted } from '../numbers.js'
import { amount } from './format.js'
import type { Snapshot } from './monitor.js'
import { sorted } from './order.js'
import type { Health } from './roster.js'
import { processName } from './tables.js'
import { shortened, type Span, span } from './text.js'

const MOST_NAMED = 3
const NAME_CELLS = 28

const short = (name: string): string => shortened(span(name).text, NAME_CELLS)

/** No alert if there is nothing to name. */
function naming(problem: string, names: readonly string[], tone: 'bad' | 'warn'): Span[] {
  const more = names.length > MOST_NAMED ? ` and ${names.length - MOST_NAMED} more` : ''
  return names.length === 0
    ? []
    : [span(`! ${problem}: ${names.slice(0, MOST_NAMED).join(', ')}${more}`, tone)]
}

function whyNobody({ unheard, redis }: Snapshot): string {
  const others = redis?.otherCaches.slice(0, MOST_NAMED).map(flagsOf) ?? []
  if (unheard > 0)
    return `${counted(unheard, 'cache listens', 'caches listen')}: stuck, or of an older release.`
  if (others.length > 0) return `Did you mean ${others.join(' or ')}?`
  return 'Check --prefix, --key-prefix and the URL. A process connects when it first uses its cache.'
}

function nobodyAnswers(snapshot: Snapshot): Span[] {
  const { at, processes, prefix } = snapshot
  if (at === null || processes.length > 0) return []
  return [span(`! No process answers under the prefix "${prefix}". ${whyNobody(snapshot)}`, 'warn')]
}

function switchedOff({ disabled: { all, resources, except } }: Snapshot): Span[] {
  if (!all) return naming('Caching is disabled', resources.map(short), 'warn')
  const problem = 'Caching is disabled for every resource'
  return except.length > 0
    ? naming(`${problem} except`, except.map(short), 'warn')
    : [span(`! ${problem}`, 'warn')]
}

export function alertsOf(snapshot: Snapshot): Span[] {
  const { error, processes, resources } = snapshot
  if (error) return [...switchedOff(snapshot), span(`! Cannot ask the processes. ${error}`, 'bad')]
  const withHealth = (health: Health): string[] =>
    processes.filter((row) => row.health === health).map((row) => short(processName(row)))
  const failing = sorted(resources, 'errors').filter((row) => row.errorsPerSecond)
  const queuing = sorted(resources, 'queue').filter((row) => row.queuedLoads)
  return [
    ...switchedOff(snapshot),
    ...nobodyAnswers(snapshot),
    ...naming('Silent (stuck, cut off or exited)', withHealth('silent'), 'bad'),
    ...naming('No report that this release can read from', withHealth('unreadable'), 'warn'),
    ...naming('Redis fails reads or writes of', withHealth('unhealthy'), 'bad'),
    ...naming(
      'Loads fail',
      failing.map((row) => `${short(row.name)} (${amount(row.errorsPerSecond)}/s)`),
      'bad',
    ),
    ...naming(
      'Loads wait',
      queuing.map((row) => `${short(row.name)} (${amount(row.queuedLoads)})`),
      'warn',
    ),
  ]
}
