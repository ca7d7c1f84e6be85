// The check of one stored value, from its first load to a verdict.
import { unshare } from '../../encoding/shared.js'
import { CONFIRMED_MS } from '../../machine/copy.js'
import type { Comparer } from './compare.js'
import { judge, type Judgement } from './judge.js'
import { isStillStored, type Loaded, type Sample } from './sample.js'

/** How many later readers are tried. */
const MOST_READERS = 4

export type Verdict =
  | { readonly _tag: 'Compared'; readonly judgement: Judgement }
  /** One load differed and the value is still stored, but there was no second load. */
  | { readonly _tag: 'Unconfirmed'; readonly judgement: Judgement }
  /** `replaced`: it was written or expired meanwhile, or the store did not answer. `failed`: the load gave nothing to compare. */
  | { readonly _tag: 'Skipped'; readonly reason: 'replaced' | 'failed' }

/** What a check needs of its audit. Each gives up when the audit ends. */
export interface CheckHost {
  readonly comparer: Comparer
  sleep(ms: number): Promise<void>
  /** Loads the key again for the same reader. */
  loadAgain(): Promise<Loaded>
  /** Loads it for a later read of the key, `count` times if it can. It gives no load if no read came. */
  loadForLaterRead(reader: number, count: number): Promise<readonly Loaded[]>
}

const EQUAL: Verdict = {
  _tag: 'Compared',
  judgement: { wrong: [], wrongCount: 0, unstable: [], isOpen: false },
}
const REPLACED: Verdict = { _tag: 'Skipped', reason: 'replaced' }
export const FAILED: Verdict = { _tag: 'Skipped', reason: 'failed' }

/** It rejects if the values cannot be compared. */
export async function check(sample: Sample, loading: Promise<Loaded>, host: CheckHost): Promise<Verdict> {
  const { deps, copy, definition } = sample
  const { notices } = deps.keys.context()
  const { era } = notices
  // After a gap, the store may have lost a write that is about to be repeated.
  const stands = async (): Promise<boolean> => (await isStillStored(sample)) && notices.era === era
  const loaded = await loading
  if (!loaded) return FAILED
  if (definition.entries.values.same(copy.value, loaded.value)) return EQUAL
  const { comparer } = host
  const [stored, first] = [unshare(copy.value), unshare(loaded.value)]
  if (comparer.differences([stored, first]).next().done) return EQUAL

  // The load may have seen a write whose invalidation is still on its way.
  await host.sleep(CONFIRMED_MS + deps.settings.lagMs)
  if (!(await stands())) return REPLACED

  const judgeWith = (later: readonly unknown[], isOneReader: boolean): Judgement =>
    judge({ stored, first, later, isOneReader }, comparer)
  // This fails if the loader needs something that the reader's request has given back.
  const again = definition.atCallSite ? undefined : await host.loadAgain()
  const judgement = again
    ? judgeWith([unshare(again.value)], true)
    : await byLaterReads(host, (later) => judgeWith(later, false))
  if (!(await stands())) return REPLACED
  return judgement
    ? { _tag: 'Compared', judgement }
    : { _tag: 'Unconfirmed', judgement: judgeWith([first], true) }
}

async function byLaterReads(
  host: CheckHost,
  judgeWith: (later: readonly unknown[]) => Judgement,
): Promise<Judgement | undefined> {
  let judgement: Judgement | undefined
  for (let reader = 0; reader < MOST_READERS; reader++) {
    const loads = await host.loadForLaterRead(reader, judgement?.unstable.length ? 2 : 1)
    const later = loads.flatMap((each) => (each ? [unshare(each.value)] : []))
    if (later.length === 0) break
    judgement = judgeWith(later)
    if (judgement.wrongCount > 0 || !judgement.isOpen) break
  }
  return judgement
}
