// What each key does.
import type { Snapshot } from './monitor.js'
import { SORTS, sorted } from './order.js'
import type { Position } from './screens.js'

const PAGE = 10
const STEPS = new Map([
  ['up', -1],
  ['k', -1],
  ['down', 1],
  ['j', 1],
  ['pageup', -PAGE],
  ['pagedown', PAGE],
  ['space', PAGE],
  ['home', -Infinity],
  ['end', Infinity],
])

const within = (index: number, count: number): number => Math.max(0, Math.min(index, count - 1))

/** `key` is a name of `node:readline`. */
export function afterKey(
  position: Position,
  key: string,
  { resources, processes, redis }: Snapshot,
): Position {
  const { screen, sort, selected, cursor } = position
  const names = sorted(resources, sort).map(({ name }) => name)
  const index = Math.max(0, names.indexOf(selected ?? ''))
  const open = (other: Position['screen']): Position => ({
    ...position,
    screen: other === screen ? 'overview' : other,
    cursor: 0,
  })
  const step = STEPS.get(key)
  if (step !== undefined) {
    if (screen === 'overview') return { ...position, selected: names[within(index + step, names.length)] }
    const count = screen === 'redis' ? (redis?.shares.length ?? 0) : processes.length
    return { ...position, cursor: within(cursor + step, count) }
  }
  switch (key) {
    case 'return':
    case 'right':
      return screen === 'overview' && names.length > 0
        ? { ...open('resource'), selected: names[index] }
        : position
    case 'escape':
    case 'left':
    case 'backspace':
      return open('overview')
    case 'p':
      return open('processes')
    case 'r':
      return open('redis')
    case 's':
      return { ...open('overview'), selected: undefined, sort: SORTS[SORTS.indexOf(sort) + 1] ?? 'reads' }
    default:
      return position
  }
}
