import { lastValueFrom, type Observable } from 'rxjs'
import { type Cache, CacheError, type State } from '../../src/index.js'
import { Application, type Contexts } from './application.js'
import type { Emission, InTransaction, Load, Read, Seen, Write } from './history.js'
import { BATCHED_LISTS, TAG_COUNT } from './keys.js'
import { Origin, OriginError, type Surroundings } from './origin.js'
import type { Call, Settings, WriteKind } from './scenario.js'
import { inspect, tamper, type Thing } from './things.js'

type ReadCall = Call & { _tag: 'get' | 'getMany' | 'warm' }

/** What a transaction sends in place of each write. */
const HELD_AS = { set: 'invalidate', refresh: 'markStale' } as const

const plainRead = (keys: readonly number[]): ReadCall =>
  keys.length > 1
    ? { _tag: 'getMany', keys }
    : { _tag: 'get', key: keys[0]!, mode: 'get', deadlineMs: undefined, abortAfterMs: undefined }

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

/** The user of one process's cache: it makes calls, and records what it is told. */
export class Actor {
  readonly #cache: Cache
  readonly #around: Surroundings
  readonly #contexts: Contexts | undefined
  readonly #origin: Origin
  readonly #application: Application
  /** The transactions that are running. */
  readonly #open = new Set<string>()
  readonly #batch: { readonly id: string; readonly resolve: (succeeded: boolean) => void }[] = []

