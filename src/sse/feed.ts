// One open response. It keeps only the latest frame of each key, so a slow reader cannot make it grow.
import { systemClock } from '../time/clock.js'
import type { Frame } from './frame.js'
import type { HandlerSettings } from './options.js'
import type { Message } from './protocol.js'
import type { Asked } from './request.js'
import type { Topics } from './topics.js'

/** Where a stream's text goes. */
export interface Sink {
  /** Returns `false` when its buffer is full. Writing then pauses until `Feed.resume`. */
  write(text: string): boolean
  /** `stalled` means that the reader is behind, and may never read the rest. */
  end(stalled: boolean): void
}

/**
 * A key that is new to this server starts as "loading", although the store may answer in a millisecond. That
 * state is not sent for this long, so that a page does not flicker when it moves to another server.
 */
const SETTLE_MS = 250
/** How long the keys of a poll stay watched, so that they load and refresh between polls. Hidden tabs poll every 10 s. */
const KEEP_POLLED_MS = 15_000
const CHUNK_CHARS = 16 * 1024

interface Slot {
  readonly at: number
  /** The latest frame, and the last one that was written. */
  frame?: Frame
  sent?: Frame
  /** The digest of the value that the client has. */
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
  readonly #poll: boolean
  readonly #onEnd: () => void
  /** The slots with an unsent change, oldest first, so that a busy key cannot delay the others. */
  readonly #changed = new Set<Slot>()
  readonly #stops: (() => void)[] = []
  #stopHeartbeat: (() => void) | undefined
  /** The number of keys that have not been reported yet. */
  #unsent = 0
  #settling = false
  #scheduled = false
  #stalled = false
  #ended = false

  constructor(sink: Sink, poll: boolean, onEnd: () => void) {
    this.#sink = sink
    this.#poll = poll
    this.#onEnd = onEnd
  }

  start(asked: readonly Asked<never>[], topics: Topics, { heartbeatMs, maxAgeMs }: HandlerSettings): void {
    this.#write(line({ type: 'open', heartbeatMs }))
    this.#beat(heartbeatMs)
    // At a random time, so that pages which connected together do not renew together.
    this.#after(maxAgeMs * (0.7 + 0.2 * Math.random()), () => this.#write(line({ type: 'renew' })))
    this.#after(maxAgeMs, () => this.end())
    this.#unsent = asked.length
    const keepMs = this.#poll ? KEEP_POLLED_MS : 0
    asked.forEach((key, at) => {
      const slot: Slot = { at, digest: key.digest }
      this.#stops.push(topics.listen(key, keepMs, (frame) => this.#take(slot, frame)))
    })
    // Counted from when the keys were first watched, so that a slow load does not keep every poll open.
    const settleMs = SETTLE_MS - topics.youngestAgeMs(asked)
    this.#settling = settleMs > 0
    if (!this.#settling) return
    this.#after(settleMs, () => {
      this.#settling = false
      this.#flush()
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

  /** Keeps proxies from closing a quiet stream, and lets the client detect a dead one. */
  #beat(everyMs: number): void {
    const beat = (): void => {
      this.#beat(everyMs)
      if (!this.#stalled) this.#write(':\n\n')
    }
    this.#stopHeartbeat = systemClock.timer(beat, everyMs, true)
  }

  #take(slot: Slot, frame: Frame | undefined): void {
    // The cache has closed. End in a microtask, because `start` may still be subscribing.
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
      if (sent === undefined) this.#unsent--
      slot.sent = frame
      slot.digest = frame.value?.digest ?? slot.digest
      if (text.length < CHUNK_CHARS) continue
      this.#write(text)
      text = ''
    }
    if (text !== '') this.#write(text)
    // Ending a stalled response would discard what is still in its buffer.
    if (this.#poll && this.#unsent === 0 && !this.#stalled) this.end()
  }

  #write(text: string): void {
    if (!this.#ended) this.#stalled = !this.#sink.write(text)
  }
}
