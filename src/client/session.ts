// Keeps the watched keys up to date, with one stream or with repeated polls. A link is one request of either kind.
//
// Keys cannot be added to an open stream, because a second request might reach another server. So each change
// opens a new link that names all keys, and the old link stays open until the new one has reported every key.
//
// A proxy that buffers holds back a stream, or its last part, until the response ends. A poll ends at once, so it passes.
import { CacheError } from '../machine/errors.js'
import type { Message, Refusal, Wanted } from '../sse/protocol.js'
import { systemClock } from '../time/clock.js'
import { Backoff, LONGEST_RETRY_MS } from './backoff.js'
import { type Ending, type Endpoint, openLink, timedOut } from './link.js'
import { isHidden, Tabs } from './tabs.js'
import { Timers } from './timers.js'
import type { InTurn } from './turns.js'
import type { Held, Watch } from './watch.js'

/** How long new keys are gathered, so that one render makes one request. */
const GATHER_MS = 10
/** How long a key is kept after its last subscriber leaves, so that a remount makes no request. */
const LINGER_MS = 1000
/** The average wait before a tab checks again whether it is its turn to poll. */
const TURN_MS = 100
const POLL_MS = 1000
const HIDDEN_POLL_MS = 10_000
/** A stream that has not reported every key by then may be held back. */
const HELD_BACK_MS = 2000
/** How often a polling tab asks again for refused keys, and tries a stream. A stream does so when the server renews it. */
const POLL_RENEW_MS = 60_000

interface Link {
  readonly id: number
  readonly poll: boolean
  readonly watches: readonly Watch[]
  /** For each key, the last value that was named in this link's request or sent on it. */
  readonly held: (Held | undefined)[]
  /** The keys that this link has not reported yet. */
  readonly unheard: Set<Watch>
  readonly close: () => void
  openedAt?: number
}

export class Session {
  readonly watches = new Map<string, Watch>()
  /** How often the values have been dropped by `reconnect`. */
  reconnects = 0
  readonly #endpoint: Endpoint
  readonly #inTurn: InTurn
  readonly #timers: Timers<'open' | 'poll' | 'renew' | 'sweep' | 'askAgain' | 'timeout' | 'heldBack'>
  readonly #tabs: Tabs
  readonly #backoff = new Backoff()
  /** Oldest first. There are two while one replaces the other. */
  #links: Link[] = []
  #lastId = 0
  /** The newest link no longer matches what is watched. */
  #outdated = false
  /** Why the server cannot be reached, until it can. */
  #outage: CacheError | undefined
  /** The server's limit, once a request has exceeded it. */
  #maxKeys = Infinity
  /** Whether streams get through. It is unknown again after a failure, since the network may have changed. */
  #canStream: boolean | undefined

