import type { AsyncLocalStorage } from 'node:async_hooks'
import { lastValueFrom, type Observable } from 'rxjs'
import { type Cache, CacheError, type Resource, type State } from '../../src/index.js'
import type { Emission, Load, Read, Seen } from './history.js'
import { Origin, OriginError, type Surroundings } from './origin.js'
import { type Call, RESOURCE, type Settings, TAG_COUNT, type WriteKind } from './scenario.js'
import { inspect, tamper, type Thing } from './things.js'

export type Contexts = AsyncLocalStorage<Exclude<Load['context'], 'none' | undefined>>

function nameOf(error: unknown): NonNullable<Read['error']> {
  if (error instanceof OriginError) return error.id
  return error instanceof CacheError ? error._tag : `unexpected ${String(error)}`
}

/** Notes a value, then tries to spoil it for the next reader. */
function take(value: unknown, key: number): Seen {
  const seen = inspect(value, key)
  if (seen.source !== undefined && !seen.flaw) tamper(value as Thing)
  return seen
}

/** Subscribers share one state object, so these only look. */
function emission(state: State<unknown>, key: number, at: number): Emission {
  const about =
    'reason' in state ? state.reason : 'by' in state ? state.by : 'loading' in state && state.loading
  const error = 'error' in state ? state.error?._tag : undefined
  const detail = [about === true ? 'loading' : about, error].filter(Boolean).join(', ')
  return { at, state: state._tag, detail, value: 'value' in state ? inspect(state.value, key) : undefined }
}

/** An application in one process: it makes calls on a cache, and records what it is told. */
export class Actor {
  readonly #cache: Cache
  readonly #around: Surroundings
  readonly #settings: Settings
  readonly #contexts: Contexts | undefined
  readonly #origin: Origin
  readonly #things: Resource<number, Thing | undefined>

  constructor(cache: Cache, settings: Settings, version: number, around: Surroundings, contexts?: Contexts) {
    this.#cache = cache
    this.#around = around
    this.#settings = settings
    this.#contexts = contexts
    this.#origin = new Origin(around)
    this.#things = this.#define(version)
  }

  /** Never rejects: a failure is a fact like any other. */
  perform(call: Call, healed = false): Promise<void> {
    const keys = 'keys' in call ? call.keys : [call.key]
    const run = async (): Promise<void> => {
      if (call._tag === 'write') return this.#write(call.kind, call.key)
      if (call._tag === 'watch') return this.#watch(call)
      if (call._tag === 'peek') return this.#peek(call.key)
      return this.#read(call, keys, healed)
    }
    return this.#contexts ? this.#contexts.run({ process: this.#around.process, keys }, run) : run()
  }

