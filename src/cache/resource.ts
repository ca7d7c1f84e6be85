// The doors of a resource. Each checks its input and takes the shortest way from there.
import * as E from 'fp-ts/lib/Either.js'
import { type Observable, of, throwError } from 'rxjs'
import { clone } from '../encoding/capture.js'
import { isProbablyOwnId } from '../encoding/key.js'
import { unshare } from '../encoding/sharing.js'
import { CacheError } from '../machine/errors.js'
import type { State } from '../machine/state.js'
import { view } from '../machine/view.js'
import type { Resource } from './api.js'
import { NO_HIT } from './copies.js'
import { invalidateAll } from './group-writes.js'
import { type Handle, handleOf, isOwnHandle } from './handle.js'
import type { Keyspace } from './keyspace.js'
import { Lookup } from './lookup.js'
import { type ReadSettings, readSettings } from './options.js'
import { Party } from './party.js'
import { productOf } from './product.js'
import { type Door, read } from './reader.js'
import { warm } from './warm.js'
import { states, values } from './watcher.js'
import { type Change, Write } from './write.js'

const PROMISE: Door<unknown> = { present: unshare, wrapsErrors: false }
const TASK: Door<E.Either<CacheError, unknown>> = {
  present: (shared) => E.right(unshare(shared)),
  wrapsErrors: true,
}

export function resourceOf(keyspace: Keyspace): Resource<unknown, unknown> {
  const { hub, settings, copies } = keyspace
  const { name, codecs } = settings
  const owner = `a read of "${name}"`

  /** Throws `InvalidKey`, except for text, which is not checked: text that is not valid finds no copy. */
  const handleFor = (key: unknown): Handle =>
    isOwnHandle(key) ? key : handleOf(isProbablyOwnId(key) ? key : keyspace.idOf(key))

  /** The id of a key that has missed. Throws `InvalidKey` for text that is not valid. */
  const idFor = (key: unknown, handle: Handle): string =>
    isProbablyOwnId(key) ? keyspace.idOf(key) : String(handle)

  const hit = (handle: Handle, { signal }: ReadSettings): unknown =>
    signal?.aborted ? NO_HIT : copies.hit(handle)

  /** A read that the local tier could not answer. */
  function miss<A>(id: string, key: unknown, reading: ReadSettings, door: Door<A>): Promise<A> {
    return !reading.signal && keyspace.mayLookUp(id)
      ? new Lookup(keyspace, id, clone(key), reading, door).send()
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

  function write(key: unknown, changeOf: (id: string) => Change): Promise<void> {
    try {
      writable()
      const id = keyspace.idOf(key)
      return new Write(keyspace, id, changeOf(id)).result
    } catch (error) {
      return Promise.reject(error)
    }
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
        const handle = handleFor(key)
        const held = hit(handle, reading)
        return held === NO_HIT
          ? miss(idFor(key, handle), key, reading, PROMISE)
          : Promise.resolve(unshare(held))
      } catch (error) {
        return Promise.reject(error)
      }
    },

    async getMany(given, options) {
      const reading = readSettings(options, owner)
      const keys = listKeys(given)
      // Unlike in `get`, text is checked too, so that one bad key starts no load for the others.
      const handles = keys.map((key) => (isOwnHandle(key) ? key : handleOf(keyspace.idOf(key))))
      let door: Door<unknown> | undefined
      const results = handles.map((handle, index) => {
        const held = hit(handle, reading)
        if (held !== NO_HIT) return unshare(held)
        return miss(String(handle), keys[index], reading, (door ??= { ...PROMISE, party: new Party() }))
      })
      return door ? Promise.all(results) : results
    },

    task: (key, options) => () => {
      try {
        const reading = readSettings(options, owner)
        const handle = handleFor(key)
        const held = hit(handle, reading)
        if (held !== NO_HIT) return Promise.resolve(TASK.present(held))
        return miss(idFor(key, handle), key, reading, TASK).catch((error: CacheError) => E.left(error))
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

    set: (key, value) =>
      write(key, (id) => {
        const product = productOf(keyspace, key, value, keyspace.stateOf(id).copy?.loadMs ?? 0)
        if (product instanceof CacheError) throw product
        return product
      }),
    invalidate: (key) => write(key, () => 'ended'),
    markStale: (key) => write(key, () => 'marked'),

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
