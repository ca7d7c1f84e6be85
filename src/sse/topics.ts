// A key is subscribed to once and each of its values is serialized once, however many connections watch it.
import type { Subscription } from 'rxjs'
import { CacheError } from '../machine/errors.js'
import { type Frame, framer } from './frame.js'
import type { Asked } from './request.js'

/** Gets the current frame and each later one, and `undefined` once the cache has closed. */
type Listener = (frame: Frame | undefined) => void

interface Topic {
  readonly listeners: Set<Listener>
  frame?: Frame | undefined
  subscription?: Subscription
}

const idOf = ({ resource, target }: Asked<never>): string => `${resource.length}:${resource}${target.id}`

export class Topics {
  readonly #topics = new Map<string, Topic>()
  readonly #most: number
  readonly #onError: (error: unknown) => void

  constructor(most: number, onError: (error: unknown) => void) {
    this.#most = most
    this.#onError = onError
  }

  /** The places of the keys that there is no room for. One that is watched already needs none. */
  excess(asked: readonly Asked<never>[]): number[] {
    const room = this.#most - this.#topics.size
    if (asked.length <= room) return []
    const admitted = new Set<string>()
    return asked.flatMap((key, at) => {
      const id = idOf(key)
      if (this.#topics.has(id)) return []
      if (admitted.size < room) admitted.add(id)
      return admitted.has(id) ? [] : at
    })
  }

  /** Returns the function that stops listening. */
  listen(key: Asked<never>, listener: Listener): () => void {
    const id = idOf(key)
    const known = this.#topics.get(id)
    const topic = known ?? { listeners: new Set() }
    topic.listeners.add(listener)
    if (known) {
      listener(topic.frame)
    } else {
      this.#topics.set(id, topic)
      topic.subscription = this.#subscribe(key, topic)
    }
    return () => {
      if (!topic.listeners.delete(listener) || topic.listeners.size > 0) return
      this.#topics.delete(id)
      topic.subscription?.unsubscribe()
    }
  }

  #subscribe({ resource, target }: Asked<never>, topic: Topic): Subscription {
    const frameOf = framer(target.encoding, (cause) =>
      this.#onError(
        new CacheError('InvalidValue', `A value of "${resource}" cannot be sent to a browser.`, cause),
      ),
    )
    const publish = (frame: Frame | undefined): void => {
      topic.frame = frame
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
