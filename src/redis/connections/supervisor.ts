import { clearInterval, setInterval } from 'node:timers'
import { Subject } from 'rxjs'
import { CacheError } from '../../machine/errors.js'
import type { Notice } from '../../store/port.js'
import { systemClock } from '../../time/clock.js'
import { unavailable } from '../errors.js'
import { HEARTBEAT_KEY_MS } from '../scripts/signals.js'
import { CatchUp } from './catch-up.js'
import type { Commands } from './commands.js'
import { evictionAdvice } from './eviction.js'
import { HeartbeatKeys, type Reconnection } from './heartbeat-keys.js'
import { Listener } from './listener.js'
import { externalChannel, NEVER, readExternal, readNotices } from './notices.js'
import { RestartLog } from './restart-log.js'
import { ServerInfo } from './server-info.js'
import { FIRST_CONNECTION_MS, inTime } from './silence.js'
import type { SlotMap } from './slot-map.js'
import { type Settings, Topology } from './topology.js'

/** How long the first requests wait for the subscriptions, once they could be sent. */
const SUBSCRIBE_GRACE_MS = 200
const RESUBSCRIBE_GRACE_MS = 1000
/** Longer than the pause between two retries of a failed write. */
const SAME_OUTAGE_MS = 2000
/** An idle session still has a heartbeat this often, so that its key is there to show what a new server has lost. */
const IDLE_BEAT_MS = 60_000
/** And after this much of notices, which is far less than the journal holds. So it remembers every write since a heartbeat. */
const BEAT_EVERY_BYTES = 100_000

/** Which runs of slots share an owner. It names none, because a client may know a node by another address. */
function layoutOf(owners: readonly string[]): string {
  const runs: unknown[] = []
  let layout = ''
  for (let slot = 0; slot < owners.length; slot++) {
    if (slot > 0 && owners[slot] === owners[slot - 1]) continue
    runs.push(owners[slot])
    layout += `${slot}:${runs.indexOf(owners[slot])},`
  }
  return layout
}

/** Opens a session's connections, watches their health, and passes on the notices that come over them. */
export class Supervisor {
  readonly notices = new Subject<Notice>()
  readonly topology: Topology
  readonly restartLog: RestartLog
  readonly #settings: Settings
  readonly #heartbeatKeys: HeartbeatKeys
  /** What this session's own notices start with. It does not need to hear them. */
  readonly #ownNotice: string
  #listeners: readonly Listener[] = []
  /** The owners of the slots when the listeners were made. */
  #owners: readonly string[] = []
  #opening: Promise<void> | undefined
  #phase: 'opening' | 'open' | 'closed' = 'opening'
  /** Ends the wait that the opening is in. */
  #proceed: (() => void) | undefined
  #idleTimer: NodeJS.Timeout | undefined
  #awakeAt = systemClock.now()
  #beatsAtLastTick = 0
  /** What a new connection has found, until that connection is in use. */
  readonly #reconnections: [address: string, Reconnection][] = []
  readonly #catchUp: CatchUp
  /** When the subscribers before these heard every notice. */
  #heard = NEVER
  #bytesSinceBeat = 0
  #subscriberFailed = false
  #listening = true
  #healthy = true
  #beats = 0
  /** When some keys were last unavailable on a server that works. */
  #keysFailedAt = -Infinity

