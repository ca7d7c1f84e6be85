import { randomBytes } from 'node:crypto'
import type { Cluster } from 'ioredis'
import { Subject } from 'rxjs'
import { CacheError } from '../../machine/errors.js'
import type { Notice } from '../../store/port.js'
import { fromRejection, unavailable } from '../errors.js'
import { evictionAdvice } from './eviction.js'
import { Listener } from './listener.js'
import { readNotice } from './notices.js'
import { FIRST_CONNECTION_MS, inTime } from './silence.js'
import { type Client, Topology } from './topology.js'

/** How long the first requests wait for the subscriptions, once they could be sent. */
const SUBSCRIBE_GRACE_MS = 200

/** Which runs of slots share an owner. It names none, because a client may know a node by another address. */
function layoutOf(owners: readonly unknown[]): string {
  const runs: unknown[] = []
  let layout = ''
  for (let slot = 0; slot < owners.length; slot++) {
    if (slot > 0 && owners[slot] === owners[slot - 1]) continue
    runs.push(owners[slot])
    layout += `${slot}:${runs.indexOf(owners[slot])},`
  }
  return layout
}

/** A session's connections: their opening, their health, and the notices that come over them. */
export class Connections {
  readonly notices = new Subject<Notice>()
  readonly topology: Topology
  /** Marks this session's notices, which it does not need to hear. */
  readonly sender = randomBytes(6).toString('base64url')
  readonly #ownNotice = `["${this.sender}"`
  #listeners: readonly Listener[] = []
  /** The owners of a Cluster's slots when the listeners were made. */
  #owners: readonly (string | undefined)[] = []
  #opening: Promise<void> | undefined
  #phase: 'opening' | 'open' | 'closed' = 'opening'
  /** Ends the wait that the opening is in. */
  #proceed: (() => void) | undefined
  #subscribing = false
  #greeted = false
  #listening = true
  #healthy = true
  #beats = 0

