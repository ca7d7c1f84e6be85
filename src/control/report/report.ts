// What a process says about itself. It holds no key, and no message of an error, which may quote one.
import * as t from 'io-ts'
import type { Question } from '../channel/question.js'

const Count = t.refinement(t.number, (count) => count >= 0 && count < Infinity)

/** Totals since the resource was defined, and the loads of this moment. */
const Activity = t.type({
  localHits: Count,
  storeHits: Count,
  staleHits: Count,
  misses: Count,
  loads: Count,
  failedLoads: Count,
  writes: Count,
  evictions: Count,
  undecodable: Count,
  runningLoads: Count,
  queuedLoads: Count,
  /** `null` if there is none. */
  loadLimit: t.union([Count, t.null]),
})
export type Activity = t.TypeOf<typeof Activity>

const ResourceFacts = t.type({
  name: t.string,
  version: t.string,
  /** The key of `memoize` and of `@Cached` is the list of arguments. With `key`, it is what that function gives. */
  definedBy: t.keyof({
    define: null,
    memoize: null,
    getOrSet: null,
    '@Cached': null,
    '@Cached with key': null,
  }),
  originLagMs: Count,
  activity: Activity,
  /** Pairs of a duration in ms, to about a tenth, and how many loads took that long. */
  loadTimes: t.array(t.tuple([Count, Count])),
})
const ResourceReport = t.intersection([ResourceFacts, t.partial({ kinds: t.record(t.string, Activity) })])
export type ResourceReport = t.TypeOf<typeof ResourceReport>

const Report = t.type({
  /** The cache's age by its own clock, against which its totals give rates. */
  uptimeMs: Count,
  store: t.type({ healthy: t.boolean, pendingWrites: Count }),
  local: t.type({ entries: Count, bytes: Count, maxEntries: Count, maxBytes: Count }),
  /** A name comes more than once if `redefine` has given it other settings. */
  resources: t.array(ResourceReport),
})
export type Report = t.TypeOf<typeof Report>

/** The `kinds` of `getOrSet` are named by a word of their keys, so they are reported only on request. */
const Params = t.partial({ kinds: t.boolean })

export const REPORT: Question<t.TypeOf<typeof Params>, Report> = {
  kind: 'report',
  params: Params,
  answer: Report,
}