  constructor(endpoint: Endpoint, inTurn: InTurn) {
    this.#endpoint = endpoint
    this.#inTurn = inTurn
    this.#timers = new Timers(inTurn)
    this.#tabs = new Tabs(endpoint.url, {
      // The stream closes first. If six tabs kept theirs until a poll was answered, no poll could be sent.
      giveUp: () => this.#replaceLinks(GATHER_MS),
      renew: () => this.#renew(),
      // A request that began on the old network may never be answered.
      online: () => {
        this.#backoff.reset()
        this.#replaceLinks(GATHER_MS)
        this.#renew()
      },
      reconnect: () => inTurn(() => this.#startOver()),
    })
  }

  add(id: string, watch: Watch): void {
    this.watches.set(id, watch)
    this.#tabs.join()
    if (this.#outage) watch.cutOff(this.#outage)
    this.#reopen()
  }

  /** A key has lost a subscriber. */
  release(): void {
    if (this.watches.size === 0) return
    this.#timers.start('sweep', LINGER_MS, () => {
      if (this.#sweep()) this.#reopen()
    })
  }

  /** The user has changed. Tabs share cookies, so the other tabs start over too. */
  reconnect(): void {
    this.#tabs.announceReconnect()
    this.#startOver()
  }

  close(error: CacheError): void {
    const watches = [...this.watches.values()]
    this.watches.clear()
    this.#stop()
    for (const watch of watches) {
      watch.fail(error)
      watch.states.complete()
    }
  }

  #startOver(): void {
    this.reconnects++
    this.#backoff.setRetryAfter(0)
    this.#stop()
    this.#renew()
    // The timer for unwatched keys has been stopped too.
    this.release()
    // Every value is gone before the first subscriber is called, since it may read other keys.
    const watches = [...this.watches.values()]
    for (const watch of watches) watch.forget()
    for (const watch of watches) watch.states.next(watch.state)
  }

  #stop(): void {
    this.#timers.stopAll()
    this.#closeLinks()
    this.#backoff.reset()
    this.#outage = undefined
    if (this.watches.size === 0) this.#tabs.leave()
  }

  /** Closes the oldest links, or all. */
  #closeLinks(count = Infinity): void {
    for (const link of this.#links.splice(0, count)) link.close()
  }

  /** Closes the links and opens another. The values count as disconnected only if that takes too long. */
  #replaceLinks(delayMs: number): void {
    this.#closeLinks()
    this.#timers.start('timeout', this.#endpoint.connectTimeoutMs, () => this.#cutOff(timedOut().error))
    this.#reopen(delayMs)
  }

  /** Forgets the keys that nobody watches, and says whether there were any. */
  #sweep(): boolean {
    const before = this.watches.size
    for (const [id, watch] of this.watches) {
      if (watch.states.observed) continue
      watch.stopTimer()
      this.watches.delete(id)
    }
    if (this.watches.size === 0) this.#stop()
    return this.watches.size < before
  }

  #forgetRefusals(): void {
    this.#maxKeys = Infinity
    for (const watch of this.watches.values()) watch.refused = undefined
  }

  /** Asks for every key again, without waiting for the backoff. */
  #renew(): void {
    this.#timers.stop('open')
    this.#forgetRefusals()
    this.#reopen()
  }

  #reopen(delayMs = GATHER_MS): void {
    this.#outdated = true
    this.#openWhenFree(delayMs)
  }

  /** Waits for a link that is still opening. If each change replaced it, none would open while keys keep changing. */
  #openWhenFree(delayMs = GATHER_MS): void {
    const busy = this.#links.length > 1 || this.#links.some((link) => link.openedAt === undefined)
    if (!this.#outdated || busy || this.watches.size === 0) return
    this.#timers.start('open', this.#backoff.retryAfterMs() + delayMs, () => this.#open())
  }

  #open(): void {
    this.#sweep()
    this.#timers.stop('poll')
    this.#outdated = false
    const id = ++this.#lastId
    const watches = [...this.watches.values()].filter((watch) => watch.refused === undefined)
    const excess = watches.splice(this.#maxKeys)
    if (watches.length === 0) {
      this.#tabs.release()
      return this.#closeLinks()
    }
    const use = this.#tabs.claim()
    if (!use) return this.#replaceLinks(TURN_MS * (0.5 + Math.random()))
    const poll = use === 'poll' || this.#canStream === false
    const watch = watches.map(({ resource, key, held }): Wanted =>
      held ? [resource, key, held.digest] : [resource, key],
    )
    const link: Link = {
      id,
      poll,
      watches,
      held: watches.map(({ held }) => held),
      unheard: new Set(watches),
      close: openLink(this.#endpoint, poll ? { watch, poll } : { watch }, {
        message: (message) => this.#inTurn(() => this.#hear(link, message)),
        end: (ending) => this.#inTurn(() => this.#ended(link, ending)),
      }),
    }
    this.#links.push(link)
    this.#timers.stop('heldBack')
    if (!poll) this.#timers.start('heldBack', HELD_BACK_MS, () => this.#pollBeside(link))
    for (const one of excess) {
      one.link = id
      one.fail(new CacheError('InvalidKey', `A client can watch at most ${this.#maxKeys} keys (maxKeys).`))
    }
  }

  /** The stream stays open until the poll is answered. If it reports first, the server was only slow. */
  #pollBeside(stream: Link): void {
    if (this.#canStream || stream !== this.#links.at(-1)) return
    this.#canStream = false
    this.#closeLinks(this.#links.length - 1)
    this.#open()
  }

  #hear(link: Link, message: Message): void {
    if (message.type === 'open') {
      link.openedAt = systemClock.now()
      this.#timers.stop('timeout')
      this.#outage = undefined
      this.#openWhenFree()
    } else if (message.type === 'renew') {
      this.#forgetRefusals()
      this.#reopen()
    } else if (message.type === 'state') {
      const watch = link.watches[message.at]
      if (watch === undefined) return
      if (message.value) link.held[message.at] = watch.decode(message.value)
      if (link.unheard.delete(watch) && link.unheard.size === 0) {
        if (!link.poll) this.#canStream = true
        this.#closeLinks(this.#links.indexOf(link))
        this.#openWhenFree()
      }
      if (link.id < watch.link) return
      watch.link = link.id
      watch.hear(message.state, link.held[message.at])
    }
  }

  #ended(link: Link, { error, refusal, retryAfterMs }: Ending): void {
    const replaced = link !== this.#links.at(-1)
    this.#links = this.#links.filter((other) => other !== link)
    if (link.poll && !replaced) this.#tabs.release()
    if (link.poll && link.unheard.size === 0) return this.#polled()
    if (retryAfterMs) this.#backoff.setRetryAfter(retryAfterMs)
    if (refusal && this.#leaveOut(link, refusal)) {
      this.#outage = undefined
      return this.#reopen()
    }
    this.#canStream = undefined
    // An older link was opened with credentials that are no longer valid.
    if (error._tag === 'StoreRefused') this.#closeLinks()
    if (link.openedAt !== undefined) {
      // The next server may be another release, with other resources and limits.
      this.#forgetRefusals()
      if (systemClock.now() - link.openedAt >= LONGEST_RETRY_MS) this.#backoff.reset()
    }
    if (replaced) this.#openWhenFree()
    else this.#reopen(this.#backoff.fail())
    this.#timers.stop('timeout')
    if (this.#links.length === 0) this.#outage = error
    this.#cutOff(error)
  }

  #polled(): void {
    this.#backoff.reset()
    this.#openWhenFree()
    this.#timers.start('poll', isHidden() ? HIDDEN_POLL_MS : POLL_MS, () => this.#reopen())
    this.#timers.start('renew', POLL_RENEW_MS, () => {
      this.#forgetRefusals()
      this.#canStream ||= undefined
    })
  }

  /** Marks the keys that no open link has reported as disconnected. */
  #cutOff(error: CacheError): void {
    for (const watch of Array.from(this.watches.values())) {
      if (!watch.refused && !this.#links.some(({ id }) => id === watch.link)) watch.cutOff(error)
    }
  }

  /** Leaves the refused keys out of later requests. Returns whether there were any. */
  #leaveOut(link: Link, { keys = [], maxKeys = Infinity }: Refusal): boolean {
    if (maxKeys < link.watches.length) {
      this.#maxKeys = maxKeys
      return true
    }
    let any = false
    for (const { at, reason, message } of keys) {
      const watch = link.watches[at]
      if (watch === undefined) continue
      any = true
      watch.link = link.id
      watch.refuse(reason, message)
      if (reason === 'undecided') this.#timers.start('askAgain', LONGEST_RETRY_MS, () => this.#askAgain())
    }
    return any
  }

  #askAgain(): void {
    for (const watch of this.watches.values()) if (watch.refused === 'undecided') watch.refused = undefined
    this.#reopen()
  }
}
