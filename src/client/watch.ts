// One key as the page sees it: the last state from the server, and whether the connection has been lost since.
import type { Decoder } from 'io-ts'
import { Subject } from 'rxjs'
import type { TypeRegistry } from '../encoding/registry.js'
import { sharedFromText, valueFromText } from '../encoding/wire.js'
import { CacheError } from '../machine/errors.js'
import type { State } from '../machine/state.js'
import type { Payload, RefusedKey, Status } from '../sse/protocol.js'
import { systemClock } from '../time/clock.js'
import type { InTurn } from './turns.js'

export interface RemoteOptions {
  /** The resource's io-ts codec. It is needed only when values hold instances that are not in `types`. */
  readonly codec: Decoder<unknown, unknown> | undefined
  readonly types: TypeRegistry
  readonly offlineMs: number
  readonly inTurn: InTurn
}

/** A value from the server, as a shared value, or the reason why it cannot be decoded. */
export type Held = { readonly digest: string } & (
  { readonly value: unknown } | { readonly error: CacheError }
)

const LOADING: State<never> = { _tag: 'Expired', loading: true }

/** Errors are compared by message, because they are new objects each time. */
const same = (a: State<unknown>, b: State<unknown>): boolean => {
  const facts = (state: object): unknown[] => {
    const { _tag, value, reason, by, loading, error } = state as Record<string, unknown> & {
      error?: CacheError
    }
    return [_tag, value, reason, by, loading, error?.message]
  }
  const others = facts(b)
  return facts(a).every((fact, at) => Object.is(fact, others[at]))
}

export class Watch {
  readonly resource: string
  readonly key: string
  /** Its value is a shared one, which each subscriber must unshare. */
  state: State<unknown> = LOADING
  /** Each later state. */
  readonly states = new Subject<State<unknown>>()
  /** The last value. It is kept while the key is `Expired`, so that an equal value after that is the same object. */
  held: Held | undefined
  /** The newest link that has reported this key. Reports from older links are ignored. */
  link = 0
  /** While this is set, the key is left out of requests. */
  refused: RefusedKey['reason'] | undefined
  readonly #options: RemoteOptions
  #stopOfflineTimer: (() => void) | undefined

  constructor(resource: string, key: string, options: RemoteOptions) {
    this.resource = resource
    this.key = key
    this.#options = options
  }

  decode({ digest, text, encoded }: Payload): Held {
    if (digest === this.held?.digest) return this.held
    const { codec, types } = this.#options
    let cause: unknown
    try {
      if (!encoded) return { digest, value: sharedFromText(text, types) }
      const data = valueFromText(text, types)
      const decoded = codec?.decode(data)
      if (decoded?._tag === 'Right') return { digest, value: () => decoded.right }
      cause = decoded?.left
    } catch (error) {
      cause = error
    }
    let advice = encoded ? ` Give connect() its codec, under "codecs".` : ''
    if (cause instanceof CacheError) advice = ` ${cause.message} Give connect() the server's "types".`
    const message = `A value of "${this.resource}" cannot be decoded.${advice}`
    return { digest, error: new CacheError('InvalidValue', message, cause) }
  }

  /** Takes a state from the server, with the last value that its link carried. */
  hear({ error: tag, ...status }: Status, held: Held | undefined): void {
    this.stopTimer()
    const error = tag && { error: new CacheError(tag, `The server reported ${tag} for "${this.resource}".`) }
    if (status._tag === 'Expired') return this.#show({ ...status, ...error })
    if (held === undefined) return
    this.held = held
    if ('error' in held) this.#show({ _tag: 'Expired', loading: false, error: held.error })
    else this.#show({ ...status, value: held.value, ...error })
  }

  /** The connection is lost, so the value may be out of date. The client keeps trying. */
  cutOff(error: CacheError): void {
    if (error._tag === 'StoreRefused') return this.fail(error)
    const state = this.state
    const { offlineMs, inTurn } = this.#options
    const expire = (): void => this.#expire(error, true)
    if (state._tag === 'Expired' || offlineMs === 0) return expire()
    this.#stopOfflineTimer ??= systemClock.timer(() => inTurn(expire), offlineMs, true)
    this.#show({ _tag: 'Stale', value: state.value, reason: 'disconnected', error })
  }

  /** The server will not serve this key. */
  fail(error: CacheError): void {
    this.held = undefined
    this.#expire(error, false)
  }

  /** The server has refused a request because of this key. */
  refuse(reason: RefusedKey['reason'], message: string): void {
    this.refused = reason
    if (reason === 'undecided') this.cutOff(new CacheError('StoreUnavailable', message))
    else this.fail(new CacheError(reason === 'forbidden' ? 'StoreRefused' : 'InvalidKey', message))
  }

  /** Drops the value without telling the subscribers. */
  forget(): void {
    this.stopTimer()
    this.held = undefined
    this.state = LOADING
  }

  stopTimer(): void {
    this.#stopOfflineTimer?.()
    this.#stopOfflineTimer = undefined
  }

  #expire(error: CacheError, loading: boolean): void {
    this.stopTimer()
    this.#show({ _tag: 'Expired', loading, error })
  }

  #show(state: State<unknown>): void {
    if (!same(state, this.state)) this.states.next((this.state = state))
  }
}
