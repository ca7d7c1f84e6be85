// Messages between the sessions of a store. Each is a short-lived record of a reserved resource, and its commit's notice
// delivers it. Nothing is ever invalidated, so nothing goes into the failover journal.
import * as E from 'fp-ts/lib/Either.js'
import type * as t from 'io-ts'
import type { Core } from '../../cache/core.js'
import { CacheError } from '../../machine/errors.js'
import type { RecordScope } from '../../store/port.js'

/** One node of a Cluster may be down. Ids that end in 0, 1, 2 and 3 lie in different quarters of its slots. */
const PLACES = 4
const KEPT_MS = 3000
const KEPT = { freshMs: KEPT_MS, staleMs: 0, errorMs: 0, loadMs: 0, computedMs: 0, tagging: undefined }

function parse(text: string | undefined): unknown {
  try {
    return JSON.parse(text ?? '')
  } catch {
    return undefined
  }
}

export class Mailbox<Message> {
  readonly #gateway: Core['gateway']
  readonly #scope: RecordScope
  readonly #codec: t.Type<Message>

  /** No resource has a name with a colon. */
  constructor({ gateway }: Core, resource: `:${string}`, codec: t.Type<Message>) {
    this.#gateway = gateway
    this.#scope = { resource, version: '1', leaseMs: KEPT_MS, commitWithinMs: KEPT_MS }
    this.#codec = codec
  }

  /** `id` must be new. Gives the reason if the store does not take the message. */
  async post(id: string, message: Message): Promise<CacheError | undefined> {
    const text = JSON.stringify(message)
    for (let place = 0; ; place++) {
      const error = await this.#store(`${id}.${place}`, text)
      if (error?._tag !== 'StoreUnavailable' || place === PLACES - 1) return error
    }
  }

  /** Receives the messages of other sessions whose ids begin with `start`, until the function that it returns is called. */
  listen(start: string, receive: (message: Message) => void): () => void {
    const fetch = async (id: string): Promise<void> => {
      const reply = await this.#acquire(id, 'never')
      const message = reply instanceof CacheError ? undefined : parse(reply?.entry?.text)
      if (!subscription.closed && this.#codec.is(message)) receive(message)
    }
    const subscription = this.#gateway.changes$.subscribe((change) => {
      if (change._tag !== 'Keys' || change.resource !== this.#scope.resource) return
      if (change.what === 'committed') for (const id of change.ids) if (id.startsWith(start)) void fetch(id)
    })
    return () => subscription.unsubscribe()
  }

  async #store(id: string, text: string): Promise<CacheError | undefined> {
    const { session } = this.#gateway
    const content = { ...KEPT, text }
    // The commit of a first value has a notice only if its lease was forced.
    const reply = await this.#acquire(id, 'force')
    if (reply instanceof CacheError) return reply
    if (reply?._tag === 'Denied') return reply.error
    if (reply?._tag !== 'Granted') return notTaken()
    const [outcome] = [
      E.toUnion(await session.commit(this.#scope, [{ id, lease: reply.lease, content }])()),
    ].flat()
    if (outcome instanceof CacheError) return outcome
    return outcome ? undefined : notTaken()
  }

  async #acquire(id: string, take: 'force' | 'never') {
    const asks = [{ id, take, known: 0, after: undefined }]
    const replies = await this.#gateway.session.acquire(this.#scope, this.#gateway.token(), asks)()
    return E.isLeft(replies) ? replies.left : replies.right[0]
  }
}

const notTaken = (): CacheError =>
  new CacheError('StoreUnavailable', 'The store was too slow to take a message, or lost it.')
