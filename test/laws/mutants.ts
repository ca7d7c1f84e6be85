// Changes of one line of the source, each of which some law must catch.
import { BATCHED_LISTS, isWhole } from '../../laws/fleet/keys.js'
import { keysOf } from '../../laws/fleet/scenario.js'

const has = (tag) => (scenario) => scenario.steps.some(({ action }) => action._tag === tag)
const nestedWith = (tag) => (scenario) => keysOf(scenario).some(isWhole) && has(tag)(scenario)

/** `exposed` picks the scenarios that could show the change, which only saves time. */
export const mutants = [
  {
    name: 'a watched key that reloads every 100 ms',
    law: 'single-flight',
    change: ['machine/watching.ts', 'const byAge = ', 'const byAge = -Infinity + '],
    exposed: has('watch'),
  },
  {
    name: 'refreshAhead on every read',
    law: 'single-flight',
    change: [
      'machine/copy.ts',
      /now - copy.loadMs \* Math.log\(1 - random\)|now \+ EARLY_HORIZON \* copy.loadMs/g,
      'Infinity',
    ],
    exposed: ({ settings }) => settings.refreshAhead,
  },
  {
    name: 'a plain read that is kept although a write overtook it',
    law: 'bounded-lag',
    change: ['cache/read/store-reads.ts', /const usable =\s+current &&/, 'const usable ='],
    exposed: (scenario) => scenario.network.latencyMs === 12 && keysOf(scenario).length === 12,
  },
  {
    name: 'checks of parts that ignore failed writes',
    law: 'parts-follow',
    change: ['cache/remote/source-checks.ts', 'this.#host.pendingWrites.concerns(part)', 'false'],
    exposed: nestedWith('full'),
  },
  {
    name: 'copies of lost parts that are not doubted',
    law: 'single-flight',
    change: ['cache/remote/source-checks.ts', 'this.#host.doubt(', 'Array.of('],
    exposed: nestedWith('evict'),
  },
  {
    name: "checks of parts that do not wait for a failover's repeats",
    law: 'parts-follow',
    change: ['cache/remote/failover-session.ts', 'pending().repeatKeys(keys)', 'undefined'],
    exposed: ({ network }) => network.onlyLate,
  },
  {
    name: 'a load that does not take the parts that a DataLoader read for it',
    law: 'parts-follow',
    change: ['cache/load/borrowed-reads.ts', 'maker.borrowFrom(load, promise)', ''],
    exposed: ({ steps }) => steps[0].action.keys === BATCHED_LISTS,
  },
  {
    name: 'a process that trusts a snapshot from before its start',
    law: 'survives-failover',
    change: ['cache/remote/failover-journal.ts', 'restored.to < restored.heardFrom', 'false'],
    exposed: (scenario) => has('failover')(scenario) && has('crash')(scenario),
  },
  {
    name: 'copies that are dropped at a restart',
    law: 'survives-restart',
    change: ['machine/restart.ts', 'if (!restart || ', 'if (true || '],
    exposed: ({ steps }) => steps[1]?.action.losesMs === Infinity,
  },
]

/** Each breaks `honest-audit`, and `breach` says how. */
export const auditMutants = [
  {
    name: 'an audit that waits only 2 s for an invalidation',
    change: ['control/audit/check.ts', 'sleep(CONFIRMED_MS', 'sleep(2000'],
    breach: /was reported/,
  },
  {
    name: 'an audit that blames a timestamp',
    change: ['control/audit/judge.ts', "return 'unstable'", "return 'wrong'"],
    breach: /was reported .*\.at\b/,
  },
  {
    name: 'an audit that does not look into wholes',
    change: ['control/audit/auditor.ts', /includesPart: Boolean/, 'includesPart: () => false'],
    breach: /not found/,
  },
]