  constructor(cache: Cache, settings: Settings, version: number, around: Surroundings, contexts?: Contexts) {
    this.#cache = cache
    this.#around = around
    this.#contexts = contexts
    this.#origin = new Origin(around)
    this.#application = new Application(cache, settings, version, this.#origin, contexts, (keys, load) =>
      this.#readFor(load, keys),
    )
  }

  /** Without this, the process knows only things. */
  defineWholes(): void {
    this.#application.defineWholes()
  }

  /** Never rejects: a failure is a fact like any other. */
  async perform(call: Call, healed = false): Promise<void> {
    if (call._tag === 'circle') return this.#circle(call.length)
    if (call._tag === 'transaction') return this.#transaction(call)
    if (call._tag === 'peek') return this.#peek(call.key)
    if (call._tag === 'write')
      return this.#asCallerOf([call.key], undefined, () => this.#write(call.kind, call.key))
    if (call._tag === 'watch') return this.#asCallerOf([call.key], undefined, () => this.#watch(call))
    await this.#read(call, { healed })
  }

  /** Checks that the objects which the application gave to the cache are still its own. */
  reclaim(): void {
    if (this.#origin.reclaim()) return
    const { process, recorder } = this.#around
    const message = 'an object that the application gave to the cache was frozen or changed'
    recorder.begin({ _tag: 'Finding', process, law: 'isolation', message }, 0)
  }

  #resource(key: number) {
    return this.#application.resourceOf(key)
  }

  #asCallerOf<A>(keys: readonly number[], transaction: InTransaction | undefined, work: () => A): A {
    return this.#contexts
      ? this.#contexts.run({ process: this.#around.process, keys, transaction }, work)
      : work()
  }

  /** A nested read. Those that a DataLoader would gather are made once, after the promises of this turn. */
  #readFor({ id, key, transaction: begunIn }: Load, keys: readonly number[]): Promise<boolean> {
    // A loader can outlive its transaction.
    const transaction = begunIn && this.#open.has(begunIn.id) ? begunIn : undefined
    if (transaction || !BATCHED_LISTS.includes(key) || keys.length === 1)
      return this.#read(plainRead(keys), { within: [id], transaction })
    return new Promise((resolve) => {
      if (this.#batch.push({ id, resolve }) > 1) return
      this.#around.clock.timer(() => {
        const batch = this.#batch.splice(0)
        void this.#read(plainRead(keys), { within: batch.map((each) => each.id) }).then((succeeded) => {
          for (const each of batch) each.resolve(succeeded)
        })
      }, 0)
    })
  }

  /** Gives whether the read succeeded. */
  async #read(
    call: ReadCall,
    about: Partial<Pick<Read, 'healed' | 'within' | 'transaction'>>,
  ): Promise<boolean> {
    const { process, recorder, clock } = this.#around
    const keys = call._tag === 'get' ? [call.key] : call.keys
    const resource = this.#resource(keys[0]!)
    const { loadTimeout, batching } = this.#application.settingsOf(keys[0]!)
    const single = call._tag === 'get' ? call : undefined
    const mode = call._tag === 'get' ? call.mode : call._tag
    const deadlineMs = single?.deadlineMs ?? 2 * loadTimeout
    const bringsLoader = single?.bringsLoader && !batching
    const read = recorder.begin({
      _tag: 'Read',
      process,
      mode,
      keys,
      deadlineMs,
      bringsLoader,
      healed: false,
      ...about,
    })
    const caller = single?.abortAfterMs === undefined ? undefined : new AbortController()
    const abort = (): void => {
      recorder.update(read, { abortedAt: recorder.now() })
      caller?.abort()
    }
    const cancel = caller && clock.timer(abort, single?.abortAfterMs ?? 0)
    const load = bringsLoader ? this.#application.loader(read.id) : undefined
    const options = { deadline: single?.deadlineMs, signal: caller?.signal, load }
    const ask = async (): Promise<readonly unknown[]> => {
      if (mode === 'warm') return lastValueFrom(resource.warm(keys)).then(() => [])
      if (!single) return resource.getMany(keys)
      if (mode === 'refresh') return [await resource.refresh(single.key, options)]
      return [await resource.get(single.key, { ...options, fresh: mode === 'fresh' })]
    }
    try {
      const values = await this.#asCallerOf(keys, about.transaction, ask)
      recorder.end(read, { values: values.map((value, index) => take(value, keys[index] ?? NaN)) })
    } catch (error) {
      recorder.end(read, { error: nameOf(error) })
    }
    cancel?.()
    return read.error === undefined
  }

  #beginWrite(kind: WriteKind, key: number, held = false): Write {
    const { process, recorder } = this.#around
    const tag = kind === 'invalidateTag' ? key % TAG_COUNT : this.#origin.nextTag(key)
    return recorder.begin({ _tag: 'Write', process, kind, key, tag, held })
  }

  #send(kind: WriteKind, key: number, value: () => Thing): Promise<void> {
    const resource = this.#resource(key)
    if (kind === 'set') return resource.set(key, value())
    if (kind === 'invalidateTag') return this.#cache.invalidateTag(key % TAG_COUNT)
    return kind === 'invalidateAll' ? resource.invalidateAll() : resource[kind](key)
  }

  async #write(kind: WriteKind, key: number): Promise<void> {
    const { recorder } = this.#around
    const write = this.#beginWrite(kind, key)
    try {
      await this.#send(kind, key, () => this.#origin.make(write))
      recorder.end(write)
    } catch (error) {
      recorder.end(write, { error: nameOf(error) })
    }
  }

  async #transaction({ kind, key, target, commits }: Call & { _tag: 'transaction' }): Promise<void> {
    const { process, recorder } = this.#around
    const id = `${process}@${recorder.facts.length}`
    let write: Write | undefined
    const work = async (): Promise<void> => {
      this.#open.add(id)
      await this.#read(plainRead([target]), { transaction: { id } })
      const sent = kind === 'set' || kind === 'refresh' ? HELD_AS[kind] : kind
      const transaction = { id, wrote: { kind: sent, key, tag: key % TAG_COUNT } }
      if (kind === 'refresh')
        await this.#read({ ...plainRead([key]), mode: kind } as ReadCall, { transaction })
      // Nobody may ever see this value, so it names no source.
      else await this.#send(kind, key, () => this.#origin.make({ id: 'uncommitted.0', key, tag: 0 }))
      await this.#read(plainRead([target]), { transaction })
      this.#open.delete(id)
      write = this.#beginWrite(sent, key, true)
      if (!commits) throw new Error('Rolled back.')
    }
    await this.#cache.transaction(work).catch(() => {})
    // A transaction does not report a write that failed.
    const owed = this.#cache.stats().store.pendingWrites > 0
    if (write) recorder.end(write, owed ? { error: 'StoreUnavailable' } : {})
  }

  async #circle(length: number): Promise<void> {
    const { process, recorder } = this.#around
    const circle = recorder.begin({ _tag: 'Circle', process })
    try {
      await this.#application.circle(circle.id, length)
      recorder.end(circle)
    } catch (error) {
      recorder.end(circle, { error: nameOf(error) })
    }
  }

  #peek(key: number): void {
    const { process, recorder } = this.#around
    const emissions = [emission(this.#resource(key).peek(key), key, recorder.now())]
    recorder.begin({ _tag: 'Watch', process, key, stream: 'peek', emissions }, 0)
  }

  #watch({ key, stream, forMs, writesAt }: Call & { _tag: 'watch' }): void {
    const { process, recorder, clock } = this.#around
    const watch = recorder.begin({ _tag: 'Watch', process, key, stream, emissions: [] })
    const source$: Observable<unknown> = this.#resource(key)[stream](key)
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