  constructor(settings: Settings) {
    this.#settings = settings
    this.topology = new Topology(settings, {
      verify: (address, commands) => this.#verify(address, commands),
      check: (address, commands, error) => this.#check(address, commands, error),
      onNodeChange: () => this.#onNodeChange(),
      onSlotsRead: () => void this.#followSlots(),
      onNewPrimary: () => this.#reconnect(),
    })
    this.#heartbeatKeys = new HeartbeatKeys(this.topology, {
      onLoss: (failover) => {
        if (failover) this.notices.next(failover)
        this.#missedNotices()
      },
    })
    this.restartLog = new RestartLog(this.topology)
    this.#catchUp = new CatchUp(this.restartLog, {
      resubscribe: (address) => this.#resubscribe(address),
      deliver: (message) => this.#onMessage(this.topology.channel, message),
      onCaughtUp: () => this.#gap(),
    })
    this.#ownNotice = `["${this.topology.sender}"`
    if (settings.template.status !== 'wait') void this.opened()
  }

  /** What the first requests must wait for, and those after a restart of the server. Otherwise it is nothing. */
  opened(): Promise<void> | undefined {
    return this.#phase === 'opening' ? (this.#opening ??= this.#open()) : this.#catchUp.running
  }

  /** It confirms copies only if every primary does, and no slot has moved. */
  async heartbeat(): Promise<boolean | CacheError> {
    const { slots } = this.topology
    this.#beats++
    this.#bytesSinceBeat = 0
    const results = await Promise.all([
      ...this.#listeners.map((listener) => listener.beat()),
      // One heartbeat cannot speak for the several shards behind a single endpoint.
      slots ? this.#knowsSlots(slots) : !this.topology.sharded,
    ])
    const moved = this.#followSlots()
    return results.find((result) => result !== true) ?? (!moved && this.#allListen)
  }

  close(): void {
    this.#phase = 'closed'
    this.#proceed?.()
    clearInterval(this.#idleTimer)
    for (const listener of this.#listeners) listener.stop()
    this.topology.close()
    this.notices.complete()
  }

  get #allListen(): boolean {
    return this.#listeners.length > 0 && this.#listeners.every(({ subscriber }) => subscriber.ready)
  }

  async #open(): Promise<void> {
    const { topology } = this
    const { slots } = topology
    this.#idleTimer = setInterval(() => this.#beatIfIdle(), IDLE_BEAT_MS)
    if (!this.#settings.keepsAlive) this.#idleTimer.unref()
    if (slots) {
      const answered = await this.#waitFor(FIRST_CONNECTION_MS, slots.refresh())
      if (this.#phase === 'closed') return
      if (!answered)
        topology.nodeAt('').open(unavailable(`it did not connect within ${FIRST_CONNECTION_MS} ms.`))
    } else topology.sentinels.start()
    this.#followSlots()
    await this.restartLog.join(false)
    const subscribing = this.#healthy && !this.#subscriberFailed && !this.#allListen
    if (this.#phase === 'opening' && subscribing) await this.#waitFor(SUBSCRIBE_GRACE_MS)
    if (this.#phase === 'closed') return
    this.#phase = 'open'
    this.#listening = this.#allListen
    if (!this.#listening) this.#gap()
  }

  /** False if neither `event` nor a call of `#proceed` comes in time. */
  #waitFor(patienceMs: number, event?: Promise<unknown>): Promise<boolean> {
    const proceeding = new Promise<void>((proceed) => (this.#proceed = proceed))
    return inTime(event ? Promise.race([proceeding, event]) : proceeding, patienceMs)
  }

  #beatIfIdle(): void {
    this.#noteAwake()
    this.#heartbeatKeys.keepOnly(this.#listeners.map(({ primary }) => primary.key))
    if (this.#beats === this.#beatsAtLastTick) void this.heartbeat()
    this.#beatsAtLastTick = this.#beats
  }

  #noteAwake(): void {
    const now = systemClock.now()
    const wasSuspended = now - this.#awakeAt > HEARTBEAT_KEY_MS - 2 * IDLE_BEAT_MS
    if (wasSuspended) this.#heartbeatKeys.keepOnly([])
    this.#awakeAt = now
  }

  async #verify(address: string, commands: Commands): Promise<void> {
    const isFirst = this.#phase === 'opening'
    const primary = this.topology.primaries().find((each) => each.address === address)
    const info = ServerInfo.of(commands)
    this.#noteAwake()
    const reconnection = primary && (await this.#heartbeatKeys.verify(commands, primary.key, info))
    if (reconnection && !isFirst) this.#reconnections.push([address, reconnection])
    const message = evictionAdvice((await info).text)
    if (message) this.notices.next({ _tag: 'Warning', message })
  }

  #onReconnection(address: string, { failover, isNewServer, isRestart, lostBeatAt }: Reconnection): void {
    // Behind a single endpoint, no heartbeat can show that later notices arrive.
    const hidesShards = this.topology.sharded && !this.topology.slots
    this.#catchUp.noteLoss()
    if (isNewServer) this.restartLog.noteNewServer()
    if (isRestart) this.#catchUp.start(address, hidesShards ? undefined : lostBeatAt)
    // The session's own repeats now guard it against all that it has not heard of from before.
    if (isNewServer) this.#heard = { ...this.#heard, from: 0 }
    this.notices.next(failover)
  }

  async #resubscribe(address: string): Promise<boolean> {
    this.#listeners.find(({ primary }) => primary.address === address)?.subscriber.restart()
    await this.#waitFor(RESUBSCRIBE_GRACE_MS)
    return this.#allListen
  }

  async #check(address: string, commands: Commands, error: CacheError): Promise<void> {
    const listener = this.#listeners.find(({ primary }) => primary.address === address)
    if (!listener) throw new Error('the node has no slots any more.')
    await this.#heartbeatKeys.beat(commands, listener.primary.key, [])
    const isNew = performance.now() > this.#keysFailedAt + SAME_OUTAGE_MS
    this.#keysFailedAt = performance.now()
    if (!isNew) return
    this.notices.next({ _tag: 'Warning', message: `Some keys cannot be cached for now. ${error.message}` })
    // Behind a single endpoint, this is the only sign that a shard may be changing its primary.
    if (this.topology.slots || !this.topology.sharded) return
    this.notices.next({ _tag: 'Failover', since: 0, late: true })
    this.#gap()
  }

  #reconnect(): void {
    for (const node of this.topology.nodes) node.reconnect()
    for (const { subscriber } of this.#listeners) subscriber.restart()
  }

  /** Connects and listens to the primaries, anew if a slot has moved. It says whether one has. */
  #followSlots(): boolean {
    const { topology } = this
    const owners = topology.owners()
    if (this.#phase === 'closed' || owners.every((owner, slot) => owner === this.#owners[slot])) return false
    this.#owners = owners
    const addresses = new Set(owners)
    topology.keepOnly(addresses)
    for (const address of addresses) topology.nodeAt(address)
    for (const listener of this.#listeners) listener.stop()
    const host = {
      topology,
      heartbeatKeys: this.#heartbeatKeys,
      onMessage: (channel: string, message: string) => this.#onMessage(channel, message),
      onChange: (reason: unknown) => this.#onSubscriberChange(reason),
    }
    this.#listeners = topology.primaries().map((primary) => new Listener(primary, host))
    this.#heard = this.#heartbeatKeys.heard
    this.#listening = false
    this.#catchUp.noteLoss()
    this.#onNodeChange()
    return true
  }

  /** A client learns of a slot that moved only by using it, which one that serves its copies does not. So this asks. */
  async #knowsSlots(slots: SlotMap): Promise<boolean> {
    const ready = this.topology.nodes.filter(({ error, commands }) => !error && commands)
    const ranges = await ready[this.#beats % ready.length]?.requestOne((commands) =>
      commands.send('cluster', ['SLOTS']),
    )
    if (!ranges || ranges instanceof CacheError) return false
    const owners = this.#owners
    const actual = owners.map(() => '')
    for (const [start, end, primary] of ranges as [number, number, unknown[]][])
      actual.fill(String(primary.slice(0, 2)), start, end + 1)
    // A failover leaves the layout as it was, and shows only as a primary that is gone.
    const gone = this.#listeners.some(({ subscriber }) => subscriber.unreachable)
    if (!gone && layoutOf(actual) === layoutOf(owners)) return true
    void slots.refresh()
    return false
  }

  #onSubscriberChange(reason: unknown): void {
    const error = reason === undefined ? undefined : this.topology.classify(reason)
    if (error?._tag === 'StoreRefused') this.notices.next({ _tag: 'Warning', message: error.message })
    const listening = this.#allListen
    const changed = listening !== this.#listening
    this.#listening = listening
    this.#subscriberFailed ||= error !== undefined
    if (changed && !listening) this.#heard = this.#heartbeatKeys.heard
    if (changed) this.#missedNotices()
    if (listening || error) this.#proceed?.()
  }

  #onNodeChange(): void {
    const error = this.topology.nodes.find((node) => node.error)?.error
    for (const reconnection of this.#reconnections.splice(0)) this.#onReconnection(...reconnection)
    this.#gap()
    if (this.#healthy === (error === undefined)) return
    this.#healthy = error === undefined
    this.notices.next({ _tag: 'Health', error })
    // They may be waiting between two attempts.
    if (this.#healthy)
      for (const { subscriber } of this.#listeners) if (subscriber.unreachable) subscriber.restart()
  }

  /** Until the first request has been sent, there is no copy to doubt. */
  #gap(): void {
    if (this.#phase === 'open')
      this.notices.next({ _tag: 'Gap', listening: this.#listening, restarted: this.#catchUp.isComplete })
  }

  #missedNotices(): void {
    this.#catchUp.noteLoss()
    this.#gap()
  }

  #onMessage(channel: string, message: string): void {
    const { prefix, keyPrefix } = this.topology
    this.restartLog.hear(message)
    if ((this.#bytesSinceBeat += message.length) > BEAT_EVERY_BYTES) void this.heartbeat()
    if (channel === externalChannel(prefix)) {
      const notice = readExternal(message, `${keyPrefix}${prefix}:`)
      if (notice) this.notices.next(notice)
    } else if (!message.startsWith(this.#ownNotice)) {
      const notices = readNotices(message, this.#heard)
      // It may be another release's way of saying that something has changed.
      if (!notices) this.#missedNotices()
      else for (const notice of notices) this.notices.next(notice)
    }
  }
}
