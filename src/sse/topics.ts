// A key is subscribed to once and each of its values is serialized once, however many connections watch it.
import type { Subscription } from 'rxjs'
import { CacheError } from '../machine/errors.js'
import { systemClock } from '../time/clock.js'
import { type Frame, framer } from './frame.js'
import type { Asked } from './request.js'

/** Gets the current frame and each later one, and `undefined` once the cache has closed. */
type Listener = (frame: Frame | undefined) => void

interface Topic {
  readonly listeners: Set<Listener>
  readonly startedAt: number
  /** Set while the key is kept for the next poll. */
  stopKeeping?: (() => void) | undefined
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

  /** The indexes of the keys that do not fit. A key that is already watched always fits. */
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

  /** How long the most recently added of these keys has been watched. */
  youngestAgeMs(asked: readonly Asked<never>[]): number {
    const latest = asked.reduce((at, key) => Math.max(at, this.#topics.get(idOf(key))?.startedAt ?? 0), 0)
    return systemClock.now() - latest
  }

  /** Returns the function that stops listening. The key stays watched for `keepMs` after that. */
  listen(key: Asked<never>, keepMs: number, listener: Listener): () => void {
    const id = idOf(key)
    const known = this.#topics.get(id)
    const topic: Topic = known ?? { listeners: new Set(), startedAt: systemClock.now() }
    topic.listeners.add(listener)
    if (known) {
      listener(topic.frame)
    } else {
      this.#topics.set(id, topic)
      topic.subscription = this.#subscribe(key, topic)
    }
    return () => {
      if (!topic.listeners.delete(listener)) return
      if (keepMs === 0) return this.#dropIfUnused(id, topic)
      topic.stopKeeping?.()
      topic.stopKeeping = systemClock.timer(() => this.#release(id, topic), keepMs, true)
    }
  }

  /** Drops the keys that are kept for polls. */
  close(): void {
    for (const [id, topic] of this.#topics) this.#release(id, topic)
  }

  #release(id: string, topic: Topic): void {
    topic.stopKeeping?.()
    topic.stopKeeping = undefined
    this.#dropIfUnused(id, topic)
  }

  #dropIfUnused(id: string, topic: Topic): void {
    if (topic.listeners.size > 0 || topic.stopKeeping) return
    this.#topics.delete(id)
    topic.subscription?.unsubscribe()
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
      // A closing cache ends the stream and sends no error, so the client moves to another server.
      next: (state) =>
        publish('error' in state && state.error?._tag === 'Closed' ? undefined : frameOf(state)),
      complete: () => publish(undefined),
    })
  }
}
