// A process's side of the channel. While nobody asks, it has no timer and sends nothing.
import * as E from 'fp-ts/lib/Either.js'
import type { Core } from '../../cache/core.js'
import { detached } from '../../cache/runtime/async-context.js'
import { Mailbox } from './mailbox.js'
import { type Problem, type Question, Reply, Round } from './question.js'
import { senderOf } from './sender.js'

const MOST_ASKINGS = 32
/** The longest that `close` waits for its goodbyes. */
const GOODBYE_MS = 500

type Answer = () => unknown

export interface Handler {
  readonly kind: string
  /** Gives nothing if it cannot read the params. */
  begin(params: unknown, ended: AbortSignal): Answer | undefined
}

/**
 * `begin` is called once for each asking, and the function that it returns at each round. `ended` is aborted when the
 * asker is done or has stopped renewing, and when the cache is closed. An answer may be lost, so each must say it all.
 */
export const handler = <Params, A>(
  question: Question<Params, A>,
  begin: (params: Params, ended: AbortSignal) => () => A,
): Handler => ({
  kind: question.kind,
  begin(given, ended) {
    const params = question.params.decode(given)
    if (E.isLeft(params)) return undefined
    const answer = begin(params.right, ended)
    return () => question.answer.encode(answer())
  },
})

interface Running {
  readonly controller: AbortController
  answer: Answer | undefined
  round: number
  cancelTimer?: () => void
}

/** Answers the questions of commands until the cache is closed. */
export function answerQuestions(core: Core, handlers: readonly Handler[]): void {
  const { clock, lifecycle } = core.runtime
  const replies = new Mailbox(core, ':answers', Reply)
  const askings = new Map<string, Running>()
  let from: Reply['from'] | undefined

  function end(asking: string): void {
    const running = askings.get(asking)
    askings.delete(asking)
    running?.cancelTimer?.()
    running?.controller.abort()
  }

  function answerTo({
    asking,
    round,
    kind,
    params,
    lastsMs,
  }: Round): { answer: unknown } | { problem: Problem } {
    const known = askings.get(asking)
    if (!known && askings.size >= MOST_ASKINGS) return { problem: 'busy' }
    const running = known ?? { controller: new AbortController(), answer: undefined, round }
    askings.set(asking, running)
    running.round = round
    running.cancelTimer?.()
    running.cancelTimer = clock.timer(() => end(asking), lastsMs, true)
    try {
      running.answer ??= handlers.find((each) => each.kind === kind)?.begin(params, running.controller.signal)
      return running.answer ? { answer: running.answer() } : { problem: 'unknown' }
    } catch {
      // The error's message could hold a key.
      return { problem: 'failed' }
    }
  }

  function hear(message: Round): void {
    const { asking, round, lastsMs } = message
    const isOld = round <= (askings.get(asking)?.round ?? -Infinity)
    if (isOld || lifecycle.state === 'closed') return
    if (lastsMs === 0) return end(asking)
    from ??= senderOf(core)
    // An asker learns of a lost answer by its absence.
    replies.post(`${asking}.${round}.${from.id}`, { from, round, ...answerTo(message) }).catch(() => {})
  }

  /** So that a deploy does not look like a failure. A process that is in trouble stays silent, since it is one. */
  function sayGoodbye(): void {
    const { health, pendingWrites } = core.gateway
    const sender = from
    if (!sender || askings.size === 0 || !health.healthy || pendingWrites.count > 0) return
    const posts = Array.from(askings, ([asking, { round }]) =>
      replies.post(`${asking}.closed.${sender.id}`, { from: sender, round, problem: 'closed' }),
    )
    lifecycle.beginWork()
    let cancelTimer: () => void
    const late = new Promise<void>((resolve) => (cancelTimer = clock.timer(resolve, GOODBYE_MS)))
    void Promise.race([Promise.allSettled(posts), late]).then(() => {
      cancelTimer()
      lifecycle.endWork()
    })
  }

  const stopListening = new Mailbox(core, ':questions', Round).listen('', (message) =>
    detached(() => hear(message)),
  )
  lifecycle.onClosed(() => {
    stopListening()
    sayGoodbye()
    for (const asking of askings.keys()) end(asking)
  })
}
