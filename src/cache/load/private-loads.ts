// Loads inside a transaction. Each is for one read alone: it takes no slot or lease, and its value is not kept.
import { CacheError, circularLoad, closedError, orphanedError, timedOut } from '../../machine/errors.js'
import type { EncodedValue } from '../../machine/model.js'
import { AsyncValue } from '../runtime/async-context.js'
import type { Timers } from '../runtime/timers.js'
import { isOrphan, type LoadCaller } from './caller-context.js'
import { type Definition, keysPerLoad } from './definition.js'
import { currentLoad } from './load-scope.js'
import { type KeyLoad, LoaderCall, type LoaderDeps } from './loader-call.js'

export interface PrivateKey {
  readonly id: string
  readonly key: unknown
  /** The key as an error names it. */
  readonly name: string
  loadedAlone(outcome: EncodedValue | CacheError): void
}

/** The private loads that the running code is inside, outermost first. None is shared, so a cycle would recurse for ever. */
const chain = new AsyncValue<readonly string[]>()

/** Must be called in the async context of `caller`. */
export function loadPrivately(
  keys: readonly PrivateKey[],
  caller: LoadCaller,
  definition: Definition,
  deps: LoaderDeps,
  timers: Timers,
): void {
  const size = keysPerLoad(definition, deps.settings)
  for (let start = 0; start < keys.length; start += size)
    call(keys.slice(start, start + size), caller, definition, deps, timers)
}

function call(
  keys: readonly PrivateKey[],
  caller: LoadCaller,
  definition: Definition,
  deps: LoaderDeps,
  timers: Timers,
): void {
  const { settings, runtime } = deps
  const name = keys.map((key) => key.name).join(' and ')
  const outer = currentLoad() ? (chain.current ?? []) : []
  const fail = (error: CacheError): void => keys.forEach((key) => key.loadedAlone(error))
  if (runtime.lifecycle.state === 'closed') return fail(closedError())
  if (outer.includes(name)) return fail(circularLoad([...outer.slice(outer.indexOf(name)), name]))
  const loads = keys.map((key): KeyLoad => ({
    id: key.id,
    key: key.key,
    caller,
    definition,
    previous: undefined,
    call: undefined,
    beforeCall() {
      const orphaned = isOrphan(caller)
      if (orphaned) giveUp(orphanedError())
      return !orphaned
    },
    loaded: (outcome) => key.loadedAlone(outcome),
  }))
  const loaderCall = new LoaderCall(deps, loads, {
    pause() {},
    resume: (then) => then(),
    end() {
      timers.clear(timer)
      forget()
      chain.end()
    },
  })
  const giveUp = (error: CacheError): void => {
    for (const load of loads) loaderCall.abort(load, error)
    fail(error)
  }
  const forget = runtime.lifecycle.onClosed(() => giveUp(closedError()))
  const timer = timers.set(Math.ceil(runtime.clock.now()) + settings.loadTimeoutMs, {
    onTimer: () => giveUp(timedOut(settings.name, settings.loadTimeoutMs)),
  })
  chain.begin([...outer, name], () => loaderCall.start(false))
}
