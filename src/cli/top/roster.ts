// The processes that have answered, their latest reports, and what those add up to.
import type { Answer } from '../../control/channel/asking.js'
import type { Sender } from '../../control/channel/question.js'
import type { Report, ResourceReport } from '../../control/report/report.js'
import { type Figures, figuresOf, type Interval, type Totals } from './figures.js'

/** The figures are averages over this many rounds, so that they can be read while they change. */
const AVERAGED_ROUNDS = 5
const SILENT_AFTER_ROUNDS = 3
/** A process that has exited without closing its cache looks like one that is stuck. */
const FORGOTTEN_AFTER_MS = 300_000

/** `unhealthy`: Redis fails it, or it owes writes. `unreadable`: it answers, but with no report that this release can read. */
export type Health = 'ok' | 'unhealthy' | 'silent' | 'unreadable'

export interface ProcessRow extends Sender, Figures, Partial<Pick<Report, 'uptimeMs' | 'store' | 'local'>> {
  readonly health: Health
  readonly answeredMsAgo: number
}

export interface ResourceRow extends Figures {
  readonly name: string
  readonly versions: readonly string[]
  readonly definedBy: ResourceReport['definedBy']
  readonly processes: number
  /** Totals since the processes started. */
  readonly failedLoads: number
  readonly undecodable: number
}

interface Line extends Totals, Pick<ResourceReport, 'name' | 'version' | 'definedBy'> {
  /** A kind is a share of `getOrSet`, and does not count a second time. */
  readonly isKind: boolean
}

interface Reading {
  readonly report: Report
  readonly lines: ReadonlyMap<string, Line>
}

interface Member {
  readonly from: Sender
  /** Oldest first, and none if the last answer was unreadable. */
  readonly readings: readonly Reading[]
  readonly round: number
  readonly heardAt: number
  /** The rounds that have ended since, including its own. */
  roundsSince: number
}

type LineInterval = Interval & { readonly after: Line }

/** Only `redefine` gives a name twice, and it keeps their order. No resource has a colon in its name. */
function linesOf({ resources }: Report): Map<string, Line> {
  const lines = new Map<string, Line>()
  resources.forEach(({ kinds = {}, ...resource }, index) => {
    lines.set(`${index}:${resource.name}`, { ...resource, isKind: false })
    for (const [kind, activity] of Object.entries(kinds)) {
      const name = `${resource.name}:${kind}`
      lines.set(`:${name}`, { ...resource, name, activity, loadTimes: [], isKind: true })
    }
  })
  return lines
}

/** The row of a kind is named after its resource. */
export const resourceOfRow = ({ name }: ResourceRow): string => name.replace(/:.*/s, '')

const isSilent = ({ roundsSince }: Member): boolean => roundsSince > SILENT_AFTER_ROUNDS

function healthOf(member: Member): Health {
  const store = member.readings.at(-1)?.report.store
  if (isSilent(member)) return 'silent'
  if (!store) return 'unreadable'
  return store.healthy && store.pendingWrites === 0 ? 'ok' : 'unhealthy'
}

function intervalsOf(member: Member, rounds: number): LineInterval[] {
  const [first, last] = [member.readings.slice(-rounds - 1)[0], member.readings.at(-1)]
  if (!first || !last || isSilent(member)) return []
  const seconds = (last.report.uptimeMs - first.report.uptimeMs) / 1000
  return Array.from(last.lines, ([key, after]) => ({ before: first.lines.get(key), after, seconds }))
}

const withoutKinds = (intervals: LineInterval[]): LineInterval[] =>
  intervals.filter(({ after }) => !after.isKind)

export class Roster {
  readonly #members = new Map<string, Member>()
  /** A last answer may arrive after the goodbye. */
  readonly #closed = new Set<string>()

  hear({ from, round, answer, problem }: Answer<Report>, now: number): void {
    if (problem === 'closed') this.#closed.add(from.id)
    if (this.#closed.has(from.id)) return void this.#members.delete(from.id)
    const known = this.#members.get(from.id)
    if (known && round <= known.round) return
    const earlier = known?.readings.slice(-AVERAGED_ROUNDS) ?? []
    const readings = answer ? [...earlier, { report: answer, lines: linesOf(answer) }] : []
    this.#members.set(from.id, { from, readings, round, heardAt: now, roundsSince: 0 })
  }

  /** Only a round whose question reached Redis can be missed. */
  endRound(now: number): void {
    for (const [id, member] of this.#members) {
      member.roundsSince++
      if (isSilent(member) && now - member.heardAt > FORGOTTEN_AFTER_MS) this.#members.delete(id)
    }
  }

  /** How many processes are not silent. */
  get answering(): number {
    return [...this.#members.values()].filter((member) => !isSilent(member)).length
  }

  /** How many resources they report, added up. */
  get load(): number {
    return this.#intervals(0).length
  }

  total(rounds = AVERAGED_ROUNDS): Figures {
    return figuresOf(withoutKinds(this.#intervals(rounds)))
  }

  resources(rounds = AVERAGED_ROUNDS): ResourceRow[] {
    const byName = new Map<string, { intervals: LineInterval[]; members: Set<Member> }>()
    for (const member of this.#members.values())
      for (const interval of intervalsOf(member, rounds)) {
        const group = byName.get(interval.after.name) ?? { intervals: [], members: new Set() }
        byName.set(interval.after.name, group)
        group.intervals.push(interval)
        group.members.add(member)
      }
    return Array.from(byName, ([name, { intervals, members }]) => {
      const lines = intervals.map(({ after }) => after)
      return {
        name,
        versions: [...new Set(lines.map(({ version }) => version))].sort(),
        definedBy: (lines[0] as Line).definedBy,
        processes: members.size,
        ...figuresOf(intervals),
        failedLoads: lines.reduce((count, { activity }) => count + activity.failedLoads, 0),
        undecodable: lines.reduce((count, { activity }) => count + activity.undecodable, 0),
      }
    })
  }

  /** With a `resource`, the processes that have it, and the figures of that alone. */
  processes(now: number, resource?: string): ProcessRow[] {
    return [...this.#members.values()].flatMap((member) => {
      const all = intervalsOf(member, AVERAGED_ROUNDS)
      const intervals =
        resource === undefined ? withoutKinds(all) : all.filter(({ after }) => after.name === resource)
      if (resource !== undefined && intervals.length === 0) return []
      const report = member.readings.at(-1)?.report
      return {
        ...member.from,
        health: healthOf(member),
        answeredMsAgo: Math.round(now - member.heardAt),
        ...(report && { uptimeMs: report.uptimeMs, store: report.store, local: report.local }),
        ...figuresOf(intervals),
      }
    })
  }

  #intervals(rounds: number): LineInterval[] {
    return [...this.#members.values()].flatMap((member) => intervalsOf(member, rounds))
  }
}
