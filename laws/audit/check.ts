// The law `honest-audit`: an audit reports no value that was properly invalidated, and finds one that was not.
import { CONFIRMED_MS, UNANSWERED_MS } from '../fleet/contract.js'
import { type Plan, search } from '../search.js'
import { type Scenario, scenarios } from './scenario.js'
import { FOUND_WITHIN_MS, type History, type Report, simulate, type Written } from './simulate.js'

export interface AuditCoverage {
  writes: number
  /** The writes that were properly invalidated, and the loads that saw a write before its invalidation. */
  proper: number
  races: number
  found: number
}

/** Whether the invalidation was acknowledged in time, and nothing can have undone it. */
function isProper(write: Written, { writes, failovers }: History): boolean {
  const overlaps = (other: Written): boolean =>
    other !== write &&
    other.key === write.key &&
    other.at <= write.doneAt &&
    other.doneAt >= write.at + write.delayMs
  const mayBeLost = failovers.some(({ since, until }) => since <= write.doneAt && write.at <= until)
  return (
    write.doneAt < write.at + CONFIRMED_MS && !mayBeLost && !(write.kind === 'set' && writes.some(overlaps))
  )
}

/** The rows that a report can be about. */
const rowsOf = ({ resource, key }: Report): number[] =>
  resource === 'row' ? [Number(key)] : resource === 'list' ? [0, 1] : [0, 1, 2]

function isJustified(report: Report, history: History): boolean {
  const { at, ageMs, resource, key } = report
  if (at > history.plantedAt && resource === 'row' && Number(key) === history.scenario.planted) return true
  // A value that was stored after a write had been acknowledged owes nothing to that write, unless a failover lost it.
  const storedAt = at - ageMs
  const concerns = (write: Written): boolean =>
    rowsOf(report).includes(write.key) &&
    write.at < at &&
    (storedAt <= write.doneAt + UNANSWERED_MS || history.failovers.length > 0)
  return history.writes.some((write) => concerns(write) && !isProper(write, history))
}

function breachIn(history: History): string | undefined {
  const { reports, plantedAt, scenario } = history
  const wrong = reports.find(
    (report) => !isJustified(report, history) || report.paths.some((path) => !path.endsWith('.version')),
  )
  if (wrong)
    return `${wrong.resource} ${wrong.key} was reported at ${wrong.at} ms, for ${wrong.paths.join(', ')}.`
  // It may have been found before, if a write of it was lost.
  const isFound = reports.some(({ resource, key }) => resource === 'row' && Number(key) === scenario.planted)
  return isFound
    ? undefined
    : `row ${scenario.planted} was changed at ${plantedAt} ms, and not found in ${FOUND_WITHIN_MS} ms.`
}

const simpler = (scenario: Scenario): Scenario[] =>
  scenario.steps.map((_, index) => ({ ...scenario, steps: scenario.steps.toSpliced(index, 1) }))

/** Rejects with a `LawViolation`. */
export async function checkAuditLaw(plan: Plan, shrinks = true): Promise<AuditCoverage> {
  const coverage = { writes: 0, proper: 0, races: 0, found: 0 }
  const attempt = async (scenario: Scenario) => {
    const history = await simulate(scenario)
    const breach = breachIn(history)
    if (breach)
      return { law: 'honest-audit' as const, explain: () => `${breach}\n\n${JSON.stringify(history)}` }
    coverage.writes += history.writes.length
    coverage.proper += history.writes.filter((write) => isProper(write, history)).length
    coverage.races += history.races
    coverage.found += Number(history.reports.some(({ at }) => at > history.plantedAt))
    return undefined
  }
  await search(scenarios, attempt, plan, { simpler: (scenario) => (shrinks ? simpler(scenario) : []) })
  return coverage
}
