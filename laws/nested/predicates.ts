// The laws of nested loaders, transactions and replicas. Each gives what is wrong with one reading, if anything is.
import type { NestedLaw } from '../violation.js'
import type { Value } from './application.js'
import type { History, Reading, Update } from './simulate.js'

type Predicate = (reading: Reading, history: History) => string | undefined

const CONFIRMED_MS = 3000

const valueOf = ({ outcome }: Reading): Value => (typeof outcome === 'object' ? outcome : [])

/** The updates that the reading's value lacks, and that it would have had to show if it had heard of them. */
function missedBy(reading: Reading, { updates, scenario, cutOff }: History): Update[] {
  const takesStale = !reading.fresh && scenario.staleMs > 0
  return updates.filter(({ row, version, write, committed }) => {
    // A `set` and another write at once are ordered by their arrival, and either order is right.
    const racing = (other: Update): boolean =>
      other.write === 'set' &&
      other.row === row &&
      other.version < version &&
      (other.settled?.order ?? Infinity) > committed.order
    if (updates.some(racing)) return false
    if (takesStale && (write === 'markStale' || write === 'refresh' || scenario.lagMs > 0)) return false
    // A `refresh` is a read. Without the store it tells nobody.
    if (write === 'refresh' && cutOff) return false
    return valueOf(reading).some(([own, had]) => own === row && had >= 0 && had < version)
  })
}

/** How long after a write another process may still serve the old value. An emission may also wait for a heartbeat. */
const boundMs = ({ kind }: Reading, { scenario, cutOff }: History): number =>
  Math.max(CONFIRMED_MS, cutOff ? scenario.offlineMs : 0) +
  (kind === 'emission' ? 6 * scenario.network.latencyMs : 0)

const lacks = ({ write, row, version }: Update): string =>
  `lacks version ${version} of row ${row}, after ${write}`

export const PREDICATES: Readonly<Record<NestedLaw, Predicate>> = {
  'parts-follow'(reading, history) {
    if (reading.kind === 'last emission' && reading.outcome === 'Expired')
      return 'has no value although the faults have stopped'
    if (history.scenario.lagMs > 0) return undefined
    const missed = missedBy(reading, history).find(({ process, settled, applied = Infinity }) =>
      process === reading.process
        ? settled && settled.order < reading.began.order
        : applied + boundMs(reading, history) < reading.began.at,
    )
    return missed && lacks(missed)
  },

  'no-mix'(reading, { scenario, cutOff, flushed, updates }) {
    // Otherwise a row can be loaded again before its write arrives, and nothing tells the two values apart.
    const onlyByWrites = scenario.rowFreshMs >= 3_600_000 && scenario.lagMs === 0 && !cutOff && !flushed
    if (reading.kind === 'read' || !onlyByWrites) return undefined
    const value = valueOf(reading)
    const mixed = value.find(
      ([row, version]) =>
        updates.filter((update) => update.row === row).length === 1 &&
        value.some(([other, had]) => other === row && had !== version),
    )
    return mixed && `shows two versions of row ${mixed[0]}`
  },

  'private-transactions'(reading) {
    const { transaction } = reading
    const foreign = valueOf(reading).find(([, version]) => version < 0 && version !== transaction?.version)
    if (foreign) return `has an uncommitted version of row ${foreign[0]}`
    const own =
      transaction?.written &&
      valueOf(reading).find(([row, version]) => row === transaction.row && version !== transaction.version)
    return own ? "lacks its own transaction's update" : undefined
  },

  'replica-lag'(reading, history) {
    const { lagMs, loadMs } = history.scenario
    // The store remembers the write, so this needs the store.
    if (lagMs === 0 || history.cutOff || history.flushed) return undefined
    // Whoever waits for a load gets its value, however short its life, and a page waits for a chain of loads.
    const slackMs =
      boundMs(reading, history) +
      12 * loadMs +
      (history.scenario.steps.some(({ op }) => op === 'stall') ? 25_000 : 0)
    const missed = missedBy(reading, history).find(
      ({ applied = Infinity }) => applied + lagMs + slackMs < reading.began.at,
    )
    return missed && lacks(missed)
  },

  'nested-progress'({ kind, outcome }) {
    if (kind === 'circle') return outcome === 'CircularLoad' ? undefined : 'was not refused as a circle'
    return kind === 'read' && typeof outcome !== 'object' ? 'gave no value' : undefined
  },
}
