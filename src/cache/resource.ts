// The methods of a resource. Each checks its input, and a read tries the local tier before anything else is made.
import * as E from 'fp-ts/lib/Either.js'
import { type Observable, of, throwError } from 'rxjs'
import { clone } from '../encoding/deserialize.js'
import { isList } from '../options/options.js'
import { unshare } from '../encoding/shared.js'
import { CacheError, inResource, thrownFor } from '../machine/errors.js'
import { keyLabel, resourceLabel } from '../machine/parts.js'
import type { State } from '../machine/state.js'
import { view } from '../machine/view.js'
import type { Resource } from './api/resource.js'
import { readSettings } from './api/settings.js'
import { currentLoad } from './load/load-scope.js'
import { currentTransaction } from './load/transaction-scope.js'
import { NO_HIT } from './local/copies.js'
import { handleOf, isOwnHandle } from './local/handle.js'
import { lookupsOf } from './read/lookups.js'
import { addPart, Read, type ReadDeps } from './read/read.js'
import { stateStream, valueStream } from './read/streams.js'
import { warm } from './read/warm.js'
import type { ResourceCore } from './resource-core.js'
import type { GroupWrites } from './write/group-writes.js'
import { KeyWrite } from './write/key-writes.js'
import { sendOrHold } from './write/transaction.js'

/** Builds the object that `define` returns. Under `redefine`, `reads` has the loader and options of that call. */
export function resourceOf(
  { scope, writes }: ResourceCore,
  reads: ReadDeps,
  groupWrites: GroupWrites,
): Resource<unknown, unknown> {
  const { settings, definition, types, keys, client, runtime, meter } = reads
  const { name, codecs } = settings
  const { idOf, handleFor, hit, readOne, promiseOf } = lookupsOf(reads)
  const owner = `a read of "${name}"`

  function listKeys(given: unknown): unknown[] {
    if (isList(given)) return Array.from(given)
    throw inResource(name, new CacheError('InvalidKey', 'Give the keys as an array or another iterable.'))
  }

  /** Not `async`, so that it returns the write's own promise. */
  function write(key: unknown, kind: 'set' | 'ended' | 'marked', value?: unknown): Promise<void> {
    try {
      const id = idOf(key)
      const change =
        kind === 'set'
          ? definition.entries.encode('set', key, value, keys.stateOf(id).copy?.loadMs ?? 0)
          : kind
      if (change instanceof CacheError) throw change
      const capped = typeof change === 'string' ? change : client.capped(id, change)
      const isUseless = typeof capped !== 'string' && capped.disabled
      // The value of a `set` in a transaction may have been rolled back.
      return sendOrHold(
        runtime,
        () => [keyLabel(name, id)],
        (held) => new KeyWrite(writes, id, isUseless || (held && kind === 'set') ? 'ended' : capped).result,
      )
    } catch (error) {
      return Promise.reject(error)
    }
  }

  function stream<A>(
    key: unknown,
    open: (deps: ReadDeps, id: string, key: unknown) => Observable<A>,
    refuse: (error: CacheError) => Observable<A>,
  ): Observable<A> {
    try {
      return open(reads, idOf(key), clone(key, types))
    } catch (error) {
      return refuse(error as CacheError)
    }
  }

  return {
    name,
    codecs,

    // Not `async`: a settled promise is cheaper to await.
    get(key?: unknown, options?: unknown, list?: unknown) {
      try {
        const reading = readSettings(options, owner, list)
        const handle = handleFor(key)
        const held = hit(handle, reading.signal)
        return held === NO_HIT ? promiseOf(key, handle, reading) : Promise.resolve(unshare(held))
      } catch (error) {
        return Promise.reject(error)
      }
    },

    getMany: (given: unknown, options?: unknown, list?: unknown) =>
      new Promise((resolve, reject) => {
        const reading = readSettings(options, owner, list)
        const wanted = listKeys(given)
        // Unlike in `get`, text is checked too, so that one bad key starts no load for the others.
        const handles = wanted.map((key) => (isOwnHandle(key) ? key : handleOf(idOf(key))))
        let waiting = 0
        const read = new Read(reads, reading, {
          value(shared, index) {
            values[index] = unshare(shared)
            if (--waiting === 0) resolve(values)
          },
          error: (error) => reject(thrownFor(error)),
        })
        const values = handles.map((handle, index) => {
          const held = hit(handle, reading.signal)
          if (held !== NO_HIT) return unshare(held)
          waiting++
          return void read.add(String(handle), wanted[index], index)
        })
        if (waiting === 0) resolve(values)
        else read.start()
      }),

    task: (key?: unknown, options?: unknown, list?: unknown) => () => {
      try {
        const reading = readSettings(options, owner, list)
        const handle = handleFor(key)
        const held = hit(handle, reading.signal)
        if (held !== NO_HIT) return Promise.resolve(E.right(unshare(held)))
        let settle!: (result: E.Either<CacheError, unknown>) => void
        const result = new Promise<E.Either<CacheError, unknown>>((resolve) => (settle = resolve))
        readOne(key, handle, reading, {
          value: (shared) => settle(E.right(unshare(shared))),
          error: (error) => settle(E.left(error)),
        })
        return result
      } catch (error) {
        return Promise.resolve(E.left(error as CacheError))
      }
    },

    async refresh(key?: unknown, options?: unknown, list?: unknown) {
      const loading = promiseOf(key, handleOf(idOf(key)), {
        ...readSettings(options, owner, list),
        need: 'new',
      })
      // Inside a transaction the new value is not stored, so the stored one must be loaded again afterwards.
      return currentTransaction(runtime) ? (await Promise.all([loading, write(key, 'marked')]))[0] : loading
    },

    value$: (key?: unknown) => stream(key, valueStream, (error) => throwError(() => error)),
    state$: (key?: unknown) =>
      stream<State<unknown>>(key, stateStream, (error) => of({ _tag: 'Expired', loading: false, error })),

    peek(key?: unknown) {
      const id = idOf(key)
      const known = keys.peek(id)
      if (currentTransaction(runtime)?.reaches(name, id, known.copy))
        return { _tag: 'Expired', loading: false }
      const state = view(known, keys.context())
      if (state._tag === 'Expired') return reads.storeReads.has(id) ? { ...state, loading: true } : state
      const load = currentLoad()
      if (load?.owner === runtime && settings.tracked) addPart(reads, load, id, known.copy)
      return { ...state, value: unshare(state.value) }
    },

    set: (key: unknown, value: unknown) => write(key, 'set', value),
    invalidate: (key?: unknown) => write(key, 'ended'),
    markStale: (key?: unknown) => write(key, 'marked'),

    async invalidateMany(given: unknown) {
      const ids = new Set(listKeys(given).map(idOf))
      await sendOrHold(
        runtime,
        () => Array.from(ids, (id) => keyLabel(name, id)),
        async () => {
          const results = await Promise.allSettled(
            Array.from(ids, (id) => new KeyWrite(writes, id, 'ended').result),
          )
          for (const result of results) if (result.status === 'rejected') throw result.reason
        },
      )
    },

    async invalidateAll() {
      await sendOrHold(
        runtime,
        () => [resourceLabel(name)],
        async () => {
          await groupWrites.invalidateAll(scope)
          meter.counts.writes++
        },
      )
    },

    warm(given, options) {
      // An iterator can be walked only once, and the Observable can be subscribed to again.
      let listed: unknown[] | undefined
      return warm(reads, () => (listed ??= listKeys(given)), idOf, options)
    },
  }
}
