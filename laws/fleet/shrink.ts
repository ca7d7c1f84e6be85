import { isDeepStrictEqual } from 'node:util'
import { partsOf } from './keys.js'
import type { Behaviour, Member, Network, Scenario, Settings, Step } from './scenario.js'

const PLAIN_NETWORK: Network = {
  badRequests: 0,
  badNotices: 0,
  latencyMs: 1,
  topology: 'primary',
  anonymous: undefined,
}
const PLAIN_MEMBER: Member = { version: 1, skewMs: 0, maxEntries: 10_000 }
const PLAIN_BEHAVIOUR: Behaviour = { manner: 'answers', results: ['value'], durationMs: 10 }
const PLAIN_SETTINGS: Partial<Settings> = {
  batching: undefined,
  tagged: false,
  maxConcurrentLoads: undefined,
  sharedLimit: undefined,
  originLag: 0,
  staleIfErrorFor: 0,
  softTimeout: undefined,
  staleFor: 0,
  refreshAhead: false,
  onAbandon: 'finish',
  jitter: 0,
  freshFor: 60_000,
}

/** `record` with one field at a time made plain. */
function plainer<A extends object>(record: A, plain: Partial<A>): A[] {
  return (Object.keys(plain) as (keyof A)[])
    .filter((name) => !isDeepStrictEqual(record[name], plain[name]))
    .map((name) => ({ ...record, [name]: plain[name] }))
}

const eachChanged = <A>(items: readonly A[], change: (item: A) => readonly A[]): A[][] =>
  items.flatMap((item, index) => change(item).map((changed) => items.with(index, changed)))

/** Without runs of steps, long ones first. The steps that remain keep their times, so that a race survives. */
function* fewer(steps: readonly Step[]): Iterable<Step[]> {
  for (let size = steps.length >> 1; size >= 1; size >>= 1) {
    for (let from = 0; from < steps.length; from += size) {
      const rest = steps.toSpliced(from, size)
      const afterMs = steps.slice(from, from + size + 1).reduce((sum, step) => sum + step.afterMs, 0)
      const next = rest[from]
      yield next ? rest.with(from, { ...next, afterMs }) : rest
    }
  }
}

function simplerSteps(step: Step): Step[] {
  const { repeat, afterMs, member, action } = step
  return [
    ...(repeat ? [{ ...step, repeat: undefined }] : []),
    ...(repeat && repeat.times > 1 ? [{ ...step, repeat: { ...repeat, times: repeat.times >> 1 } }] : []),
    ...('keys' in action && action.keys.length > 1
      ? [{ ...step, action: { ...action, keys: action.keys.slice(0, -1) } }]
      : []),
    ...(action._tag === 'get'
      ? partsOf(action.key).map((key) => ({ ...step, action: { ...action, key } }))
      : []),
    ...(action._tag === 'get' && action.mode !== 'get'
      ? [{ ...step, action: { ...action, mode: 'get' as const } }]
      : []),
    ...(action._tag === 'write' && action.kind !== 'invalidate'
      ? [{ ...step, action: { ...action, kind: 'invalidate' as const } }]
      : []),
    ...(afterMs > 0 ? [{ ...step, afterMs: 0 }] : []),
    ...[0, 1].filter((lower) => lower < member).map((lower) => ({ ...step, member: lower })),
  ]
}

/** The scenarios that are one move simpler. Settings that a user gave are left as they are. */
export function simpler(scenario: Scenario, keepsSettings: boolean): Scenario[] {
  const { steps, origin, members, network, settings } = scenario
  const setting = <F extends keyof Scenario>(field: F, choices: Iterable<Scenario[F]>): Scenario[] =>
    Array.from(choices, (choice) => ({ ...scenario, [field]: choice }))
  return [
    ...setting('network', plainer(network, PLAIN_NETWORK)),
    ...setting('steps', fewer(steps)),
    ...setting('members', members.length > 2 ? [members.slice(0, 2), members.slice(0, -1)] : []),
    ...setting('origin', origin.length > 1 ? origin.map((_, index) => origin.toSpliced(index, 1)) : []),
    ...setting('origin', origin.length > 1 ? origin.map((only) => [only]) : []),
    ...setting('steps', eachChanged(steps, simplerSteps)),
    ...setting(
      'origin',
      eachChanged(origin, (behaviour) => plainer(behaviour, PLAIN_BEHAVIOUR)),
    ),
    ...setting(
      'members',
      eachChanged(members, (member) => plainer(member, PLAIN_MEMBER)),
    ),
    ...setting('settings', keepsSettings ? [] : plainer(settings, PLAIN_SETTINGS)),
  ]
}
