// A command's side of the channel.
import * as E from 'fp-ts/lib/Either.js'
import { type Observable, Subject } from 'rxjs'
import type { Core } from '../../cache/core.js'
import { CacheError } from '../../machine/errors.js'
import { Mailbox } from './mailbox.js'
import { type Problem, type Question, Reply, Round, type Sender } from './question.js'

export const LASTS_MS = 5000
const GATHER_MS = 1000

/** What one process said in one round. It has either an `answer` or a `problem`. */
export type Answer<A> = { readonly from: Sender; readonly round: number } & (
  | { readonly answer: A; readonly problem?: undefined }
  | { readonly answer?: undefined; readonly problem: Problem }
)

export interface Gathering<A> {
  /** For how long it listens. Nobody knows how many processes there are. Default: 1 s. */
  readonly waitMs?: number
  /** Ends the wait early. */
  readonly until?: (answers: readonly Answer<A>[]) => boolean
}

const cannotHear = (): CacheError =>
  new CacheError(
    'StoreUnavailable',
    'No answer can arrive, since notices do not. `freshet-cache doctor` tells why.',
  )

/** One question to every process that is connected to the store. They answer once for each round. */
export class Asking<Params, A> {
  readonly answers$: Observable<Answer<A>>
  readonly #core: Core
  readonly #rounds: Mailbox<Round>
  readonly #message: Omit<Round, 'round'>
  readonly #stopListening: () => void
  #round = 0

  /** The processes give the question up when `lastsMs` has passed without a round. */
  constructor(core: Core, question: Question<Params, A>, params: Params, lastsMs = LASTS_MS) {
    const asking = core.gateway.token()
    const answers = new Subject<Answer<A>>()
    this.answers$ = answers
    this.#core = core
    this.#rounds = new Mailbox(core, ':questions', Round)
    this.#message = { asking, kind: question.kind, params: question.params.encode(params) ?? null, lastsMs }
    this.#stopListening = new Mailbox(core, ':answers', Reply).listen(`${asking}.`, (reply) => {
      const { from, round, problem } = reply
      const decoded = question.answer.decode(reply.answer)
      if (!problem && E.isRight(decoded)) answers.next({ from, round, answer: decoded.right })
      else answers.next({ from, round, problem: problem ?? 'unknown' })
    })
  }

  /** Begins a round, and gives the answers to it, one for each process. It rejects if the store does not carry them. */
  async round({ waitMs = GATHER_MS, until }: Gathering<A> = {}): Promise<Answer<A>[]> {
    const round = ++this.#round
    const bySender = new Map<string, Answer<A>>()
    let finish: () => void
    const finished = new Promise<void>((resolve) => (finish = resolve))
    const subscription = this.answers$.subscribe((answer) => {
      if (answer.round !== round || answer.problem === 'closed') return
      bySender.set(answer.from.id, answer)
      if (until?.([...bySender.values()])) finish()
    })
    try {
      const error = await this.#post({ ...this.#message, round })
      if (error) throw error
      const { clock, lifecycle } = this.#core.runtime
      subscription.add(clock.timer(() => finish(), waitMs))
      subscription.add(lifecycle.onClosed(() => finish()))
      await finished
      if (bySender.size === 0 && !this.#core.gateway.notices.listening) throw cannotHear()
      return [...bySender.values()]
    } finally {
      subscription.unsubscribe()
    }
  }

  /** Tells the processes to stop now. It never rejects, since they stop by themselves too. */
  async end(): Promise<void> {
    this.#stopListening()
    await this.#post({ ...this.#message, round: ++this.#round, lastsMs: 0 })
  }

  #post(message: Round) {
    return this.#rounds.post(`${message.asking}.${message.round}`, message)
  }
}

/** Asks once. */
export async function ask<Params, A>(
  core: Core,
  question: Question<Params, A>,
  params: Params,
  gathering?: Gathering<A>,
): Promise<Answer<A>[]> {
  const asking = new Asking(core, question, params)
  try {
    return await asking.round(gathering)
  } finally {
    await asking.end()
  }
}
