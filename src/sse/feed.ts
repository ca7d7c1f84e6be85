// One open stream. It holds the latest frame of each key and never a queue, however slow its reader is.
import { systemClock } from '../store/clock.js'
import type { Frame } from './frame.js'
import type { HandlerSettings } from './options.js'
import type { Message } from './protocol.js'
import type { Asked } from './request.js'
import type { Topics } from './topics.js'

/** Where a stream's text goes. */
export interface Sink {
  /** Returns `false` when it wants no more until `Feed.resume`. */
  write(text: string): boolean
  /** `stalled` says that the reader is behind, so waiting for it to finish may take for ever. */
  end(stalled: boolean): void
}

/**
 * A server that has not met a key begins with "loading", though the store may answer in a millisecond. That
 * is kept back for this long, so that a page which moves between servers does not blink.
 */
const SETTLE_MS = 250
const CHUNK_CHARS = 16 * 1024

interface Slot {
  readonly at: number
  /** The latest frame, and the last one that was written. */
  frame?: Frame
  sent?: Frame
  /** Of the value that the client holds. */
  digest: string | undefined
}

const line = (message: Message): string => `data: ${JSON.stringify(message)}\n\n`

/** A `state` message, joined from parts that are already JSON and so hold no line break. */
const stateLine = (slot: Slot, frame: Frame): string => {
  const value = frame.value && frame.value.digest !== slot.digest ? `,"value":${frame.value.json}` : ''
  return `data: {"type":"state","at":${slot.at},"state":${frame.status}${value}}\n\n`
}

export class Feed {
  readonly #sink: Sink
  readonly #onEnd: () => void
  /** The slots that have news, in the order in which they got it, so a busy key starves no other. */
  readonly #changed = new Set<Slot>()
  readonly #stops: (() => void)[] = []
  #stopHeartbeat: (() => void) | undefined
  #settling = true
  #scheduled = false
  #stalled = false
  #ended = false

  constructor(sink: Sink, onEnd: () => void) {
    this.#sink = sink
    this.#onEnd = onEnd
  }

  start(asked: readonly Asked<never>[], topics: Topics, { heartbeatMs, maxAgeMs }: HandlerSettings): void {
    this.#write(line({ type: 'open', heartbeatMs }))
    this.#beat(heartbeatMs)
    this.#after(SETTLE_MS, () => {
      this.#settling = false
      this.#flush()
    })
    // At a random time, so that pages which connected together do not renew together.
    this.#after(maxAgeMs * (0.7 + 0.2 * Math.random()), () => this.#write(line({ type: 'renew' })))
    this.#after(maxAgeMs, () => this.end())
    asked.forEach((key, at) => {
      const slot: Slot = { at, digest: key.digest }
      this.#stops.push(topics.listen(key, (frame) => this.#take(slot, frame)))
    })
  }

  /** The reader has caught up. */
  resume(): void {
    this.#stalled = false
    this.#flush()
  }

  end(): void {
    if (this.#ended) return
    this.#ended = true
    this.#stopHeartbeat?.()
    for (const stop of this.#stops.splice(0)) stop()
    this.#changed.clear()
    this.#onEnd()
    this.#sink.end(this.#stalled)
  }

  #after(delayMs: number, action: () => void): void {
    this.#stops.push(systemClock.timer(action, delayMs, true))
  }

  /** Keeps proxies from closing a quiet stream, and lets the client tell quiet from dead. */
  #beat(everyMs: number): void {
    const beat = (): void => {
      this.#beat(everyMs)
      if (!this.#stalled) this.#write(':\n\n')
    }
    this.#stopHeartbeat = systemClock.timer(beat, everyMs, true)
  }

  #take(slot: Slot, frame: Frame | undefined): void {
    // Not at once: `start` may still be subscribing.
    if (frame === undefined) return queueMicrotask(() => this.end())
    slot.frame = frame
    this.#changed.add(slot)
    if (this.#scheduled) return
    this.#scheduled = true
    queueMicrotask(() => {
      this.#scheduled = false
      this.#flush()
    })
  }

  #flush(): void {
    let text = ''
    for (const slot of this.#changed) {
      if (this.#stalled) break
      const { frame, sent } = slot
      if (frame === undefined || (this.#settling && frame.blank && sent === undefined)) continue
      this.#changed.delete(slot)
      if (frame.status === sent?.status && frame.value?.digest === sent.value?.digest) continue
      text += stateLine(slot, frame)
      slot.sent = frame
      slot.digest = frame.value?.digest ?? slot.digest
      if (text.length < CHUNK_CHARS) continue
      this.#write(text)
      text = ''
    }
    if (text !== '') this.#write(text)
  }

  #write(text: string): void {
    if (!this.#ended) this.#stalled = !this.#sink.write(text)
  }
}