  /** Checks that the objects which the application gave to the cache are still its own. */
  reclaim(): void {
    if (this.#origin.reclaim()) return
    const { process, recorder } = this.#around
    const message = 'an object that the application gave to the cache was frozen or changed'
    recorder.begin({ _tag: 'Finding', process, law: 'isolation', message }, 0)
  }

  #define(version: number): Resource<number, Thing | undefined> {
    const { leaseFor: _, tagged, batching, ...given } = this.#settings
    const options = { ...given, version, tags: tagged ? ({ tag }: { tag: number }) => [tag] : undefined }
    const load = (keys: number[], signal: AbortSignal, previous: (key: number) => unknown) => {
      const context = this.#contexts && (this.#contexts.getStore() ?? 'none')
      return this.#origin.load({ keys, signal, previous, context })
    }
    if (batching) {
      this.#cache.events$.subscribe((event) => {
        if (event._tag === 'Load' && (event.outcome === 'aborted' || event.outcome === 'timedOut'))
          this.#origin.givenUp(Number(event.key), event.durationMs)
      })
      return this.#cache.define(RESOURCE, {
        ...options,
        ...batching,
        loadMany: (keys: number[], { signal, previous }) =>
          load(keys, signal, (key) => previous.get(key)).then(
            (results) => new Map(keys.map((key, index) => [key, results[index]])),
          ),
      })
    }
    return this.#cache.define(RESOURCE, {
      ...options,
      load: (key: number, { signal, previous }) =>
        load([key], signal, () => previous).then(([result]) => {
          if (result instanceof OriginError) throw result
          return result
        }),
    })
  }

  async #read(call: Call & { _tag: 'get' | 'getMany' | 'warm' }, keys: readonly number[], healed: boolean) {
    const { process, recorder, clock } = this.#around
    const things = this.#things
    const single = call._tag === 'get' ? call : undefined
    const mode = call._tag === 'get' ? call.mode : call._tag
    const deadlineMs = single?.deadlineMs ?? 2 * this.#settings.loadTimeout
    const read = recorder.begin({ _tag: 'Read', process, mode, keys, deadlineMs, healed })
    const caller = single?.abortAfterMs === undefined ? undefined : new AbortController()
    const abort = (): void => {
      recorder.update(read, { abortedAt: recorder.now() })
      caller?.abort()
    }
    const cancel = caller && clock.timer(abort, single?.abortAfterMs ?? 0)
    const options = { deadline: single?.deadlineMs, signal: caller?.signal }
    try {
      let values: readonly unknown[] = []
      if (mode === 'warm') await lastValueFrom(things.warm(keys))
      else if (!single) values = await things.getMany(keys)
      else if (mode === 'refresh') values = [await things.refresh(single.key, options)]
      else values = [await things.get(single.key, { ...options, fresh: mode === 'fresh' })]
      recorder.end(read, { values: values.map((value, index) => take(value, keys[index] ?? NaN)) })
    } catch (error) {
      recorder.end(read, { error: nameOf(error) })
    }
    cancel?.()
  }

  async #write(kind: WriteKind, key: number): Promise<void> {
    const { process, recorder } = this.#around
    const things = this.#things
    const tag = kind === 'invalidateTag' ? key % TAG_COUNT : this.#origin.nextTag(key)
    const write = recorder.begin({ _tag: 'Write', process, kind, key, tag })
    try {
      if (kind === 'set') await things.set(key, this.#origin.make(write))
      else if (kind === 'invalidateTag') await this.#cache.invalidateTag(tag)
      else if (kind === 'invalidateAll') await things.invalidateAll()
      else await things[kind](key)
      recorder.end(write)
    } catch (error) {
      recorder.end(write, { error: nameOf(error) })
    }
  }

  #peek(key: number): void {
    const { process, recorder } = this.#around
    const emissions = [emission(this.#things.peek(key), key, recorder.now())]
    recorder.begin({ _tag: 'Watch', process, key, stream: 'peek', emissions }, 0)
  }

  #watch({ key, stream, forMs, writesAt }: Call & { _tag: 'watch' }): void {
    const { process, recorder, clock } = this.#around
    const watch = recorder.begin({ _tag: 'Watch', process, key, stream, emissions: [] })
    const source$: Observable<unknown> = this.#things[stream](key)
    const subscription = source$.subscribe({
      next: (given) => {
        const at = recorder.now()
        const count = watch.emissions.push(
          stream === 'state$'
            ? emission(given as State<unknown>, key, at)
            : { at, state: 'Value', detail: '', value: inspect(given, key) },
        )
        recorder.update(watch, {})
        if (count - 1 === writesAt) void this.#write('invalidate', key)
      },
      error: () => recorder.end(watch, { ending: 'errored' }),
      complete: () => recorder.end(watch, { ending: 'completed' }),
    })
    recorder.update(watch, { immediate: watch.emissions.length })
    if (forMs === Infinity) return
    const leave = (): void => {
      recorder.end(watch, { ending: 'unsubscribed' })
      subscription.unsubscribe()
    }
    subscription.add(clock.timer(leave, forMs))
  }
}
