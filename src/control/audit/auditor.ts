// The audits that run in one cache, and what their verdicts mean for its events and stats.
import type { Core } from '../../cache/core.js'
import type { ReadDeps } from '../../cache/read/read.js'
import type { Sampler } from '../../cache/read/sampling.js'
import { Audit, DEFAULT_RATE, type Plan } from './audit.js'
import type { Verdict } from './check.js'
import type { Judgement } from './judge.js'
import { textOfPath } from './paths.js'
import type { Sample } from './sample.js'

export const ageOf = ({ deps, copy }: Sample): number =>
  Math.max(0, Math.round(deps.runtime.clock.now() - copy.committedAt))

const pathsOf = ({ wrong }: Judgement): string[] => [
  ...new Set(wrong.map(({ path }) => textOfPath(path, 'names'))),
]

function count(sample: Sample, verdict: Verdict, isRepeat: boolean): void {
  if (verdict._tag !== 'Compared') return
  const { meter } = sample.deps
  const paths = pathsOf(verdict.judgement)
  if (!isRepeat) meter.count('audited', sample.id)
  if (paths.length > 0) meter.note('Mismatch', sample.id, { ageMs: ageOf(sample), paths })
}

/** Warnings are printed, so they hold no key. */
function warn({ deps }: Sample, verdict: Verdict): void {
  if (verdict._tag !== 'Compared') return
  const { name } = deps.settings
  const { telemetry } = deps.runtime
  const { wrongCount, unstable } = verdict.judgement
  if (wrongCount > 0)
    telemetry.warnUnobserved(
      `An audit found a value of "${name}" that differs from what its loader gives, at ${pathsOf(verdict.judgement).join(', ')}. ` +
        'The `Mismatch` events of `cache.events$` have the keys.',
      `Mismatch ${name}`,
    )
  if (unstable.length > 0)
    telemetry.warn(
      `The loader of "${name}" gives another result each time, at ${unstable.join(', ')}. The audit compares the rest of each value.`,
      `Unstable ${name}`,
    )
}

/** The audit of the `audit` option. */
const CONTINUOUS: Plan = {
  rate: DEFAULT_RATE,
  ignored: [],
  shareOf: (_, audit) => (typeof audit === 'number' ? audit : 0),
  includesPart: Boolean,
  onVerdict: warn,
}

const all = (audits: readonly Audit[]): Sampler<ReadDeps> => ({
  wants: (...read) => audits.filter((audit) => audit.wants(...read)).length > 0,
  served: (...hit) => audits.forEach((audit) => audit.served(...hit)),
})

export class Auditor {
  readonly #core: Core
  readonly #audits = new Set<Audit>()

  constructor(core: Core) {
    this.#core = core
    core.sampling.onDemand = () => {
      core.sampling.onDemand = undefined
      this.start(CONTINUOUS)
    }
    core.runtime.lifecycle.onClosed(() => this.#audits.forEach((audit) => this.end(audit)))
  }

  start(plan: Plan): Audit {
    const audit = new Audit(this.#core, {
      ...plan,
      onVerdict(...outcome) {
        count(...outcome)
        plan.onVerdict(...outcome)
      },
    })
    this.#audits.add(audit)
    this.#install()
    return audit
  }

  end(audit: Audit): void {
    audit.end()
    this.#audits.delete(audit)
    this.#install()
  }

  #install(): void {
    const audits = [...this.#audits]
    this.#core.sampling.active = audits.length > 1 ? all(audits) : audits[0]
  }
}
