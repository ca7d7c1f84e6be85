// The audits that run in one cache, and what their verdicts mean for its events and stats.
import type { Core } from '../../cache/core.js'
import type { ReadDeps } from '../../cache/read/read.js'
import type { Sampler } from '../../cache/read/sampling.js'
import { Audit, DEFAULT_RATE, type Plan } from './audit.js'
import type { Verdict } from './check.js'
import { textOfPath } from './paths.js'
import type { Sample } from './sample.js'

export const ageOf = ({ deps, copy }: Sample): number =>
  Math.max(0, Math.round(deps.runtime.clock.now() - copy.committedAt))

function tell(sample: Sample, verdict: Verdict, isRepeat: boolean): void {
  if (verdict._tag !== 'Compared') return
  const { meter, settings, runtime } = sample.deps
  const { wrong } = verdict.judgement
  if (!isRepeat) meter.count('audited', sample.id)
  if (wrong.length === 0) return
  const paths = [...new Set(wrong.map(({ path }) => textOfPath(path, 'names')))]
  meter.note('Mismatch', sample.id, { ageMs: ageOf(sample), paths })
  runtime.telemetry.warnUnobserved(
    `An audit found a value of "${settings.name}" that differs from what its loader gives, at ${paths.join(', ')}. ` +
      'The `Mismatch` events of `cache.events$` have the keys.',
    `Mismatch ${settings.name}`,
  )
}

/** The audit of the `audit` option. */
const CONTINUOUS: Plan = {
  rate: DEFAULT_RATE,
  shareOf: (_, audit) => (typeof audit === 'number' ? audit : 0),
  includesPart: Boolean,
  onVerdict({ deps: { settings, runtime } }, verdict) {
    if (verdict._tag !== 'Compared' || verdict.judgement.unstable.length === 0) return
    runtime.telemetry.warn(
      `The loader of "${settings.name}" gives another result each time, at ${verdict.judgement.unstable.join(', ')}. ` +
        'The audit compares the rest of each value.',
      `Unstable ${settings.name}`,
    )
  },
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
        tell(...outcome)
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
