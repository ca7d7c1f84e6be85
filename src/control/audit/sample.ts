// A hit that is being audited, and the two things that can be asked about it: what the loader gives, and what the store holds.
import { isOrphan, type LoadCaller } from '../../cache/load/caller-context.js'
import type { Definition } from '../../cache/load/definition.js'
import type { Lineage } from '../../cache/load/lineage.js'
import type { LoadScope } from '../../cache/load/load-scope.js'
import type { KeyLoad } from '../../cache/load/loader-call.js'
import type { ReadDeps } from '../../cache/read/read.js'
import { isOpened } from '../../cache/remote/open-entries.js'
import { CacheError, closedError, orphanedError, timedOut } from '../../machine/errors.js'
import type { Copy, EncodedValue } from '../../machine/model.js'

export interface Sample {
  readonly deps: ReadDeps
  readonly id: string
  readonly key: unknown
  readonly copy: Copy
  /** The reader's loader, and its async context. */
  readonly definition: Definition
  readonly context: LoadCaller
}

/** A shared value, or nothing if the load says nothing about the stored one. */
export type Loaded = { readonly value: unknown } | undefined

/** The origin may lack the write that made a young value. A provisional one is replaced when the lag is over. */
export const isAuditable = (copy: Copy, { settings, runtime }: ReadDeps): boolean => {
  const now = runtime.clock.now()
  return (
    copy.stamp > 0 &&
    !copy.meta.provisional &&
    now < copy.freshUntil &&
    now - copy.committedAt >= settings.lagMs
  )
}

/** Whether the cache would have stored the value, and all of its nested reads went well. */
function isTelling({ cacheable }: EncodedValue, lineage: Lineage | undefined): boolean {
  if (!cacheable || !lineage) return cacheable
  return (
    !lineage.isPrivate && lineage.failedLabels.length === 0 && lineage.parts.every(({ stamp }) => stamp > 0)
  )
}

/**
 * Calls the reader's loader, with a spare slot, as after an invalidation: it gets no `previous`. The call is queued ahead of
 * the reader's own continuation, so a loader from the call site is called before its read returns.
 */
export function load(
  { deps, id, key, definition, context }: Sample,
  onScope: (scope: LoadScope) => void,
): Promise<Loaded> {
  const { settings, runtime } = deps
  const caller = {
    kind: context.kind,
    definition,
    hasLeft: false,
    run: (job: () => void) =>
      context.run(() => {
        job()
        caller.hasLeft = true
      }),
  }
  const loading = new Promise<Loaded>((resolve) => {
    const end = (loaded: Loaded): void => {
      cancelTimer()
      forget()
      resolve(loaded)
    }
    const giveUp = (reason: CacheError): void => {
      spare.call?.abort(spare, reason)
      end(undefined)
    }
    const spare: KeyLoad = {
      id,
      key,
      caller,
      definition,
      isSpare: true,
      previous: undefined,
      call: undefined,
      beforeCall() {
        // A function that was given to `wrapLoads` may have put the call off.
        const orphaned = isOrphan(caller)
        if (orphaned) giveUp(orphanedError())
        return !orphaned
      },
      loaded: (outcome, lineage) =>
        end(outcome instanceof CacheError || !isTelling(outcome, lineage) ? undefined : outcome),
    }
    const { name, loadTimeoutMs } = settings
    const cancelTimer = runtime.clock.timer(() => giveUp(timedOut(name, loadTimeoutMs)), loadTimeoutMs, true)
    const forget = runtime.lifecycle.onClosed(() => giveUp(closedError()))
    deps.limiterOf(id).runSpare(spare)
    if (spare.call) onScope(spare.call.scope)
  })
  runtime.handOver?.(loading.then(() => {}))
  return loading
}

/** Whether the store would give the sampled value to any process now, as a fresh one. A copy could be 3 s behind. */
export function isStillStored({ deps, id, key, copy, definition }: Sample): Promise<boolean> {
  const { client, runtime } = deps
  return new Promise((resolve) => {
    if (runtime.lifecycle.state !== 'open' || client.bypasses(id)) return resolve(false)
    client.read(
      {
        id,
        key,
        copy,
        entries: definition.entries,
        done(found) {
          const entry = isOpened(found) ? found.entry : undefined
          resolve(entry?.stamp === copy.stamp && !entry.marked && entry.freshMs > 0)
        },
      },
      false,
    )
  })
}
