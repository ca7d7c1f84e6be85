// Has the core judge stored values, as it does for a reader.
import * as E from 'fp-ts/lib/Either.js'
import { EntryFormat } from '../../cache/entry/entry-format.js'
import { AgeCaps } from '../../cache/remote/age-caps.js'
import { isOpened, openEntries } from '../../cache/remote/open-entries.js'
import { NO_REPORT, SourceChecks, type Validity } from '../../cache/remote/source-checks.js'
import { isOff, type Positions } from '../../control/switch/positions.js'
import { isMissing } from '../../encoding/tokens.js'
import { ValueFormat } from '../../encoding/value.js'
import { type Entry, EVERYTHING, type Part, type StoreTask } from '../../store/port.js'
import { ANY_TYPES } from '../keys/any-types.js'
import type { Snapshot } from './snapshot.js'

/** The text of a value may be cut off, and the checks only ask whether it is missing. */
class UnreadValues extends ValueFormat {
  override decode(text: string): unknown {
    return isMissing(text) ? null : text
  }
}

/** A reader whose options shorten nothing that was stored. */
const formatWith = (tags: (() => string[]) | undefined): EntryFormat =>
  new EntryFormat(
    {
      name: '',
      freshFor: Infinity,
      staleFor: Infinity,
      errorMs: Infinity,
      missingMs: Infinity,
      jitter: { fraction: 0 },
      tags,
      shouldCache: undefined,
    },
    new UnreadValues(undefined, ANY_TYPES, false),
    ANY_TYPES,
    Math.random,
  )

const [PLAIN, TAGGED] = [formatWith(undefined), formatWith(() => [])]

async function run<A>(task: StoreTask<A>): Promise<A> {
  const result = await task()
  if (E.isLeft(result)) throw result.left
  return result.right
}

export class Judge {
  readonly snapshot: Snapshot
  readonly #checks: SourceChecks
  readonly #caps = new AgeCaps(() => {})

  constructor(snapshot: Snapshot, positions: Positions) {
    this.snapshot = snapshot
    this.#caps.set(this, (resource) => (isOff(positions, resource) ? 0 : Infinity), [])
    this.#checks = new SourceChecks(
      {
        session: {
          history: (keys) => async () => E.right(await snapshot.histories(keys)),
          checkTags: (_token, _keepMs, taggings) => async () => {
            const checks = await snapshot.tagChecks(taggings)
            const valid = checks.map(({ status }) => status === 'valid' || status === 'unchecked')
            return E.right({ ...NO_REPORT, valid })
          },
        },
        pendingWrites: { concerns: () => false },
        token: () => '',
        doubt: () => {},
      },
      EVERYTHING,
    )
  }

  isDisabled(resource: string): boolean {
    return this.#caps.isDisabled(resource)
  }

  /** Each entry with the windows that its tags and parts leave it, or nothing if it must not be served. */
  async asRead(resource: string, entries: readonly Entry[]): Promise<(Entry | undefined)[]> {
    const capped = (entry: Entry) => this.#caps.stored(resource, entry)
    const wanted = entries.map(({ tagging }) => ({
      id: '',
      key: '',
      entries: tagging ? TAGGED : PLAIN,
      copy: undefined,
    }))
    const found = await run(openEntries(this.#checks, capped, wanted, entries, NO_REPORT))
    return found.map((each) => (isOpened(each) ? each.entry : undefined))
  }

  /** What each part alone means for a value that was built from it. */
  validities(parts: readonly Part[]): Promise<readonly Validity[]> {
    return run(this.#checks.validities(parts.map((part) => ({ tagging: undefined, parts: [part] }))))
  }
}

export type Freshness = 'Fresh' | 'Stale' | 'Expired'

/** Of an entry from `asRead`. */
export const freshnessOf = (entry: Entry | undefined): Freshness =>
  !entry || entry.freshMs + entry.staleMs <= 0 ? 'Expired' : entry.freshMs > 0 ? 'Fresh' : 'Stale'
