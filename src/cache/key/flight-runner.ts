import { Observable, type Subscriber } from 'rxjs'
import { hashOf } from '../../collections/hash.js'
import { ANY_TAG } from '../../encoding/tags.js'
import { CacheError } from '../../machine/errors.js'
import type { Answer, Copy, Effect, EncodedValue, KeyEvent, Shortened } from '../../machine/model.js'
import { type Labelled, labelledBy } from '../../machine/parts.js'
import type { Lease, LeaseStatus } from '../../machine/protocol.js'
import { type LimitedLoad, type LoadBatch, PRIORITIES, type Priority } from '../load/batches.js'
import { isOrphan, type LoadCaller } from '../load/caller-context.js'
import type { Definition } from '../load/definition.js'
import type { LoadLimiter } from '../load/limiter.js'
import { type Lineage, withLineage } from '../load/lineage.js'
import type { LoaderCall } from '../load/loader-call.js'
import type { StoreGateway } from '../remote/store-gateway.js'
import type { Acquired } from '../remote/lease-steps.js'
import type { StoreClient } from '../remote/store-client.js'
import type { Runtime } from '../runtime/runtime.js'
import type { Meter } from '../runtime/telemetry.js'
import type { FailedLoads } from './failed-loads.js'
import { MissedWrites } from './missed-writes.js'
import { Multicast } from './multicast.js'

export interface FlightDeps {
  readonly resource: string
  readonly definition: Definition
  readonly lagMs: number
  readonly client: StoreClient
  readonly failedLoads: FailedLoads
  readonly gateway: Pick<StoreGateway, 'recentWrites' | 'heartbeat' | 'notices' | 'direct'>
  /** Whether this process holds a whole that was built from the key. */
  readonly hasWholes: (id: string) => boolean
  readonly limiterOf: (id: string) => LoadLimiter
  readonly runtime: Runtime
  readonly meter: Meter
}

/** The key that a flight belongs to. */
export interface FlightOwner {
  readonly id: string
  readonly key: unknown
  readonly watched: boolean
  readonly fallback: Copy | undefined
  /** Settles with the writes of the key that are under way, if there are any. */
  writesSettled(): Promise<void> | undefined
  dispatch(event: Extract<KeyEvent, { flight: number } | { _tag: 'Heard' }>): void
}

export interface FirstReader {
  readonly caller: LoadCaller
  loadedPrivately(outcome: EncodedValue | CacheError): void
}

