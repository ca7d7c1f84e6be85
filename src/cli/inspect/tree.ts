// What a value was built from. Its record lists the parts of its parts too, so their own records tell which is whose.
import type { Validity } from '../../cache/remote/source-checks.js'
import { partName } from '../../machine/parts.js'
import type { Entry, Part } from '../../store/port.js'
import { freshnessOf, type Freshness, type Judge } from './judge.js'
import type { TagCheck } from './snapshot.js'

const MOST_BRANCHES = 12
const MOST_NODES = 48
const MOST_DEPTH = 8

export interface Branches {
  /** Those that spoil the value come first. */
  readonly shown: readonly PartNode[]
  /** How many more there are, and how many of them spoil the value, themselves or by their parts. */
  readonly more: number
  readonly moreChanged: number
}

export interface PartNode {
  readonly resource: string
  readonly id: string
  /** `Invalidated` and `Changed` are since the value read it. `Unchanged` is for a part of tracked SQL. */
  readonly state: Freshness | 'Invalidated' | 'Changed' | 'Unchanged' | 'Disabled'
  /** The age of what the value read, if its record still tells. */
  readonly ageMs: number | null
  /** The age of a later value in its record. */
  readonly newerAgeMs: number | null
  readonly tagCheck: TagCheck | null
  readonly valueless: boolean
  readonly reason: string | null
  readonly parts: Branches
}

export interface Tree extends Branches {
  /** The parts that have invalidated the value, or else those that have made it stale. */
  readonly culprits: readonly Part[]
}

const NONE: Branches = { shown: [], more: 0, moreChanged: 0 }

const harmOf = (validity: Validity | undefined): number =>
  validity === 'invalid' ? 2 : validity === 'valid' ? 0 : 1

class TreeBuilder {
  readonly #judge: Judge
  readonly #harms: ReadonlyMap<Part, number>
  readonly #byName = new Map<string, Part[]>()
  readonly #below = new Map<Part, ReadonlySet<Part>>()
  /** The time in the store's microseconds. */
  readonly #now: number

  constructor(judge: Judge, harms: ReadonlyMap<Part, number>, nowMs: number) {
    this.#judge = judge
    this.#harms = harms
    this.#now = nowMs * 1000
    for (const part of harms.keys())
      this.#byName.set(partName(part), [...(this.#byName.get(partName(part)) ?? []), part])
  }

  /** The branches share `room` lines, so that one large part leaves the others theirs. */
  async branches(parts: ReadonlySet<Part>, above: readonly Part[], room: number): Promise<Branches> {
    const direct = this.#directAmong(parts, above)
    if (direct.length === 0) return NONE
    const ranked = direct.map((part) => ({ part, rank: this.#rankOf(part) })).sort((a, b) => b.rank - a.rank)
    const count = above.length < MOST_DEPTH ? Math.min(ranked.length, MOST_BRANCHES, room) : 0
    const shown: PartNode[] = []
    let left = room - count
    for (const [index, { part }] of ranked.slice(0, count).entries()) {
      const node = await this.#node(part, above, Math.ceil(left / (count - index)))
      left -= sizeOf(node.parts)
      shown.push(node)
    }
    const rest = ranked.slice(count)
    return { shown, more: rest.length, moreChanged: rest.filter(({ rank }) => rank >= 1).length }
  }

  async #node(part: Part, above: readonly Part[], room: number): Promise<PartNode> {
    const { resource, id, stamp, tagging, valueless = false, reason = null } = part
    const entry = this.#entryOf(part)
    const isSame = entry?.stamp === stamp
    const [tagCheck = null] = await this.#judge.snapshot.tagChecks(tagging?.tags.length ? [tagging] : [])
    return {
      resource,
      id,
      state: await this.#stateOf(part, entry),
      ageMs:
        valueless || stamp === 0
          ? null
          : isSame
            ? entry.ageMs
            : Math.max(0, Math.floor((this.#now - stamp) / 1000)),
      newerAgeMs: entry && !isSame ? entry.ageMs : null,
      tagCheck,
      valueless,
      reason,
      parts: await this.branches(this.#belowOf(part), [...above, part], room),
    }
  }

  async #stateOf(part: Part, entry: Entry | undefined): Promise<PartNode['state']> {
    if (this.#judge.isDisabled(part.resource)) return 'Disabled'
    const harm = this.#harms.get(part)
    if (harm) return harm === 1 || part.valueless ? 'Changed' : 'Invalidated'
    if (part.valueless) return 'Unchanged'
    const [read] = await this.#judge.asRead(part.resource, entry ? [entry] : [])
    return freshnessOf(read)
  }

  /** Those that no other of them was built from. Records of different ages can name each other, and the first then counts. */
  #directAmong(parts: ReadonlySet<Part>, above: readonly Part[]): Part[] {
    const candidates = [...parts].filter((part) => !above.includes(part))
    const nested = new Set<Part>()
    for (const part of candidates)
      if (!nested.has(part)) for (const inner of this.#belowOf(part)) if (inner !== part) nested.add(inner)
    return candidates.filter((part) => !nested.has(part))
  }

  /** The worst harm of the part and its parts. Among the harmless, a query that read a whole table is worth seeing. */
  #rankOf(part: Part): number {
    let rank = 0
    for (const each of [part, ...this.#belowOf(part)])
      rank = Math.max(rank, this.#harms.get(each) || (each.reason ? 0.5 : 0))
    return rank
  }

  /** The value's parts that this part's record names too. */
  #belowOf(part: Part): ReadonlySet<Part> {
    let below = this.#below.get(part)
    if (below) return below
    below = new Set(this.#entryOf(part)?.parts?.flatMap((inner) => this.#byName.get(partName(inner)) ?? []))
    this.#below.set(part, below)
    return below
  }

  #entryOf(part: Part): Entry | undefined {
    return this.#judge.snapshot.outlineAt(part)?.versions.find(({ version }) => version === part.version)
      ?.entry
  }
}

const sizeOf = ({ shown }: Branches): number => shown.reduce((size, { parts }) => size + 1 + sizeOf(parts), 0)

export async function treeOf(judge: Judge, parts: readonly Part[], nowMs: number): Promise<Tree> {
  const validities = await judge.validities(parts)
  const harms = new Map(parts.map((part, index) => [part, harmOf(validities[index])]))
  const withHarm = (harm: number): Part[] => parts.filter((part) => harms.get(part) === harm)
  const culprits = withHarm(2).length > 0 ? withHarm(2) : withHarm(1)
  return {
    ...(await new TreeBuilder(judge, harms, nowMs).branches(new Set(parts), [], MOST_NODES)),
    culprits,
  }
}
