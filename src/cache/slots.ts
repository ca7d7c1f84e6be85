// Who may call the loader, and with whom: `maxConcurrentLoads`, its queues, and the batches of `loadMany`.
import type { Keyspace } from './keyspace.js'
import { LoaderCall } from './loader-call.js'
import type { Party } from './party.js'
import type { Run } from './run.js'

/** In order of service. */
const RANKS = ['caller', 'preload', 'refresh'] as const
type Rank = (typeof RANKS)[number]

const DEFAULT_REFRESHES = 8
/** Further refreshes are dropped: their values are being served, and the next read asks again. */
const MOST_QUEUED_REFRESHES = 10_000

/** Flights that share a slot. They ask the store together, and those that get to load do so in one call. */
export interface Wave {
  readonly party: Party
  readonly rank: Rank
  readonly members: Run[]
  /** How many members are still queued, or without their reply. Those are the ones whose `wave` is this. */
  undecided: number
  state: 'queued' | 'asking' | 'deciding'
}

class Queue {
  #waves: Wave[] = []
  #head = 0

  push(wave: Wave): void {
    this.#waves.push(wave)
  }

  /** The oldest wave that still has members. */
  shift(): Wave | undefined {
    let wave: Wave | undefined
    while (this.#head < this.#waves.length && !wave?.undecided) wave = this.#waves[this.#head++]
    if (this.#head * 2 >= this.#waves.length) {
      this.#waves = this.#waves.slice(this.#head)
      this.#head = 0
    }
    return wave?.undecided ? wave : undefined
  }
}

export class Slots {
  running = 0
  readonly #keyspace: Keyspace
  readonly #limit: number
  readonly #refreshLimit: number
  readonly #queues = { caller: new Queue(), preload: new Queue(), refresh: new Queue() }
  readonly #queued = { caller: 0, preload: 0, refresh: 0 }
  /** The latest waves of each party, or of the whole resource, which more flights may still join. */
  readonly #open = new WeakMap<object, Partial<Record<`${Wave['state']} ${Rank}`, Wave>>>()
  #taken = 0
  #takenByRefreshes = 0
  #admitting = false

  constructor(keyspace: Keyspace) {
    const { maxConcurrentLoads } = keyspace.settings
    this.#keyspace = keyspace
    this.#limit = maxConcurrentLoads ?? Infinity
    this.#refreshLimit = maxConcurrentLoads ?? DEFAULT_REFRESHES
  }

  get queued(): number {
    return this.#queued.caller + this.#queued.preload + this.#queued.refresh
  }

  /** Gets the flight a slot for its next request, if that takes no waiting. */
  claim(run: Run, urgent: boolean): boolean {
    if (run.wave?.state === 'asking') return true
    this.leave(run)
    const rank = rankOf(run, urgent)
    if (this.#join(run, 'asking', rank)) return true
    // Where there is no limit, the queue only gathers batches. A look-up counts on a slot being certain then.
    const limited = rank === 'refresh' || this.#limit < Infinity
    const behindOthers =
      limited && RANKS.slice(0, RANKS.indexOf(rank) + 1).some((each) => this.#queued[each] > 0)
    if (behindOthers || !this.#hasRoom(rank)) return false
    this.#take(rank, 1)
    this.#found(run, 'asking', rank)
    return true
  }

  /** Queues the flight, or moves it up. It is told when it has a slot. False if it was not worth queueing. */
  enqueue(run: Run, urgent: boolean): boolean {
    const rank = rankOf(run, urgent)
    if (run.wave?.state === 'queued' && RANKS.indexOf(run.wave.rank) <= RANKS.indexOf(rank)) return true
    this.leave(run)
    if (rank === 'refresh' && !run.cell.watched && this.#queued.refresh >= MOST_QUEUED_REFRESHES) return false
    if (!this.#join(run, 'queued', rank)) {
      this.#queues[rank].push(this.#found(run, 'queued', rank))
      this.#queued[rank]++
    }
    this.#admitSoon()
    return true
  }

  /** The flight will load, with the slot that it holds. */
  load(run: Run): void {
    run.dueWith = run.wave
    this.leave(run)
  }

  /** The flight has no use for its slot, or its place in the queue. */
  leave(run: Run): void {
    const { wave } = run
    if (!wave) return
    run.wave = undefined
    wave.undecided--
    if (wave.state === 'queued') {
      if (wave.undecided === 0) this.#queued[wave.rank]--
      return
    }
    wave.state = 'deciding'
    if (wave.undecided === 0) this.#launch(wave)
  }

  #launch(wave: Wave): void {
    const { members, party, rank } = wave
    const runs = members.filter((run) => run.dueWith === wave)
    if (runs.length === 0) return this.#free(rank)
    this.running++
    const call = new LoaderCall(this.#keyspace, runs, () => {
      this.running--
      this.#free(rank)
    })
    party.run(() => call.start(rank !== 'caller'))
  }

  #batchOwner(run: Run): object | undefined {
    const { loadMany, batchAcrossCallers } = this.#keyspace.settings
    if (!loadMany) return undefined
    return batchAcrossCallers ? this : run.party
  }

  #join(run: Run, state: Wave['state'], rank: Rank): boolean {
    const owner = this.#batchOwner(run)
    const wave = owner && this.#open.get(owner)?.[`${state} ${rank}`]
    const size = wave?.state === state ? wave.undecided : 0
    if (!wave || size === 0 || size >= this.#keyspace.settings.maxBatch) return false
    // A member that left to look again comes back in a new wave, so that none is listed twice.
    if (size < wave.members.length && wave.members.includes(run)) return false
    wave.members.push(run)
    wave.undecided++
    run.wave = wave
    return true
  }

  #found(run: Run, state: Wave['state'], rank: Rank): Wave {
    const wave: Wave = { party: run.party, rank, members: [run], undecided: 1, state }
    const owner = this.#batchOwner(run)
    if (owner) this.#open.set(owner, { ...this.#open.get(owner), [`${state} ${rank}`]: wave })
    return (run.wave = wave)
  }

  #hasRoom(rank: Rank): boolean {
    return this.#taken < this.#limit && (rank !== 'refresh' || this.#takenByRefreshes < this.#refreshLimit)
  }

  #take(rank: Rank, count: 1 | -1): void {
    this.#taken += count
    if (rank === 'refresh') this.#takenByRefreshes += count
  }

  #free(rank: Rank): void {
    this.#take(rank, -1)
    if (this.queued > 0) this.#admitSoon()
  }

  /** Not at once, so that the other replies of a batch can join the same wave. */
  #admitSoon(): void {
    if (this.#admitting) return
    this.#admitting = true
    void Promise.resolve().then(() => {
      this.#admitting = false
      for (const rank of RANKS) this.#admit(rank)
    })
  }

  #admit(rank: Rank): void {
    while (this.#hasRoom(rank)) {
      const wave = this.#queues[rank].shift()
      if (!wave) return
      this.#queued[rank]--
      this.#take(rank, 1)
      wave.state = 'asking'
      for (const run of wave.members) if (run.wave === wave) run.admitted()
    }
  }
}

function rankOf(run: Run, urgent: boolean): Rank {
  if (!urgent) return 'refresh'
  return run.party.kind === 'preload' && !run.hasCaller ? 'preload' : 'caller'
}
