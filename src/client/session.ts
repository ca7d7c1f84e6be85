// Keeps one link open for the keys that are watched.
//
// A stream cannot be told of new keys, and a second request might reach another server. So each change opens a
// new link that names all keys, and the old link goes on until the new one has spoken of every key.
import { CacheError } from '../machine/errors.js'
import type { Message, Refusal, Wanted } from '../sse/protocol.js'
import { systemClock } from '../store/clock.js'
import { type Endpoint, openLink } from './link.js'
import type { InTurn } from './turns.js'
import type { Held, Watch } from './watch.js'

/** How long new keys are gathered, so that one render makes one request. */
const GATHER_MS = 10
/** How long keys outlive their last subscriber, so that a remount makes no request. */
const LINGER_MS = 1000
const FIRST_RETRY_MS = 250
/** Also how long a link must last for the backoff to start over. */
const LONGEST_RETRY_MS = 5000

interface Link {
  readonly id: number
  readonly watches: readonly Watch[]
  /** For each key, the value that this link's server knows the client to have. */
  readonly held: (Held | undefined)[]
  readonly unheard: Set<Watch>
  readonly close: () => void
  openedAt?: number
}

type Timer = 'open' | 'sweep' | 'askAgain'

export class Session {
  readonly watches = new Map<string, Watch>()
  readonly #endpoint: Endpoint
  readonly #inTurn: InTurn
  readonly #timers = new Map<Timer, () => void>()
  /** Oldest first. There are two during a handover. */
  #links: Link[] = []
  #lastId = 0
  /** The newest link no longer matches what is watched. */
  #outdated = false
  #failures = 0
  /** Why there is no link, while there is none. */
  #outage: CacheError | undefined
  /** The server's limit, once it has been met. */
  #maxKeys = Infinity

  constructor(endpoint: Endpoint, inTurn: InTurn) {
    this.#endpoint = endpoint
    this.#inTurn = inTurn
  }

  add(id: string, watch: Watch): void {
    this.watches.set(id, watch)
    if (this.#outage) watch.cutOff(this.#outage)
    this.#reopen()
  }

  /** A key has lost a subscriber. */
  release(): void {
    if (this.watches.size === 0) return
    this.#after('sweep', LINGER_MS, () => {
      if (this.#sweep()) this.#reopen()
    })
  }

  /** Starts over with new credentials. The old links end at once, since they speak for the old ones. */
  reconnect(): void {
    this.#rest()
    this.#forgetRefusals()
    this.#reopen()
    this.#cutOff(new CacheError('StoreUnavailable', 'No link to the server: reconnecting.'))
  }

  close(): void {
    const watches = [...this.watches.values()]
    this.watches.clear()
    this.#rest()
    for (const watch of watches) {
      watch.stopTimer()
      watch.states.complete()
    }
  }

  /** A timer that is already running is left as it is. */
  #after(timer: Timer, delayMs: number, action: () => void): void {
    if (this.#timers.has(timer)) return
    const fire = (): void => {
      this.#timers.delete(timer)
      this.#inTurn(action)
    }
    this.#timers.set(timer, systemClock.timer(fire, delayMs))
  }

  #rest(): void {
    for (const stop of this.#timers.values()) stop()
    this.#timers.clear()
    for (const link of this.#links.splice(0)) link.close()
    this.#failures = 0
    this.#outage = undefined
  }

  /** Forgets the keys that nobody watches, and says whether there were any. */
  #sweep(): boolean {
    const before = this.watches.size
    for (const [id, watch] of this.watches) {
      if (watch.states.observed) continue
      watch.stopTimer()
      this.watches.delete(id)
    }
    if (this.watches.size === 0) this.#rest()
    return this.watches.size < before
  }

