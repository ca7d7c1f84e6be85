import type { Emission, Load, Read, Seen, Watch, Write } from './history.js'
import { resourceOf } from './keys.js'
import type { Sighting } from './sightings.js'

export const ms = (value: number): string => `${Math.round(value)} ms`

export const valueName = ({ source }: Seen): string =>
  source === undefined ? 'undefined' : `value #${source}`

/** How a fact is named in messages and on the timeline. */
export function nameOf(fact: Read | Load | Write | Watch): string {
  const nested = 'within' in fact && fact.within ? ` for #${fact.within.join(' and #')}` : ''
  const inTransaction = ('transaction' in fact && fact.transaction) || ('held' in fact && fact.held)
  const call = (name: string, argument: unknown): string =>
    `${name}(${String(argument)}) #${fact.id}${nested}${inTransaction ? ' of a transaction' : ''}`
  switch (fact._tag) {
    case 'Read':
      return fact.mode === 'fresh' ? call('get', `${fact.keys[0]}, fresh`) : call(fact.mode, fact.keys)
    case 'Load':
      return call('load', fact.key)
    case 'Watch':
      return call(fact.stream, fact.key)
    case 'Write':
      return call(
        fact.kind,
        { invalidateAll: resourceOf(fact.key), invalidateTag: fact.tag }[fact.kind as string] ?? fact.key,
      )
  }
}

export const inProcess = (fact: Read | Load | Write | Watch): string => `${nameOf(fact)} in p${fact.process}`

export function told({ by, how, seen, asFresh, whole }: Sighting): string {
  const verb = { read: 'got', emitted: 'gave', held: 'still showed', previous: 'had as previous' }[how]
  return `${inProcess(by)} ${verb} ${whole ? `value #${whole.id}, built from ` : ''}${valueName(seen)}${asFresh && how !== 'read' ? ' as Fresh' : ''}`
}

export const stateName = ({ state, detail, value }: Emission): string =>
  [state === 'Value' ? '' : state, detail && `(${detail})`, value && valueName(value)]
    .filter(Boolean)
    .join(' ')
