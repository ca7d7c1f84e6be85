// Shares the connections between tabs. Over HTTP/1.1 a browser opens at most six to a host, for all tabs together.
// So only the two tabs that were used last get a stream, and the others take turns to poll.
//
// Tabs never pass keys, values or credentials to each other. Each makes its own requests, so one user's tab
// cannot receive another's values. BroadcastChannel is used because plain HTTP pages have no Web Locks.
import { fromEvent, Subscription } from 'rxjs'

type Use = 'stream' | 'poll'

/** A stream needs a second connection while it is replaced. That makes five in all, and leaves one for the site. */
const LIMITS = { stream: 2, poll: 1 }
/** How often the tabs check that those with a connection still exist. */
const ASK_EVERY_MS = 5000
/** A tab that takes longer to answer has probably crashed. */
const ANSWER_WITHIN_MS = 1000

/** Each message says what its sender uses. A tab that has a connection answers `join` and `ask` with `tell`. */
type TabMessage = readonly [
  type: 'join' | 'ask' | 'tell' | 'reconnect',
  id: number,
  rank: number,
  use: Use | undefined,
]

interface OtherTab {
  readonly rank: number
  readonly use: Use | undefined
  /** Set while the tab owes an answer. */
  answerBy?: number
}

export interface TabEvents {
  /** This tab must close its connection now. */
  giveUp(): void
  /** The user is back, or the cookies may have changed, so this is a good time for a new request. */
  renew(): void
  online(): void
  /** Another tab has called `reconnect()`. */
  reconnect(): void
}

export const isHidden = (): boolean => globalThis.document?.hidden

/** Visible tabs rank above hidden ones, and then later above earlier. */
const newRank = (): number => Date.now() * (isHidden() ? 1 : 2)

export class Tabs {
  readonly #url: string | URL
  readonly #events: TabEvents
  readonly #id = Math.random()
  readonly #others = new Map<number, OtherTab>()
  #channel: BroadcastChannel | undefined
  #listeners: Subscription | undefined
  #rank = 0
  #askedAt = 0
  #use: Use | undefined
  /** Over HTTP/2 and HTTP/3 all requests share one connection, so streams need no limit. */
  #multiplexed = false

  constructor(url: string | URL, events: TabEvents) {
    this.#url = url
    this.#events = events
  }

  /** Starts to listen, unless it already does. */
  join(): void {
    if (this.#listeners) return
    const listeners = (this.#listeners = new Subscription())
    const on = (name: string, action: () => void, capture = false): void =>
      listeners.add(fromEvent(globalThis, name, { capture }).subscribe(action))
    const used = (): void => {
      this.#rank = newRank()
      this.#send('tell')
      if (!isHidden()) this.#events.renew()
    }
    try {
      const { href, origin } = new URL(this.#url, globalThis.document?.baseURI ?? location.href)
      on('online', () => this.#events.online())
      on('focus', used)
      on('visibilitychange', used)
      // A frozen tab would keep its connection, but could not answer the other tabs. The event does not bubble.
      on('freeze', () => this.#giveUp(), true)
      on('pagehide', () => this.#giveUp())
      this.#channel = new BroadcastChannel(`freshet ${origin}`)
      this.#channel.onmessage = ({ data }) => this.#receive(data as TabMessage)
      const observer = new PerformanceObserver((list) => {
        for (const { nextHopProtocol } of list.getEntriesByName(href) as PerformanceResourceTiming[])
          if (nextHopProtocol) this.#multiplexed = /^h[23]/.test(nextHopProtocol)
      })
      observer.observe({ type: 'resource' })
      listeners.add(() => observer.disconnect())
    } catch {
      // Outside a browser there are no tabs, and the client always streams.
    }
    this.#rank = newRank()
    this.#send('join')
  }

  leave(): void {
    this.release()
    this.#listeners?.unsubscribe()
    this.#channel?.close()
    this.#others.clear()
    this.#listeners = this.#channel = undefined
  }

  /**
   * Returns what the next request may be, or `undefined` if it must wait. It does not wait for the other tabs
   * to agree: if there are too many requests, the tabs with the lowest ranks give theirs up.
   */
  claim(): Use | undefined {
    const before = this.#use
    // A stream takes the place of one with a lower rank. A poll is short, so it is left to finish.
    const use = this.#hasRoom('stream') ? 'stream' : this.#hasRoom('poll', 0) ? 'poll' : undefined
    this.#use = use
    if (performance.now() - this.#askedAt > ASK_EVERY_MS) this.#send('ask')
    else if (use !== before) this.#send('tell')
    return use
  }

  release(): void {
    this.#use = undefined
    this.#send('tell')
  }

  announceReconnect(): void {
    this.join()
    this.#send('reconnect')
  }

  /** Counts only the tabs that rank above `rank`. Ids break ties. */
  #hasRoom(use: Use, rank = this.#rank): boolean {
    for (const [id, { answerBy = Infinity }] of this.#others)
      if (answerBy < performance.now()) this.#others.delete(id)
    const rivals = [...this.#others].filter(
      ([id, other]) => other.use === use && (other.rank - rank || id - this.#id) > 0,
    )
    return this.#multiplexed || rivals.length < LIMITS[use]
  }

  #giveUp(): void {
    if (!this.#use) return
    this.release()
    this.#events.giveUp()
  }

  #send(type: TabMessage[0]): void {
    this.#expectAnswers(type)
    const use = this.#multiplexed ? undefined : this.#use
    this.#channel?.postMessage([type, this.#id, this.#rank, use] satisfies TabMessage)
  }

  #receive([type, id, rank, use]: TabMessage): void {
    this.#expectAnswers(type)
    this.#others.set(id, { rank, use })
    if (type === 'reconnect') return this.#events.reconnect()
    if (!this.#use) return
    if (!this.#hasRoom(this.#use)) return this.#giveUp()
    if (type !== 'tell') this.#send('tell')
    // A page has loaded, as one does after a sign-in or a sign-out. This request may have the old cookies.
    if (type === 'join') this.#events.renew()
  }

  /** Every tab hears the answers, so one tab's question serves them all. */
  #expectAnswers(type: TabMessage[0]): void {
    if (type !== 'join' && type !== 'ask') return
    this.#askedAt = performance.now()
    for (const other of this.#others.values()) other.answerBy ??= this.#askedAt + ANSWER_WITHIN_MS
  }
}