  #forgetRefusals(): void {
    this.#maxKeys = Infinity
    for (const watch of this.watches.values()) watch.refused = undefined
  }

  #reopen(delayMs = GATHER_MS): void {
    this.#outdated = true
    this.#openWhenFree(delayMs)
  }

  /** A link that is on its way is never given up for a newer one, or steady change would starve them all. */
  #openWhenFree(delayMs = GATHER_MS): void {
    const busy = this.#links.length > 1 || this.#links.some((link) => link.openedAt === undefined)
    if (this.#outdated && !busy && this.watches.size > 0) this.#after('open', delayMs, () => this.#open())
  }

  #open(): void {
    this.#sweep()
    this.#outdated = false
    const id = ++this.#lastId
    const watches = [...this.watches.values()].filter((watch) => watch.refused === undefined)
    const excess = watches.splice(this.#maxKeys)
    if (watches.length === 0) {
      for (const link of this.#links.splice(0)) link.close()
      return
    }
    const watch = watches.map(({ resource, key, held }): Wanted =>
      held ? [resource, key, held.digest] : [resource, key],
    )
    const link: Link = {
      id,
      watches,
      held: watches.map(({ held }) => held),
      unheard: new Set(watches),
      close: openLink(
        this.#endpoint,
        { watch },
        {
          message: (message) => this.#inTurn(() => this.#hear(link, message)),
          end: (error, refusal) => this.#inTurn(() => this.#ended(link, error, refusal)),
        },
      ),
    }
    this.#links.push(link)
    for (const one of excess) {
      one.link = id
      one.fail(new CacheError('InvalidKey', `This key is over the limit of ${this.#maxKeys} a connection.`))
    }
  }

  #hear(link: Link, message: Message): void {
    if (message.type === 'open') {
      link.openedAt = systemClock.now()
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
        for (const older of this.#links.splice(0, this.#links.indexOf(link))) older.close()
        this.#openWhenFree()
      }
      if (link.id < watch.link) return
      watch.link = link.id
      watch.hear(message.state, link.held[message.at])
    }
  }

  #ended(link: Link, error: CacheError, refusal: Refusal | undefined): void {
    const replaced = link !== this.#links.at(-1)
    this.#links = this.#links.filter((other) => other !== link)
    if (refusal && this.#leaveOut(link, refusal)) {
      this.#outage = undefined
      return this.#reopen()
    }
    if (error._tag === 'StoreRefused') {
      // An older link was opened with credentials that no longer hold.
      for (const older of this.#links.splice(0)) older.close()
    }
    if (link.openedAt !== undefined) {
      // The next server may be another release, with other resources and limits.
      this.#forgetRefusals()
      if (systemClock.now() - link.openedAt >= LONGEST_RETRY_MS) this.#failures = 0
    }
    if (replaced) {
      this.#openWhenFree()
    } else {
      const ceilingMs = Math.min(FIRST_RETRY_MS * 2 ** this.#failures++, LONGEST_RETRY_MS)
      this.#reopen(ceilingMs * (0.5 + Math.random() / 2))
    }
    if (this.#links.length === 0) this.#outage = error
    this.#cutOff(error)
  }

  /** Tells the keys for which no open link has spoken. */
  #cutOff(error: CacheError): void {
    for (const watch of Array.from(this.watches.values())) {
      if (!watch.refused && !this.#links.some(({ id }) => id === watch.link)) watch.cutOff(error)
    }
  }

  /** Sets aside the keys that spoiled a request. It says whether the next request will be any different. */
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
      watch.refused = reason
      watch.link = link.id
      if (reason === 'undecided') {
        this.#after('askAgain', LONGEST_RETRY_MS, () => this.#askAgain())
        watch.cutOff(new CacheError('StoreUnavailable', message))
      } else {
        watch.fail(new CacheError(reason === 'forbidden' ? 'StoreRefused' : 'InvalidKey', message))
      }
    }
    return any
  }

  #askAgain(): void {
    for (const watch of this.watches.values()) if (watch.refused === 'undecided') watch.refused = undefined
    this.#reopen()
  }
}
