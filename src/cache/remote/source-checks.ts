// Asks the store about what values depend on besides their own keys: their tags, their parts, and recent writes.
import * as TE from 'fp-ts/lib/TaskEither.js'
import { PairMap } from '../../collections/pair-map.js'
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
import type { AgeCaps } from './age-caps.js'
import type { PendingWrites } from './pending-writes.js'
import { both, flatMap, map } from './tasks.js'

/** A number is for how many ms one of the value's parts has been stale. */
export type Validity = 'valid' | 'invalid' | number

export interface CheckHost {
  readonly session: Session
  readonly pendingWrites: PendingWrites
  readonly caps: AgeCaps
  token(): string
  /** These parts have been written or lost, and this process may still have copies of them. */
  doubt(parts: readonly Part[], when: 'always' | 'once'): void
  /** This process has given these keys different values. It does not hear its own notices. */
  noteRefreshed(resource: string, ids: readonly string[]): void
}

/** What the checks need of their host. The command line has one that only reads. */
export type SourceReader = Pick<CheckHost, 'token' | 'doubt'> & {
  readonly session: Pick<Session, 'history' | 'checkTags'>
  readonly pendingWrites: Pick<PendingWrites, 'concerns'>
}

/** A whole extends the TTL of its parts' records by at most this much, even if the whole itself never expires. */
const LONGEST_KEEP_MS = 30 * 86_400_000

export const NO_REPORT: TagReport = { checkpoint: '', valid: [], sinceMs: [] }

function validityOf(
  { stamp, createdAt: readFrom, superseded }: Part,
  { now, createdAt, writtenAt, markedBeforeAt, refreshedAt }: History,
): Validity {
  // Stamps are in order within one record, but not across records if the store's clock has gone back.
  if (stamp < createdAt || (readFrom && readFrom !== createdAt)) return 'invalid'
  // After two marks, the time of the first is not known.
  if (stamp < markedBeforeAt) return Infinity
  const staleAt = Math.min(
    stamp < writtenAt ? writtenAt : Infinity,
    stamp < refreshedAt && !superseded ? refreshedAt : Infinity,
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
  const counted = parts.filter(({ superseded }, index) => !superseded || validities[index] !== 'valid')
  return counted.filter((part) => stale.has(partName(part))).length > stale.size ? 'invalid' : worst
}

type RecordKey = Parameters<Session['history']>[0][number]

/** The records to ask about. The wholes of a batch often share parts, and each is listed once. */
class RecordList {
  readonly keys: RecordKey[] = []
  readonly #places = new PairMap<number>()

  /** Gives the key's place in `keys`. */
  add(key: RecordKey): number {
    const known = this.#places.get(key.resource, key.id)
    if (known !== undefined && this.keys[known]?.version === key.version) return known
    this.#places.set(key.resource, key.id, this.keys.length)
    return this.keys.push(key) - 1
  }
}

/** What the store is asked about a batch of values. */
interface Questions {
  readonly taggings: readonly Tagging[]
  readonly records: readonly RecordKey[]
  /** For each list of parts, their places in `records`. The values of one `loadMany` share their list. */
  readonly lists: ReadonlyMap<readonly Part[], readonly number[]>
}

function questionsAbout(values: readonly Sources[]): Questions {
  const taggings = new Set<Tagging>()
  const records = new RecordList()
  const lists = new Map<readonly Part[], readonly number[]>()
  const placeOf = (part: Part): number => records.add(part)
  for (const { tagging, parts } of values) {
    if (tagging) taggings.add(tagging)
    if (!parts || lists.has(parts)) continue
    lists.set(parts, parts.map(placeOf))
    for (const part of parts) if (part.tagging) taggings.add(part.tagging)
  }
  return { taggings: [...taggings], records: records.keys, lists }
}

export class SourceChecks {
  readonly #host: SourceReader
  readonly #scope: RecordScope

  constructor(host: SourceReader, scope: RecordScope) {
    this.#host = host
    this.#scope = scope
  }

  /** The tag table's checkpoint. */
  table(): StoreTask<TagReport> {
    return this.#checkTags([], 0)
  }

  /** With `lifeMs`, the values are about to be stored for that long, and what they depend on is kept as long. */
  validities(values: readonly Sources[], lifeMs?: number): StoreTask<readonly Validity[]> {
    const { taggings, records, lists } = questionsAbout(values)
    const keepMs = lifeMs === undefined ? 0 : Math.min(lifeMs, LONGEST_KEEP_MS) + this.#scope.commitWithinMs
    const answers = both(this.#invalidTaggings(taggings, lifeMs ?? 0), this.#histories(records, keepMs))
    return map(answers, ([invalidTaggings, histories]) => {
      const { ofList, invalidParts } = this.#judge(lists, invalidTaggings, histories)
      // Thousands of stored wholes can name one invalid part. A new whole that does so shows that a copy still has it.
      this.#host.doubt(invalidParts, lifeMs === undefined ? 'once' : 'always')
      return values.map(({ tagging, parts }) => {
        if (tagging && invalidTaggings.has(tagging)) return 'invalid'
        return parts ? (ofList.get(parts) as Validity) : 'valid'
      })
    })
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
    return map(
      both(
        this.#checkTags(taggings, 0),
        this.#histories(
          keys.map(({ id }) => ({ resource, version, id })),
          0,
        ),
      ),
      ([{ valid, sinceMs }, histories]) =>
        histories.map(({ now, writtenAt }, index) =>
          Math.min(
            valid[index] ? (sinceMs[index] as number) : 0,
            writtenAt ? Math.floor((now - writtenAt) / 1000) : Infinity,
          ),
        ),
    )
  }

  #invalidTaggings(taggings: readonly Tagging[], lifeMs: number): StoreTask<ReadonlySet<Tagging>> {
    if (taggings.length === 0) return TE.right(new Set())
    return map(
      this.#checkTags(taggings, lifeMs),
      ({ valid }) => new Set(taggings.filter(({ tags }, index) => tags.length > 0 && !valid[index])),
    )
  }

  #judge(lists: Questions['lists'], invalidTaggings: ReadonlySet<Tagging>, histories: readonly History[]) {
    const ofList = new Map<readonly Part[], Validity>()
    const invalidParts: Part[] = []
    lists.forEach((places, parts) => {
      const validities = parts.map((part, index) => {
        const isWritten =
          (part.tagging && invalidTaggings.has(part.tagging)) || this.#host.pendingWrites.concerns(part)
        return isWritten ? 'invalid' : validityOf(part, histories[places[index] as number] as History)
      })
      const validity = validityOfAll(parts, validities)
      ofList.set(parts, validity)
      if (validity !== 'invalid') return
      for (const [index, part] of parts.entries())
        if (validities[index] === 'invalid') invalidParts.push(part)
    })
    return { ofList, invalidParts }
  }

  #histories(keys: readonly RecordKey[], keepMs: number): StoreTask<readonly History[]> {
    if (keys.length === 0) return TE.right([])
    return flatMap(this.#host.session.history(keys, keepMs), (results) => {
      const error = results.find((result) => result instanceof CacheError)
      return error ? TE.left(error) : TE.right(results as readonly History[])
    })
  }

  #checkTags(entries: readonly Tagging[], lifeMs: number): StoreTask<TagReport> {
    return this.#host.session.checkTags(this.#host.token(), lifeMs + this.#scope.commitWithinMs, entries)
  }
}
