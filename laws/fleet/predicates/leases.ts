// The store's own account of leases, replayed against a model of who holds what.
import { ROUNDING_MS } from '../contract.js'
import type { Evidence } from '../evidence.js'
import type { Fault, StoreStep } from '../history.js'
import type { Predicate } from '../ruling.js'
import { ms } from '../wording.js'

interface Tenure {
  readonly key: number | undefined
  readonly process: number
  readonly token: string | undefined
  /** A lease cannot outlast the time in which its commit would be taken. */
  readonly limitMs: number
  untilMs: number
}

/** Each step of one primary for a key, with the lease that stood just before it. Ends with the leases that are left. */
function* replay(
  evidence: Evidence,
  lineage: readonly (StoreStep | Fault)[],
): Generator<readonly [StoreStep, Tenure | undefined], Iterable<Tenure>> {
  const { leaseFor } = evidence.settings
  const leases = new Map<string, Tenure>()
  const clear = (by: StoreStep | Fault): void => {
    for (const [slot, lease] of leases) if (evidence.touches(by, lease.key!)) leases.delete(slot)
  }
  for (const fact of lineage) {
    if (fact._tag === 'Fault' && ['flush', 'evict', 'corrupt'].includes(fact.kind)) clear(fact)
    if (fact._tag !== 'StoreStep' || fact.op === 'tag') continue
    const { op, key, answer, token, process, end } = fact
    const slot = `${key} ${evidence.version(fact)}`
    if (op === 'write' || op === 'ended' || op === 'marked' || op === 'all') clear(fact)
    const lease = leases.get(slot)
    yield [fact, lease]
    const { loadTimeout } = evidence.settingsOf(key ?? 0)
    const limitMs = lease && lease.token === token ? lease.limitMs : end + loadTimeout + leaseFor
    if (answer === 'Granted') leases.set(slot, { key, process, token, limitMs, untilMs: end + leaseFor })
    if (!lease || lease.token !== token) continue
    if (op === 'renew' && answer === 'held') lease.untilMs = end + leaseFor
    if (answer === 'accepted' || (op === 'release' && answer === 'held')) leases.delete(slot)
  }
  return leases.values()
}

/** Each primary is judged by what it knew: a lease that a failover has lost does not count against the next one. */
function* replayAll(evidence: Evidence): Iterable<readonly [StoreStep, Tenure | undefined]> {
  for (const [primary, lineage] of evidence.lineages.entries())
    for (const replayed of replay(evidence, lineage))
      if ((replayed[0].primary ?? 0) === primary) yield replayed
}

/** Each step that got this answer is a case. */
const judging = (
  answer: string,
  object: (step: StoreStep, lease: Tenure | undefined) => string | false,
): Predicate =>
  function* (evidence) {
    for (const [step, lease] of replayAll(evidence)) {
      if (step.answer !== answer) continue
      const message = object(step, lease)
      yield message ? { at: step.end, key: step.key, message } : 'kept'
    }
  }

export const leaseExclusive = judging(
  'Granted',
  ({ token, process, key, end }, lease) =>
    lease !== undefined &&
    lease.token !== token &&
    Math.min(lease.untilMs, lease.limitMs) > end + ROUNDING_MS &&
    `p${process} was granted key ${key} while the lease of p${lease.process} had ${ms(lease.untilMs - end)} to run`,
)

export const leaseOwned = judging(
  'held',
  ({ op, token, process, key }, lease) =>
    lease?.token !== token && `p${process} could ${op} a lease of key ${key} that was not its own`,
)

export const leaseExpires = judging(
  'Held',
  ({ process, key, end }, lease) =>
    (lease?.untilMs ?? 0) < end - ROUNDING_MS &&
    `p${process} was told to wait for a lease of key ${key} that had ended`,
)

/** The leases that stand when the history ends. */
export function leasesLeft(evidence: Evidence): Tenure[] {
  const steps = replay(evidence, evidence.lineages.at(-1)!)
  let next = steps.next()
  while (!next.done) next = steps.next()
  return [...next.value].filter(({ untilMs }) => untilMs > evidence.history.closingAt)
}

/** How often a lease was granted because another had run out. */
export function takeovers(evidence: Evidence): number {
  let count = 0
  for (const [{ answer, token }, lease] of replayAll(evidence))
    if (answer === 'Granted' && lease && lease.token !== token) count++
  return count
}
