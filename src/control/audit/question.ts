// What `freshet-cache audit` asks of each process, and what that answers.
import * as t from 'io-ts'
import type { Question } from '../channel/question.js'

export const HIGHEST_RATE = 1000

const Request = t.type({
  resource: t.union([t.string, t.null]),
  /** The most loads a second in each process. */
  rate: t.refinement(t.Integer, (rate) => rate >= 1 && rate <= HIGHEST_RATE),
  /** For how long new checks begin. */
  forMs: t.number,
  ignored: t.readonlyArray(t.string),
  values: t.boolean,
  repair: t.boolean,
})
export type Request = t.TypeOf<typeof Request>

const Difference = t.type({
  key: t.string,
  ageMs: t.number,
  /** The first places that differ. They have `stored` and `loaded` only if values were asked for. */
  places: t.array(
    t.intersection([t.type({ path: t.string }), t.partial({ stored: t.string, loaded: t.string })]),
  ),
  placeCount: t.number,
  /** Whether a second load has shown that the loader does not simply give another result each time. */
  confirmed: t.boolean,
  repaired: t.boolean,
})
export type Difference = t.TypeOf<typeof Difference>

const Tally = t.type({
  resource: t.string,
  checked: t.number,
  differing: t.number,
  /** Of the values that differ, those that could not be invalidated. */
  unrepaired: t.number,
  /** Checks without a verdict. */
  unconfirmed: t.number,
  replaced: t.number,
  failed: t.number,
  /** The paths at which the loader gives another result each time. */
  unstable: t.array(t.string),
  /** The first that were found. */
  differences: t.array(Difference),
})
export type Tally = t.TypeOf<typeof Tally>

const Progress = t.type({
  /** A process that has missed several rounds begins a new run, with new tallies. */
  run: t.string,
  /** Checks and repairs that are not over. */
  pending: t.number,
  /** Each resource that the process has defined, and whether its `audit` is `false`. */
  defined: t.array(t.type({ name: t.string, refuses: t.boolean, originLagMs: t.number })),
  tallies: t.array(Tally),
})
export type Progress = t.TypeOf<typeof Progress>

export const AUDIT: Question<Request, Progress> = { kind: 'audit', params: Request, answer: Progress }
