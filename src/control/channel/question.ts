// What a command and the running processes say to each other. All of it is read from the store, so none of it is trusted.
import * as t from 'io-ts'

/** One kind of question. Both of its codecs encode to JSON. */
export interface Question<Params, A> {
  readonly kind: string
  readonly params: t.Type<Params, unknown>
  readonly answer: t.Type<A, unknown>
}

/** A question that is not renewed ends after this long at most. */
export const LONGEST_ROUND_MS = 60_000

/** One round of an asking. The id of its record begins with `<asking>.<round>`. */
export const Round = t.type({
  asking: t.refinement(t.string, (text) => /^[\w-]{1,64}$/.test(text)),
  round: t.Integer,
  kind: t.string,
  params: t.unknown,
  /** For how long the processes wait for the next round. With 0, the asking is over. */
  lastsMs: t.refinement(t.number, (ms) => ms >= 0 && ms <= LONGEST_ROUND_MS),
})
export type Round = t.TypeOf<typeof Round>

const Sender = t.type({
  /** Names one cache for as long as it is open. */
  id: t.string,
  host: t.string,
  pid: t.number,
  release: t.string,
})
export type Sender = t.TypeOf<typeof Sender>

/** Why a process gives no answer: it cannot read the question, it has too many, its handler threw, or its cache is closed. */
const Problem = t.keyof({ unknown: null, busy: null, failed: null, closed: null })
export type Problem = t.TypeOf<typeof Problem>

/** The id of its record begins with `<asking>.<round>.<sender>`. */
export const Reply = t.intersection([
  t.type({ from: Sender, round: t.Integer }),
  t.partial({ answer: t.unknown, problem: Problem }),
])
export type Reply = t.TypeOf<typeof Reply>
