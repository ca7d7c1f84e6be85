// Messages between the sessions of a store. Each is a short-lived record of a reserved resource, and its commit's notice
// delivers it. Nothing is ever invalidated, so nothing goes into the failover journal.
import type * as t from 'io-ts'
import type { Core } from '../../cache/core.js'
import { ReservedRecords } from '../../cache/remote/reserved-records.js'
import { CacheError } from '../../machine/errors.js'

/** One node of a Cluster may be down. Ids that end in 0, 1, 2 and 3 lie in different quarters of its slots. */
const PLACES = 4
const KEPT_MS = 3000
const TIMES = { leaseMs: KEPT_MS, commitWithinMs: KEPT_MS, keptMs: KEPT_MS }

function parse(text: string | undefined): unknown {
  try {
    return JSON.parse(text ?? '')
  } catch {
    return undefined
  }
}

export class Mailbox<Message> {
  readonly #gateway: Core['gateway']
  readonly #records: ReservedRecords
  readonly #codec: t.Type<Message>

  constructor({ gateway }: Core, resource: `:${string}`, codec: t.Type<Message>) {
    this.#gateway = gateway
    this.#records = new ReservedRecords(resource, TIMES)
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
      const text = await this.#records.read(this.#gateway, id)
      const message = text instanceof CacheError ? undefined : parse(text)
      if (!subscription.closed && this.#codec.is(message)) receive(message)
    }
    const subscription = this.#gateway.changes$.subscribe((change) => {
      if (change._tag !== 'Keys' || change.resource !== this.#records.scope.resource) return
      if (change.what === 'committed') for (const id of change.ids) if (id.startsWith(start)) void fetch(id)
    })
    return () => subscription.unsubscribe()
  }

  async #store(id: string, text: string): Promise<CacheError | undefined> {
    const outcome = await this.#records.write(this.#gateway, id, () => text)
    if (outcome instanceof CacheError) return outcome
    return outcome ? undefined : notTaken()
  }
}

const notTaken = (): CacheError =>
  new CacheError('StoreUnavailable', 'The store was too slow to take a message, or lost it.')