/** Carries out one flight's effects, and reports what came of them to the machine. */
export class FlightRunner implements LimitedLoad {
  readonly flight: number
  /** Whose loader it calls, in whose async context. */
  caller: LoadCaller
  /**
   * The machine decides that there is one flight, and which readers an answer is good for. This only fans the answers
   * out to the readers, and tells the machine when the last of them has left.
   */
  readonly answers = new Multicast(
    new Observable<Answer>((subscriber) => {
      this.#readers = subscriber
      return () => {
        if (this.#readers !== subscriber) return
        this.#readers = undefined
        this.#owner.dispatch({ _tag: 'Abandoned', flight: this.flight })
      }
    }),
  )
  /** The reader who began it, if one did. */
  firstReader: FirstReader | undefined = undefined
  batch: LoadBatch | undefined = undefined
  dueWith: LoadBatch | undefined = undefined
  call: LoaderCall | undefined = undefined
  priority: Priority
  /** Whether its load has read two values of one key. */
  mixed = false
  /** The stamp of an entry that a tag or a part is known to have invalidated, which need not be judged again. */
  endedStamp: number | undefined = undefined
  /**
   * It is there while only a round trip stands before the call of a loader from the call site. Its read waits in it, so
   * that a refresh can begin before the read returns.
   */
  waitForCall: (() => void)[] | undefined = undefined
  readonly missedWrites: MissedWrites
  readonly #owner: FlightOwner
  readonly #deps: FlightDeps
  readonly #limiter: LoadLimiter
  #readers: Subscriber<Answer> | undefined
  /** Later readers who have other loaders. */
  #deputies: LoadCaller[] | undefined
  #onEnd: (() => void) | undefined
  #handlingReply = false
  /** The stamp of an entry that has been reported as undecodable. */
  #reportedStamp = 0
  /** The store's tag table as it stood at the last request for a lease. */
  #checkpoint = ''
  #loadBeganAt = 0
  #lease: Lease | undefined
  /** The tags and parts of its load, if that has failed. */
  #failed: Labelled | undefined

  constructor(flight: number, owner: FlightOwner, caller: LoadCaller, deps: FlightDeps) {
    this.flight = flight
    this.caller = caller
    this.priority = caller.kind === 'watch' ? 'caller' : caller.kind
    this.missedWrites = new MissedWrites(flight, owner, deps.gateway.recentWrites)
    this.#owner = owner
    this.#deps = deps
    this.#limiter = deps.limiterOf(owner.id)
  }

  get id(): string {
    return this.#owner.id
  }

  get key(): unknown {
    return this.#owner.key
  }

  get definition(): Definition {
    return this.caller.definition ?? this.#deps.definition
  }

  get watched(): boolean {
    return this.#owner.watched
  }

  get previous(): Copy | undefined {
    return this.#owner.fallback
  }

  /** Gives the rest of the flight to `waitUntil`, once. */
  handOver(): void {
    if (!this.#onEnd) this.#deps.runtime.handOver?.(new Promise((resolve) => (this.#onEnd = resolve)))
  }

  /** A flight moves up the queue for its most important reader. */
  joinedBy(caller: LoadCaller): void {
    const { kind, definition } = caller
    if (definition !== this.caller.definition && !this.call) (this.#deputies ??= []).push(caller)
    if (kind === 'preload' || kind === 'watch') return
    if (PRIORITIES.indexOf(kind) < PRIORITIES.indexOf(this.priority)) this.priority = kind
    if (this.batch?.state === 'queued') this.#limiter.enqueue(this, true)
  }

  perform(effect: Extract<Effect, { flight: number }>): void {
    const { client } = this.#deps
    const { flight, id } = this
    const owner = this.#owner
    switch (effect._tag) {
      case 'Ask':
        return this.#ask(effect)
      case 'Enqueue':
        if (this.#endsAsOrphan()) return
        if (!this.#limiter.enqueue(this, effect.urgent)) owner.dispatch({ _tag: 'Shed', flight })
        return
      case 'Load':
        if (this.#endsAsOrphan()) return
        this.#loadBeganAt = this.#deps.lagMs > 0 ? this.#deps.runtime.clock.now() : 0
        return this.#limiter.start(this)
      case 'Abort':
        if (effect.error._tag === 'LoadTimedOut') this.#noteFailure(this.call?.scope.lineage)
        this.dueWith = undefined
        this.#endWaitForCall()
        return this.call?.abort(this, effect.error)
      case 'Renew':
        return client.renewals.add({
          id,
          lease: effect.lease,
          done: (status) => {
            // That the lease is held says nothing about the parts that the load has read.
            if (status === 'fenced' || !(status instanceof CacheError || this.call?.scope.hasRead))
              owner.dispatch({ _tag: 'Renewed', flight, status, sent: effect.sent })
          },
        })
      case 'Commit':
        return this.#commit(effect)
      case 'Release':
        return client.releases.add({
          id,
          lease: effect.lease,
          backoff: effect.backoff,
          done: (status) => this.#released(status),
        })
      case 'Answer':
        return this.#answer(effect.answer)
    }
  }

  beforeCall(): boolean {
    const orphaned = isOrphan(this.caller)
    if (orphaned) this.#owner.dispatch({ _tag: 'Orphaned', flight: this.flight })
    this.#endWaitForCall()
    return !orphaned
  }

  admitted(): void {
    this.#owner.dispatch({ _tag: 'Admitted', flight: this.flight })
  }

  loaded(outcome: EncodedValue | CacheError, lineage: Lineage | undefined, ranFor: LoadCaller): void {
    if (lineage?.isPrivate) return this.#endPrivately(outcome, ranFor)
    const { flight } = this
    const { resource, runtime } = this.#deps
    const random = runtime.random()
    let encoded = outcome
    if (lineage && !(outcome instanceof CacheError))
      encoded = withLineage(outcome, lineage, resource, this.id, runtime.clock.now())
    this.mixed = lineage?.mixed ?? false
    if (encoded instanceof CacheError) {
      this.#noteFailure(lineage)
      if (!this.#lease) this.missedWrites.catchUp(this.#failed)
      return this.#owner.dispatch({ _tag: 'Failed', flight, error: encoded, random })
    }
    encoded = this.#deps.client.capped(this.id, encoded, this.#lease)
    if (encoded.tags) encoded = { ...encoded, checkpoint: this.#checkpoint }
    if (lineage?.overtaken) this.#owner.dispatch({ _tag: 'Overtaken', flight })
    else this.missedWrites.catchUp(encoded)
    this.#owner.dispatch({ _tag: 'Loaded', flight, encoded, early: this.#mayAnswerEarly(), random })
  }

  /** Only the reader whose load it was gets the outcome. The lease is given back, and the others start again. */
  #endPrivately(outcome: EncodedValue | CacheError, ranFor: LoadCaller): void {
    this.#owner.dispatch({ _tag: ranFor.kind === 'watch' ? 'Withheld' : 'Orphaned', flight: this.flight })
    if (this.firstReader?.caller === ranFor) this.firstReader.loadedPrivately(outcome)
  }

  /** Only the commit's reply says that a value is provisional, or that it differs from the one that a whole was built from. */
  #mayAnswerEarly(): boolean {
    const { gateway, lagMs, hasWholes } = this.#deps
    return !gateway.direct && lagMs === 0 && !this.mixed && !hasWholes(this.id)
  }

  #ask({ take, copy, after, urgent }: Extract<Effect, { _tag: 'Ask' }>): void {
    const { client } = this.#deps
    if (take === 'never' || this.#handlingReply) this.#limiter.leave(this)
    this.#handlingReply = false
    this.#appointDeputy()
    const slot = take !== 'never' && !isOrphan(this.caller) && this.#limiter.claim(this, urgent)
    const { atCallSite } = this.definition
    // A loader from the call site cannot queue for a refresh after its reader has taken the stale value.
    const wanted = atCallSite && take === 'miss' ? 'stale' : take
    const { id, key } = this.#owner
    const done = (result: Acquired | CacheError): void => this.#replied(result, slot)
    const request = {
      id,
      key,
      copy,
      entries: this.definition.entries,
      take: slot ? wanted : 'never',
      endedStamp: this.endedStamp,
      known: copy?.stamp ?? 0,
      after,
    } as const
    this.missedWrites.begin()
    // The store may run a request before a write that was sent first, so a read waits for this process's writes.
    const writing = this.#owner.writesSettled()
    if (atCallSite && slot && !writing) this.waitForCall ??= []
    else this.#endWaitForCall()
    if (writing) void writing.then(() => client.acquire(request, done))
    else client.acquire(request, done)
  }

  #replied(result: Acquired | CacheError, slot: boolean): void {
    const { gateway, runtime } = this.#deps
    const reply = result instanceof CacheError ? result : result.reply
    if (result instanceof CacheError) gateway.heartbeat.noteFailure()
    const found = result instanceof CacheError ? undefined : this.#takeNote(result)
    this.missedWrites.begin()
    this.#handlingReply = true
    this.#owner.dispatch({
      _tag: 'Replied',
      flight: this.flight,
      reply,
      found,
      slot,
      turn: gateway.notices.restart && hashOf(`${this.#deps.resource}:${this.id}`) / 2 ** 32,
      random: runtime.random(),
    })
    // Unless the reply led to a load or to another request, the slot goes to someone else.
    if (this.#handlingReply && slot && this.batch?.state !== 'queued') this.#limiter.leave(this)
    const waitsForPeer = !(reply instanceof CacheError) && reply._tag === 'Held'
    if (!this.call && (this.#handlingReply || waitsForPeer)) this.#endWaitForCall()
    this.#handlingReply = false
  }

  /**
   * The first reader has left, and its loader may use a database connection that was released. So use the loader
   * of a reader who still waits. A flight in a `loadMany` batch must keep the batch's loader.
   */
  #appointDeputy(): void {
    if (this.#deputies && this.caller.hasLeft && !(this.batch && this.definition.loadMany))
      this.caller = this.#deputies.find(({ hasLeft }) => !hasLeft) ?? this.caller
  }

  /** Gives the flight up if it has no loader that may still be called. */
  #endsAsOrphan(): boolean {
    if (isOrphan(this.caller)) this.#appointDeputy()
    if (!isOrphan(this.caller)) return false
    this.#owner.dispatch({ _tag: 'Orphaned', flight: this.flight })
    return true
  }

  #endWaitForCall(): void {
    const waiting = this.waitForCall
    this.waitForCall = undefined
    if (waiting) for (const resume of waiting) resume()
  }

  #takeNote({ reply, found, checkpoint }: Acquired): Extract<KeyEvent, { _tag: 'Replied' }>['found'] {
    this.#checkpoint = checkpoint
    if (typeof found === 'number') this.endedStamp = found
    this.#lease = reply._tag === 'Granted' ? reply.lease : undefined
    if (reply.entry) this.missedWrites.catchUpOnEntry(reply.entry)
    if (reply._tag === 'Denied') this.#deps.runtime.telemetry.warn(reply.error.message)
    if (!(found instanceof CacheError)) return typeof found === 'number' ? 'tagEnded' : found
    if (reply.entry?.stamp !== this.#reportedStamp)
      this.#deps.meter.note('Undecodable', this.id, { error: found })
    this.#reportedStamp = reply.entry?.stamp ?? 0
    return 'undecodable'
  }

  #commit({ lease, encoded, answer }: Extract<Effect, { _tag: 'Commit' }>): void {
    const { client, gateway, runtime } = this.#deps
    this.missedWrites.beginCommit(encoded)
    const done = (stored: boolean | Shortened | CacheError): void => {
      this.missedWrites.catchUpOnCommit()
      if (stored instanceof CacheError) gateway.heartbeat.noteFailure()
      this.#owner.dispatch({ _tag: 'Committed', flight: this.flight, stored, random: runtime.random() })
    }
    const offer = { id: this.id, lease, encoded, checkpoint: this.#checkpoint, beganAt: this.#loadBeganAt }
    client.commit(offer, done, answer && (() => this.#answer(answer)))
  }

  /** Without a value, the load has the tags of the copy that it was to replace, or else any tag, as a missing value does. */
  #noteFailure(lineage: Lineage | undefined): void {
    const tags = this.definition.entries.tagged ? (this.previous?.meta.tags ?? [ANY_TAG]) : []
    const lacked = labelledBy(lineage?.failedLabels ?? [])
    this.#failed = { tags: [...tags, ...lacked.tags], parts: [...(lineage?.parts ?? []), ...lacked.parts] }
    this.#deps.failedLoads.add(this.id, this.#failed, this.#lease)
  }

  /** A failure that a write of a tag or a part has overtaken counts no more than one that a write of the key has. */
  #released(status: LeaseStatus | CacheError): void {
    const overtaken = this.missedWrites.concern(this.#failed)
    if (overtaken) {
      this.#deps.failedLoads.endBackoff(this.id)
      this.#owner.dispatch({ _tag: 'Heard', change: 'retry' })
    }
    this.#owner.dispatch({ _tag: 'Released', flight: this.flight, status: overtaken ? 'fenced' : status })
  }

  /** A final answer clears `#readers` first, so that readers who then unsubscribe do not dispatch `Abandoned`. */
  #answer(answer: Answer): void {
    const readers = this.#readers
    if (!answer.final) return readers?.next(answer)
    this.#readers = undefined
    this.#limiter.leave(this)
    this.#endWaitForCall()
    readers?.next(answer)
    this.#onEnd?.()
  }
}
