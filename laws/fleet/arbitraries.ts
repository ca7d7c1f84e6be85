import fc from 'fast-check'
import { among, rarely, weighted } from './choices.js'
import { plots } from './plots.js'
import type { Behaviour, Member, Network, Scenario, Settings } from './scenario.js'

export const settings: fc.Arbitrary<Settings> = fc.record({
  freshFor: among(60_000, 60_000, Infinity, 10_000, 4000, 4000, 1500, 1500, 300, 0),
  staleFor: among(0, 0, 500, 5000, 60_000, Infinity),
  staleIfErrorFor: among(0, 0, 1000, 30_000),
  softTimeout: among(undefined, undefined, 30, 500),
  offlineFor: among(30_000, 30_000, 4000, 1000, 0),
  missingFor: among(2000, 200, 30_000),
  jitter: among(0, 0.1, 0.5),
  refreshAhead: among(false, false, false, true),
  loadTimeout: among(6000, 6000, 2000, 500),
  onAbandon: among('finish', 'finish', 'abort'),
  maxConcurrentLoads: among(undefined, undefined, undefined, 1, 2),
  sharedLimit: rarely(among(1, 2, 5), 8),
  originLag: rarely(among(1000, 300), 6),
  leaseFor: among(3000, 1000, 600),
  tagged: among(false, false, true),
  batching: rarely(fc.record({ maxBatch: among(500, 2), batchAcrossCallers: fc.boolean() }), 3),
})

const member: fc.Arbitrary<Member> = fc.record({
  version: among(1, 1, 1, 1, 1, 2),
  skewMs: among(0, 900_000, -900_000, 1_700_000_000_000),
  maxEntries: among(10_000, 10_000, 10_000, 10_000, 1, 0),
})

const members = (most: number) => fc.array(member, { minLength: 2, maxLength: most, size: 'max' })

const network: fc.Arbitrary<Network> = fc.record({
  latencyMs: among(1, 1, 4, 12),
  badRequests: among(0, 0, 0, 0.02, 0.1),
  badNotices: among(0, 0, 0.1, 0.5, 1),
  anonymous: rarely(fc.constant(true), 6),
  topology: among('primary', 'primary', 'primary', 'primary', 'cluster', 'cluster', 'cluster', 'embedded'),
})

const behaviour: fc.Arbitrary<Behaviour> = fc.record({
  durationMs: among(10, 0, 3, 10, 40, 40, 150, 150, 700, 1800, 4500),
  manner: among(...Array<'answers'>(17).fill('answers'), 'blocks', 'hangs', 'throws'),
  results: fc.array(
    among(...Array<'value'>(14).fill('value'), 'missing', 'error', 'error', 'error', 'invalid'),
    {
      minLength: 1,
      maxLength: 2,
    },
  ),
})

const failing = behaviour.map((given): Behaviour => ({ ...given, results: ['error'] }))
const behaviours = (each: fc.Arbitrary<Behaviour>) =>
  fc.array(each, { minLength: 1, maxLength: 8, size: 'max' })

/** Scenarios under the given settings. */
export const scenarios = (given: fc.Arbitrary<Settings>): fc.Arbitrary<Scenario> =>
  fc.noBias(
    fc
      .record({
        plot: plots,
        members: weighted([4, members(4)], [1, members(8)]),
        origin: weighted([7, behaviours(behaviour)], [1, behaviours(weighted([5, failing], [1, behaviour]))]),
        network,
        settings: given,
        tracesContext: among(false, false, false, false, true),
        seed: fc.integer(),
      })
      .map(({ plot, network, origin, members, ...rest }) => ({
        ...rest,
        steps: plot.steps,
        members: members.slice(0, plot.size),
        network: { ...network, ...plot.network },
        origin: plot.origin ?? origin,
      })),
  )
