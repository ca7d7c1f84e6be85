import type { CacheErrorTag, State } from '../../src/index.js'
import type { ResourceName } from './keys.js'
import type { Member, Network, Settings, Trouble, WriteKind } from './scenario.js'

/** Times are true ones, not a host's, and no two are equal. What never ended has `end: Infinity`. */
export interface Span {
  readonly id: string
  /** -1 for what happens to the store. */
  readonly process: number
  readonly start: number
  end: number
}

/** A value as a caller saw it. `source` is the load or `set` that made it; a missing value does not say. */
export interface Seen {
  readonly source: string | undefined
  /** How it differs from what the source made. */
  readonly flaw: 'differs' | 'tampered' | undefined
}

/** The transaction in which something happened, and what it had written by then. */
export interface InTransaction {
  readonly id: string
  readonly wrote?: Pick<Write, 'kind' | 'key' | 'tag'>
}

export interface Read extends Span {
  readonly _tag: 'Read'
  readonly mode: 'get' | 'fresh' | 'refresh' | 'getMany' | 'warm'
  readonly keys: readonly number[]
  readonly deadlineMs: number
  /** Whether it was made after all faults had stopped. */
  readonly healed: boolean
  /** The loads that made this read, if it is a nested one. It runs in the async context of the first. */
  readonly within?: readonly string[] | undefined
  readonly transaction?: InTransaction | undefined
  readonly bringsLoader?: boolean | undefined
  abortedAt?: number
  values?: readonly Seen[]
  /** The tag of a `CacheError`, or the id of the loader's own error. */
  error?: CacheErrorTag | `error-${string}` | `unexpected ${string}`
}

/** One key of one loader call. */
export interface Load extends Span {
  readonly _tag: 'Load'
  readonly key: number
  readonly call: string
  readonly tag: number
  readonly previous: Seen | undefined
  /** The call in whose async context it ran, where contexts are followed. */
  readonly context: { readonly process: number; readonly keys: readonly number[] } | 'none' | undefined
  readonly transaction?: InTransaction | undefined
  /** The read that brought the loader, if it is not the resource's. */
  readonly broughtBy?: string | undefined
  abortedAt?: number
  result?: 'value' | 'missing' | 'invalid' | `error-${string}`
}

export interface Write extends Span {
  readonly _tag: 'Write'
  readonly kind: WriteKind
  readonly key: number
  /** The tag that it invalidates, or that its value has. */
  readonly tag: number
  /** Whether a transaction held it. It then begins when the transaction's function has settled. */
  readonly held?: boolean
  error?: Read['error']
}

/** One state that a subscriber was given, until the next. `value$` gives only a `Value`. */
export interface Emission {
  readonly at: number
  readonly state: State<unknown>['_tag'] | 'Value'
  readonly detail: string
  readonly value: Seen | undefined
}

export interface Watch extends Span {
  readonly _tag: 'Watch'
  readonly key: number
  readonly stream: 'state$' | 'value$' | 'peek'
  readonly emissions: Emission[]
  /** How many states came before `subscribe` returned. */
  immediate?: number
  ending?: 'unsubscribed' | 'completed' | 'errored'
}

/** What the store did for one key, or for all of them. */
export interface StoreStep extends Span {
  readonly _tag: 'StoreStep'
  readonly op:
    'acquire' | 'renew' | 'commit' | 'release' | 'write' | 'ended' | 'marked' | 'refreshed' | 'all' | 'tag'
  readonly key: number | undefined
  /** For `all`, unless it concerns every resource. */
  readonly resource?: ResourceName | undefined
  readonly answer: string
  readonly token?: string
  readonly stamp?: number
  /** How many failovers came before the primary that did it. */
  readonly primary?: number
  /** The store's time of a write, as its notice gives it. */
  readonly time?: number | undefined
  /** `empty`: the process has withdrawn its value, and commits only to wake the waiters. */
  readonly commit?: {
    readonly source: string | undefined
    readonly freshMs: number
    readonly empty?: boolean
  }
}

export interface Fault extends Span {
  readonly _tag: 'Fault'
  readonly kind:
    Trouble['_tag'] | 'lateRequest' | 'resentRequest' | 'lostReply' | 'lostNotice' | 'lateNotice' | 'owing'
  readonly key?: number
  /** For a failover: the new primary lacks what the old one did from this time on. */
  readonly since?: number
}

/** The notice of a write has reached a process. */
export interface Hearing extends Span {
  readonly _tag: 'Hearing'
  readonly op: StoreStep['op']
  readonly keys: readonly number[] | undefined
  readonly time: number
}

/** A read of a key whose loader leads back to it. */
export interface Circle extends Span {
  readonly _tag: 'Circle'
  error?: Read['error']
}

/** Something wrong that a process shows of itself, such as a timer that outlived `close`. */
export interface Finding extends Span {
  readonly _tag: 'Finding'
  readonly law: 'no-leaks' | 'isolation'
  readonly message: string
}

export type Fact = Read | Load | Write | Watch | StoreStep | Hearing | Circle | Fault | Finding

/** All that the checker knows of a run. */
export interface History {
  readonly settings: Settings
  /** By process number. */
  readonly processes: readonly (Member & { readonly bornAt?: number })[]
  readonly network?: Network
  /** The longest that a request and its reply take when nothing is wrong. */
  readonly roundTripMs: number
  /** How late a timer or a callback may run without a stall being recorded. It is 0 in virtual time. */
  readonly latenessMs: number
  /** When the fleet had had time to recover, and when it was told to close. */
  readonly settledAt: number
  readonly closingAt: number
  /** In the order of their starts. */
  readonly facts: readonly Fact[]
}

type Opening<F extends Fact> = F extends Fact ? Omit<F, 'id' | 'start' | 'end'> : never

/** Writes facts down as they begin and end. */
export class Recorder {
  readonly facts: Fact[] = []
  readonly #clock: () => number
  readonly #prefix: string
  readonly #onChange: ((fact: Fact) => void) | undefined
  #lastMs = 0

  /** A real process needs a `prefix` for its ids, and saves each change at once because it may be killed. */
  constructor(clock: () => number, prefix = '', onChange?: (fact: Fact) => void) {
    this.#clock = clock
    this.#prefix = prefix
    this.#onChange = onChange
  }

  /** Goes up by a nanosecond at each reading, so that times also give the order within an instant. */
  now(): number {
    return (this.#lastMs = Math.max(this.#clock(), this.#lastMs + 1e-6))
  }

  begin<T extends Fact['_tag']>(opening: Opening<Fact> & { readonly _tag: T }, forMs = Infinity) {
    const start = this.now()
    const span = { id: `${this.#prefix}${this.facts.length}`, start, end: start + forMs }
    const fact = Object.assign(opening, span) as Fact as Extract<Fact, { _tag: T }>
    this.facts.push(fact)
    this.#onChange?.(fact)
    return fact
  }

  update<F extends Fact>(fact: F, change: Partial<F>): void {
    Object.assign(fact, change)
    this.#onChange?.(fact)
  }

  end<F extends Fact>(fact: F, change?: Partial<F>): void {
    fact.end = this.now()
    this.update(fact, change ?? {})
  }
}

export const overlaps = (span: Pick<Span, 'start' | 'end'>, from: number, to: number): boolean =>
  span.start <= to && span.end >= from

export const succeeded = ({ result }: Load): boolean => result === 'value' || result === 'missing'
export const failed = (load: Load): boolean => load.abortedAt !== undefined || !succeeded(load)
