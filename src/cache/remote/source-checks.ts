// Asks the store about what values depend on besides their own keys: their tags, their parts, and recent writes.
import { pipe } from 'fp-ts/lib/function.js'
import * as TE from 'fp-ts/lib/TaskEither.js'
import { CacheError } from '../../machine/errors.js'
import { partName, resourceLabel } from '../../machine/parts.js'
import { EVERY_RESOURCE } from '../../store/port.js'
import type {
  History,
  Part,
  RecordScope,
  Session,
  Sources,
  StoreTask,
  TagReport,
  Tagging,
} from '../../store/port.js'
import type { FailedWrites } from './failed-writes.js'

/** A number is for how many ms one of the value's parts has been stale. */
export type Validity = 'valid' | 'invalid' | number

export interface CheckHost {
  readonly session: Session
  readonly failedWrites: FailedWrites
  token(): string
  /** These parts have been written or lost, and this process may still have copies of them. */
  doubt(parts: readonly Part[]): void
}

/** A whole extends the TTL of its parts' records by at most this much, even if the whole itself never expires. */
const LONGEST_KEEP_MS = 30 * 86_400_000

export const NO_REPORT: TagReport = { checkpoint: '', valid: [], sinceMs: [] }

function validityOf(
  { stamp }: Part,
  { now, createdAt, writtenAt, markedBeforeAt, refreshedAt }: History,
): Validity {
  if (stamp < createdAt) return 'invalid'
  // After two marks, the time of the first is not known.
  if (stamp < markedBeforeAt) return Infinity
  const staleAt = Math.min(
    stamp < writtenAt ? writtenAt : Infinity,
    stamp < refreshedAt ? refreshedAt : Infinity,
  )
  return staleAt === Infinity ? 'valid' : Math.max(0, Math.ceil((now - staleAt) / 1000))
}

const worse = (a: Validity, b: Validity): Validity =>
  a === 'valid' || b === 'invalid' ? b : b === 'valid' || a === 'invalid' ? a : Math.max(a, b)

/** The worst validity among the parts. A whole built from both a stale and a newer value of one key is invalid. */
function validityOfAll(parts: readonly Part[], validities: readonly Validity[]): Validity {
  const worst = validities.reduce(worse, 'valid')
  if (typeof worst !== 'number') return worst
  const stale = new Set(parts.filter((_, index) => validities[index] !== 'valid').map(partName))
  return parts.filter((part) => stale.has(partName(part))).length > stale.size ? 'invalid' : worst
}

/** Runs two tasks in one round trip. */
const both = <A, B>(a: StoreTask<A>, b: StoreTask<B>): StoreTask<readonly [A, B]> =>
  pipe(
    a,
    TE.map((first) => (second: B) => [first, second] as const),
    TE.ap(b),
  )

export class SourceChecks {
  readonly #host: CheckHost
  readonly #scope: RecordScope

  constructor(host: CheckHost, scope: RecordScope) {
    this.#host = host
    this.#scope = scope
  }

  /** The tag table's checkpoint. */
  table(): StoreTask<TagReport> {
    return this.#checkTags([], 0)
  }

  /** With `lifeMs`, the values are about to be stored for that long, and what they depend on is kept as long. */
  validities(values: readonly Sources[], lifeMs?: number): StoreTask<readonly Validity[]> {
    // The values of one `loadMany` share their list.
    const lists = new Set(values.map(({ parts }) => parts ?? []))
    const parts = [...lists].flat()
    const taggings = [...values, ...parts].flatMap(({ tagging }) => tagging ?? [])
    const keepMs = lifeMs === undefined ? 0 : Math.min(lifeMs, LONGEST_KEEP_MS) + this.#scope.commitWithinMs
    return pipe(
      both(
        taggings.length > 0 ? this.#checkTags(taggings, lifeMs ?? 0) : TE.right(NO_REPORT),
        parts.length > 0 ? this.#histories(parts, keepMs) : TE.right([]),
      ),
      TE.map(([{ valid }, histories]) => {
        let next = 0
        const byTags = ({ tagging }: Pick<Sources, 'tagging'>): Validity =>
          !tagging || valid[next++] || tagging.tags.length === 0 ? 'valid' : 'invalid'
        const own = values.map(byTags)
        const ofParts = parts.map((part, index) =>
          worse(
            byTags(part),
            this.#host.failedWrites.concerns(part)
              ? 'invalid'
              : validityOf(part, histories[index] as History),
          ),
        )
        this.#host.doubt(parts.filter((_, index) => ofParts[index] === 'invalid'))
        let at = 0
        const ofLists = new Map(
          [...lists].map((list) => [list, validityOfAll(list, ofParts.slice(at, (at += list.length)))]),
        )
        return values.map(({ parts: list }, index) =>
          worse(own[index] as Validity, (list && ofLists.get(list)) ?? 'valid'),
        )
      }),
    )
  }

  /** For each key of this resource, the ms since the last write of it, of its tags, or of the whole resource. */
  sinceWrites(
    keys: readonly { readonly id: string; readonly tagging: Tagging }[],
  ): StoreTask<readonly number[]> {
    const { resource, version } = this.#scope
    const taggings = keys.map(({ tagging }) => ({
      ...tagging,
      tags: [...tagging.tags, resourceLabel(resource), resourceLabel(EVERY_RESOURCE)],
    }))
    return pipe(
      both(
        this.#checkTags(taggings, 0),
        this.#histories(
          keys.map(({ id }) => ({ resource, version, id })),
          0,
        ),
      ),
      TE.map(([{ valid, sinceMs }, histories]) =>
        histories.map(({ now, writtenAt }, index) =>
          Math.min(
            valid[index] ? (sinceMs[index] as number) : 0,
            writtenAt ? Math.floor((now - writtenAt) / 1000) : Infinity,
          ),
        ),
      ),
    )
  }

  /** The wholes of a batch often share parts, and each is asked about once. */
  #histories(keys: Parameters<Session['history']>[0], keepMs: number): StoreTask<readonly History[]> {
    const places = new Map<string, number>()
    const distinct: (typeof keys)[number][] = []
    const placeOfEach = keys.map((key) => {
      const name = partName(key)
      let place = places.get(name)
      if (place === undefined) places.set(name, (place = distinct.push(key) - 1))
      return place
    })
    return TE.flatMap(this.#host.session.history(distinct, keepMs), (results) => {
      const error = results.find((result) => result instanceof CacheError)
      return error ? TE.left(error) : TE.right(placeOfEach.map((place) => results[place] as History))
    })
  }

  #checkTags(entries: readonly Tagging[], lifeMs: number): StoreTask<TagReport> {
    return this.#host.session.checkTags(this.#host.token(), lifeMs + this.#scope.commitWithinMs, entries)
  }
}