  constructor(client: Client, prefix: string) {
    this.topology = new Topology(client, prefix, () => this.#onBreakerChange())
    client.on('ready', this.#onReady)
    if (client.status !== 'wait') void this.opened()
  }

  /** What the first requests must wait for. Afterwards it is nothing. */
  opened(): Promise<void> | undefined {
    return this.#phase === 'opening' ? (this.#opening ??= this.#open()) : undefined
  }

  /** It confirms copies only if every primary does, and no slot has moved. */
  async heartbeat(first = false): Promise<boolean | CacheError> {
    const { cluster } = this.topology
    const results = await Promise.all([
      ...this.#listeners.map((listener) => listener.beat(first)),
      cluster ? this.#knowsSlots(cluster) : true,
    ])
    const moved = this.#followSlots()
    return results.find((result) => result !== true) ?? (!moved && this.#allListen)
  }

  close(): void {
    this.#phase = 'closed'
    this.#proceed?.()
    this.topology.client.off('ready', this.#onReady)
    for (const listener of this.#listeners) listener.stop()
    this.topology.close()
    this.notices.complete()
  }

  get #allListen(): boolean {
    return this.#listeners.length > 0 && this.#listeners.every(({ subscriber }) => subscriber.listening)
  }

  async #open(): Promise<void> {
    const { client, cluster } = this.topology
    const until = (patienceMs: number): Promise<boolean> =>
      inTime(new Promise<void>((proceed) => (this.#proceed = proceed)), patienceMs)

    if (client.status === 'wait') client.connect().catch(() => {})
    if (!cluster) this.#listen()
    const connecting = client.status === 'connecting' || client.status === 'connect'
    const refused = (): void => this.#proceed?.()
    client.on('close', refused)
    const timely = !connecting || (await until(FIRST_CONNECTION_MS))
    client.off('close', refused)
    if (this.#phase === 'closed') return

    if (cluster) this.#listen()
    this.#subscribing = true
    if (client.status === 'ready' && this.#listening && !this.#allListen) await until(SUBSCRIBE_GRACE_MS)
    if (this.#phase !== 'opening') return
    this.#phase = 'open'
    this.#proceed = undefined
    this.#listening = this.#allListen
    if (!this.#listening) this.#gap()
    if (!timely)
      this.topology.nodeOf('').open(unavailable(`it did not connect within ${FIRST_CONNECTION_MS} ms.`))
    if (client.status === 'ready') this.#greet()
  }

  #listen(): void {
    for (const listener of this.#listeners) listener.stop()
    const host = {
      onNotice: (message: string) => this.#onNotice(message),
      onChange: (rejection: unknown) => this.#onSubscriberChange(rejection),
      onFlush: () => this.#gap(),
    }
    this.#owners = this.topology.owners()
    this.#listeners = this.topology.primaries().map((primary) => new Listener(this.topology, primary, host))
    this.#resubscribe()
  }

  #resubscribe(): void {
    for (const { subscriber } of this.#listeners) if (!subscriber.listening) subscriber.restart()
  }

  /** Listens anew if the client has learnt of a slot that moved. */
  #followSlots(): boolean {
    const slots = this.topology.cluster?.slots
    if (this.#phase !== 'open' || this.#owners.every((owner, slot) => owner === slots?.[slot]?.[0]))
      return false
    this.#listen()
    this.#listening = false
    this.#gap()
    return true
  }

  /** A client learns of a slot that moved only by using it, which one that serves its copies does not. So this asks. */
  async #knowsSlots(cluster: Cluster): Promise<boolean> {
    const ready = this.topology.nodes.filter(({ error, client }) => !error && client?.status === 'ready')
    const node = ready[this.#beats++ % ready.length]
    const ranges = await node?.await((node.client as NonNullable<typeof node.client>).cluster('SLOTS'))
    if (!ranges || ranges instanceof CacheError) return false
    const owners = this.#owners
    const actual = owners.map((): unknown => undefined)
    for (const [start, end, primary] of ranges)
      actual.fill(String(primary?.slice(0, 2)), Number(start), Number(end) + 1)
    // A failover leaves the layout as it was, and shows only as a primary that is gone.
    const gone = this.#listeners.some(({ subscriber }) => subscriber.unreachable)
    if (!gone && layoutOf(actual) === layoutOf(owners)) return true
    cluster.refreshSlotsCache()
    return false
  }

  /** The first heartbeat goes ahead of the first request, so that no flush comes between them unseen. */
  #greet(): void {
    this.#greeted = true
    void this.heartbeat(true)
    this.topology.client.info('memory').then(
      (info) => {
        const message = evictionAdvice(info)
        if (message) this.notices.next({ _tag: 'Warning', message })
      },
      // A service that forbids INFO also chooses the policy.
      () => {},
    )
  }

  readonly #onReady = (): void => {
    if (this.#phase === 'opening') return this.#proceed?.()
    // The client may now be talking to a restarted server, or to a replica that missed the last writes.
    this.#gap()
    if (!this.#followSlots()) this.#resubscribe()
    if (!this.#greeted) this.#greet()
  }

  #onSubscriberChange(rejection: unknown): void {
    const error = rejection === undefined ? undefined : fromRejection(rejection, this.topology.prefix)
    if (error?._tag === 'StoreRefused') this.notices.next({ _tag: 'Warning', message: error.message })
    const listening = this.#allListen
    // While opening, the wait is for all subscriptions or for the first failure.
    if (this.#phase === 'opening' && !listening && rejection === undefined && this.#someListen) return
    const changed = listening !== this.#listening
    this.#listening = listening
    if (this.#phase === 'open' && changed) this.#gap()
    else if (this.#subscribing) this.#proceed?.()
  }

  get #someListen(): boolean {
    return this.#listeners.some(({ subscriber }) => subscriber.listening)
  }

  #onBreakerChange(): void {
    const error = this.topology.nodes.find((node) => node.error)?.error
    this.#gap()
    if (this.#healthy === (error === undefined)) return
    this.#healthy = error === undefined
    this.notices.next({ _tag: 'Health', error })
    if (this.#healthy && !this.#followSlots()) this.#resubscribe()
  }

  #gap(): void {
    this.notices.next({ _tag: 'Gap', listening: this.#listening })
  }

  #onNotice(message: string): void {
    if (message.startsWith(this.#ownNotice)) return
    const notice = readNotice(message)
    // It may be another release's way of saying that something has changed.
    if (notice) this.notices.next(notice)
    else this.#gap()
  }
}
