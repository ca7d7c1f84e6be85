// The doors of a resource. Each checks its input and takes the shortest way from there.
import * as E from 'fp-ts/lib/Either.js'
import { type Observable, of, throwError } from 'rxjs'
import { clone } from '../encoding/capture.js'
import { probableId } from '../encoding/key.js'
import { unshare } from '../encoding/sharing.js'
import { CacheError } from '../machine/errors.js'
import type { Copy } from '../machine/model.js'
import type { State } from '../machine/state.js'
import { view } from '../machine/view.js'
import type { Resource } from './api.js'
import type { Keyspace } from './keyspace.js'
import { Lookup } from './lookup.js'
import { type ReadSettings, readSettings } from './options.js'
import { Party } from './party.js'
import { productOf } from './product.js'
import { type Door, read } from './reader.js'
import { warm } from './warm.js'
import { states, values } from './watcher.js'
import { invalidateAll, writeKey } from './writes.js'

const PROMISE: Door<unknown> = { present: unshare, wrapsErrors: false }
const TASK: Door<E.Either<CacheError, unknown>> = {
  present: (shared) => E.right(unshare(shared)),
  wrapsErrors: true,
}

export function resourceOf(keyspace: Keyspace): Resource<unknown, unknown> {
  const { hub, settings } = keyspace
  const { name, codecs } = settings
  const owner = `a read of "${name}"`

  /** The copy, if it can be served as it is. A key that is not valid has none. */
  function hit(key: unknown, { signal }: ReadSettings): Copy | undefined {
    try {
      return signal?.aborted ? undefined : keyspace.hit(probableId(key))
    } catch {
      return undefined
    }
  }

  /** A read that the local tier could not answer. */
  function miss<A>(id: string, key: unknown, reading: ReadSettings, door: Door<A>): Promise<A> {
    return !reading.signal && keyspace.mayLookUp(id)
      ? new Lookup(keyspace, id, clone(key), reading, door).result
      : read(keyspace, id, key, reading, door)
  }

  function listKeys(keys: unknown): unknown[] {
    if (typeof keys === 'object' && keys !== null && Symbol.iterator in keys)
      return Array.from(keys as Iterable<unknown>)
    throw keyspace.blame(new CacheError('InvalidKey', 'Give the keys as an array or another iterable.'))
  }

  function writable(): void {
    if (hub.closing) throw hub.closedError()
  }

  function stream<A>(
    key: unknown,
    open: (keyspace: Keyspace, id: string, key: unknown) => Observable<A>,
    refuse: (error: CacheError) => Observable<A>,
  ): Observable<A> {
    try {
      return open(keyspace, keyspace.idOf(key), clone(key))
    } catch (error) {
      return refuse(error as CacheError)
    }
  }

  return {
    name,
    codecs,

    // Not `async`: a settled promise is cheaper to await.
    get(key, options) {
      try {
        const reading = readSettings(options, owner)
        const copy = hit(key, reading)
        return copy ? Promise.resolve(unshare(copy.value)) : miss(keyspace.idOf(key), key, reading, PROMISE)
      } catch (error) {
        return Promise.reject(error)
      }
    },

    async getMany(given, options) {
      const reading = readSettings(options, owner)
      const keys = listKeys(given)
      const ids = keys.map((key) => keyspace.idOf(key))
      let door: Door<unknown> | undefined
      const results = ids.map((id, index) => {
        const copy = reading.signal?.aborted ? undefined : keyspace.hit(id)
        if (copy) return unshare(copy.value)
        return miss(id, keys[index], reading, (door ??= { ...PROMISE, party: new Party() }))
      })
      return door ? Promise.all(results) : results
    },

    task: (key, options) => () => {
      try {
        const reading = readSettings(options, owner)
        const copy = hit(key, reading)
        if (copy) return Promise.resolve(TASK.present(copy.value))
        return miss(keyspace.idOf(key), key, reading, TASK).catch((error: CacheError) => E.left(error))
      } catch (error) {
        return Promise.resolve(E.left(error as CacheError))
      }
    },

    async refresh(key, options) {
      return read(
        keyspace,
        keyspace.idOf(key),
        key,
        { ...readSettings(options, owner), need: 'new' },
        PROMISE,
      )
    },

    value$: (key) => stream(key, values, (error) => throwError(() => error)),
    state$: (key) =>
      stream<State<unknown>>(key, states, (error) => of({ _tag: 'Expired', loading: false, error })),

    peek(key) {
      const state = view(keyspace.stateOf(keyspace.idOf(key)), keyspace.world())
      return state._tag === 'Expired' ? state : { ...state, value: unshare(state.value) }
    },

    async set(key, value) {
      writable()
      const id = keyspace.idOf(key)
      const product = productOf(keyspace, key, value, keyspace.stateOf(id).copy?.loadMs ?? 0)
      if (product instanceof CacheError) throw product
      await writeKey(keyspace, id, product)
    },

    async invalidate(key) {
      writable()
      await writeKey(keyspace, keyspace.idOf(key), 'ended')
    },

    async markStale(key) {
      writable()
      await writeKey(keyspace, keyspace.idOf(key), 'marked')
    },

    async invalidateAll() {
      writable()
      await invalidateAll(keyspace)
    },

    warm(keys, options) {
      // An iterator can be walked only once, and the Observable can be subscribed to again.
      let listed: unknown[] | undefined
      return warm(keyspace, () => (listed ??= listKeys(keys)), options)
    },
  }
}
