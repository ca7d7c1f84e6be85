// Narrows each scan down to the rows that have certain values in a column, where its conditions allow that.
import type { Column } from './catalog.js'
import type { ColumnTerm, Condition, Term, ValueTerm } from './conditions.js'
import type { Scan } from './scans.js'
import type { Kind } from './values.js'

/** The rows that have one of the values in the column. */
export interface Match {
  readonly column: Column & { readonly kind: Kind }
  readonly values: readonly ValueTerm[]
}

/** The rows of any of the matches. */
export type Selection = readonly Match[]

export interface Types {
  columnsOf(scan: Scan): readonly Column[]
  /** Nothing for a number that is no parameter of the query. */
  kindOfParameter(number: number): Kind | null | undefined
}

/** The casts that leave a value of the kind equal to itself. Any other may round it, cut it or fold its case. */
const HARMLESS_CASTS: Record<Kind, RegExp> = {
  integer: /^(?:smallint|integer|bigint|numeric)$/,
  numeric: /^numeric$/,
  text: /^(?:text|character varying|bpchar)$/,
  uuid: /^uuid$/,
  boolean: /^boolean$/,
  date: /^date$/,
  enum: /^$/,
}

const isNumber = (kind: unknown): boolean => kind === 'integer' || kind === 'numeric'

function keepsValue(kind: Kind, { _tag, casts }: Term): boolean {
  // The one cast of a constant only names its type.
  const isTypedConstant = _tag === 'Constant' && casts.length === 1
  if (isTypedConstant && kind === 'enum') return true
  return casts.every((cast) =>
    HARMLESS_CASTS[isTypedConstant && isNumber(kind) ? 'integer' : kind].test(cast),
  )
}

/** A column whose old values PostgreSQL does not send is invalidated by every update, so it is the last choice. */
const rankOf = ({ column, values }: Match): number =>
  (column.hasOldValue ? 1e30 : 1) * (column.distinctCount / Math.max(1, values.length))

const rankOfAll = (selection: Selection): number => Math.min(...selection.map(rankOf)) / selection.length

const narrowest = (selections: readonly Selection[]): Selection | undefined =>
  selections.reduce<Selection | undefined>(
    (best, each) => (best && rankOfAll(best) > rankOfAll(each) ? best : each),
    undefined,
  )

class Narrowing {
  readonly #scans: readonly Scan[]
  readonly #types: Types
  /** The columns of each scan whose values are known so far. */
  readonly #known = new Map<Scan, Match[]>()

  constructor(scans: readonly Scan[], types: Types) {
    this.#scans = scans
    this.#types = types
  }

  /** Values pass from one scan to the next along the joins, so it goes on until nothing more is learnt. */
  selections(): (Selection | undefined)[] {
    for (let learnt = true; learnt;) {
      learnt = false
      for (const scan of this.#scans) {
        const known = this.#known.get(scan) ?? []
        const single = this.#selectionsIn(scan.condition, scan).filter((selection) => selection.length === 1)
        const added = single.flat().filter(({ column }) => !known.some((match) => match.column === column))
        this.#known.set(scan, [...known, ...added])
        learnt ||= added.length > 0
      }
    }
    return this.#scans.map((scan) => narrowest(this.#selectionsIn(scan.condition, scan)))
  }

  /** Each of them holds all the rows of the scan that meet the condition. */
  #selectionsIn(condition: Condition, scan: Scan): Selection[] {
    if (condition._tag === 'Equals') {
      const column = condition.column.alias === scan.alias && this.#columnOf(condition.column, scan)
      if (!column) return []
      const values = condition.terms.map((term) => this.#valuesOf(term, column.kind))
      return values.every((each) => each !== undefined) ? [[{ column, values: values.flat() }]] : []
    }
    const ofEach = condition.conditions.map((each) => this.#selectionsIn(each, scan))
    if (condition._tag === 'All') return ofEach.flat()
    const alternatives = ofEach.map(narrowest)
    return alternatives.every((each) => each !== undefined) ? [alternatives.flat()] : []
  }

  #columnOf(term: ColumnTerm, scan: Scan): Match['column'] | undefined {
    const column = this.#types.columnsOf(scan).find(({ name }) => name === term.column)
    return column?.kind && keepsValue(column.kind, term) ? (column as Match['column']) : undefined
  }

  #valuesOf(term: Term, kind: Kind): readonly ValueTerm[] | undefined {
    if (term._tag === 'Column') {
      const source = this.#scans.find(({ alias, isInUnion }) => alias === term.alias && !isInUnion)
      const column = source && this.#columnOf(term, source)
      if (!source || column?.kind !== kind) return undefined
      return this.#known.get(source)?.find((match) => match.column === column)?.values
    }
    const own = term._tag === 'Parameter' ? this.#types.kindOfParameter(term.number) : kind
    const isComparable = own === kind || (isNumber(own) && isNumber(kind))
    return isComparable && keepsValue(kind, term) ? [term] : undefined
  }
}

/** For each scan, the narrowest selection, or nothing if any row of its table may count. */
export const selectionsOf = (scans: readonly Scan[], types: Types): (Selection | undefined)[] =>
  new Narrowing(scans, types).selections()
