// A key is subscribed to once and each of its values is serialized once, however many connections watch it.
import { createHash } from 'node:crypto'
import type { Subscription } from 'rxjs'
import type { ValueSchema } from '../encoding/value.js'
import { encodeValue } from '../encoding/wire.js'
import { CacheError } from '../machine/errors.js'
import type { State } from '../machine/state.js'
import type { Target } from './expose.js'
import type { Payload, Status } from './protocol.js'

/** A state as it is sent. */
export interface Frame {
  /** The JSON of a `Status`. */
  readonly status: string
  /** `json` is that of a `Payload`. */
  readonly value: { readonly digest: string; readonly json: string } | undefined
  /** It has neither a value nor an error. */
  readonly blank: boolean
}

/** Gets the current frame and each later one, and `undefined` once the cache has closed. */
export type Listener = (frame: Frame | undefined) => void

interface Topic {
  readonly listeners: Set<Listener>
  frame?: Frame
  subscription?: Subscription
}

/** Names each field, so that nothing of an error but its tag can leave the process. */
const statusOf = (state: State<unknown>): Status => {
  switch (state._tag) {
    case 'Fresh':
      return { _tag: 'Fresh' }
    case 'Stale':
      return { _tag: 'Stale', reason: state.reason, error: state.error?._tag }
    case 'Refreshing':
      return { _tag: 'Refreshing', by: state.by }
    case 'Expired':
      return { _tag: 'Expired', loading: state.loading, error: state.error?._tag }
  }
}

/** The value as readers see it, so Dates stay Dates. Only what cannot go that way goes through its codec. */
const serialize = (value: unknown, schema: ValueSchema | undefined): Omit<Payload, 'digest'> => {
  try {
    return { text: encodeValue(value).text }
  } catch (error) {
    if (schema === undefined || '~standard' in schema) throw error
    return { text: encodeValue(schema.encode(value as never)).text, encoded: true }
  }
}

const pack = (value: unknown, schema: ValueSchema | undefined): Frame['value'] => {
  const payload = serialize(value, schema)
  const digest = createHash('sha256').update(payload.text).digest('base64url').slice(0, 16)
  return { digest, json: JSON.stringify({ digest, ...payload } satisfies Payload) }
}

const UNSENDABLE: Frame = {
  status: JSON.stringify({ _tag: 'Expired', loading: false, error: 'InvalidValue' } satisfies Status),
  value: undefined,
  blank: false,
}

/** Makes frames of one key's states, and remembers the last value because most changes keep it. */
const framer = (schema: ValueSchema | undefined, onUnsendable: (error: unknown) => void) => {
  let last: { readonly value: unknown; packed?: Frame['value'] } | undefined
  return (state: State<unknown>): Frame => {
    const status = JSON.stringify(statusOf(state))
    if (state._tag === 'Expired') return { status, value: undefined, blank: state.error === undefined }
    if (last === undefined || !Object.is(last.value, state.value)) {
      last = { value: state.value }
      try {
        last.packed = pack(state.value, schema)
      } catch (error) {
        onUnsendable(error)
      }
    }
    return last.packed ? { status, value: last.packed, blank: false } : UNSENDABLE
  }
}

export class Topics {
  readonly #topics = new Map<string, Topic>()
  readonly #onError: (error: unknown) => void

  constructor(onError: (error: unknown) => void) {
    this.#onError = onError
  }

  /** Returns the function that stops listening. */
  listen(resource: string, target: Target<never>, listener: Listener): () => void {
    const id = `${resource.length}:${resource}${target.id}`
    const known = this.#topics.get(id)
    const topic = known ?? { listeners: new Set() }
    topic.listeners.add(listener)
    if (known) {
      listener(topic.frame)
    } else {
      this.#topics.set(id, topic)
      topic.subscription = this.#subscribe(resource, target, topic)
    }
    return () => {
      if (!topic.listeners.delete(listener) || topic.listeners.size > 0) return
      this.#topics.delete(id)
      topic.subscription?.unsubscribe()
    }
  }

  #subscribe(resource: string, target: Target<never>, topic: Topic): Subscription {
    const frameOf = framer(target.schema, (cause) =>
      this.#onError(
        new CacheError('InvalidValue', `A value of "${resource}" cannot be sent to a browser.`, cause),
      ),
    )
    const publish = (frame: Frame | undefined): void => {
      if (frame) topic.frame = frame
      else delete topic.frame
      for (const listener of topic.listeners) listener(frame)
    }
    return target.state$().subscribe({
      // That this server is closing is no news about the key: the client goes to another.
      next: (state) =>
        publish('error' in state && state.error?._tag === 'Closed' ? undefined : frameOf(state)),
      complete: () => publish(undefined),
    })
  }
}
