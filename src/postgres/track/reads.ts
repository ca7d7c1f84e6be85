// What a query can depend on, by its plan, and the ids of those parts for the values that it is run with.
import { isIgnored, type Relation, RUNS_QUERIES, type Source, tableName } from './catalog.js'
import { ANY_DEFINITION, columnId, definitionId, rowsId, tableId, type TableName } from './names.js'
import { type Scan, scansOf } from './scans.js'
import { type Selection, selectionsOf } from './selections.js'
import type { Context, Explained } from './session.js'
import { RESERVED_PARAMETERS } from './statement.js'
import { callsIn, isSpace, tokensOf, unquoted } from './tokens.js'
import { canonicalTexts } from './values.js'

/** Without a selection, any row of the table may count. */
export interface TableRead {
  readonly table: TableName
  readonly selection: Selection | undefined
}

export interface Reads {
  readonly tables: readonly TableRead[]
  /** The tables among its reads whose changes the feed does not get. */
  readonly unpublished: readonly Relation['root'][]
  /** The ids of the definitions on which all this rests. */
  readonly definitions: readonly string[]
  /** Whether it may also read any other table, as through a function. */
  readonly isOpaque: boolean
}

const textsIn = (node: unknown): string[] =>
  typeof node === 'string' ? [node] : Object.values(Object(node) as object).flatMap(textsIn)

/** A table of the same name in an earlier schema of the path would take the relation's place, once it is created. */
function definitionsOf({ schema, name, root }: Relation, { searchPath, schemas }: Context): string[] {
  const listed = tokensOf(searchPath)
    .filter((token) => !isSpace(token) && token !== ',')
    .map(unquoted)
  const before = (path: readonly string[]): string[] => path.slice(0, Math.max(0, path.indexOf(schema)))
  const earlier = [...before(listed), ...before(schemas)].filter((other) => !/^(?:pg_|\$user$)/.test(other))
  return [root, ...earlier.map((other) => ({ schema: other, name }))].map(tableName).map(definitionId)
}

/** `calls` are those of the query's text, since a plan does not show every expression. */
export function readsOf(
  explained: Explained,
  calls: readonly string[],
  context: Context,
  source: Source,
): Reads {
  const { plan, relations, openedBefore, parameterKinds, opaqueCalls } = explained
  const byName = new Map(relations.map((relation) => [`${relation.schema}\0${relation.name}`, relation]))
  const relationOf = ({ schema, name }: Relation['root']): Relation | undefined =>
    byName.get(`${schema}\0${name}`)
  const planTexts = textsIn(plan)
  const subqueryResults = planTexts.flatMap((text) => /\(returns (.*)\)$/.exec(text)?.[1]?.split(',') ?? [])
  const scans = scansOf(plan)
  const selections = selectionsOf(scans, {
    columnsOf(scan: Scan) {
      const relation = relationOf(scan)
      return relation?.columns ?? (relation && relationOf(relation.root)?.columns) ?? []
    },
    kindOfParameter: (number) =>
      number > RESERVED_PARAMETERS && !subqueryResults.includes(`$${number}`)
        ? parameterKinds[number - 1]
        : undefined,
  })

  // The planner opens a table that no scan shows when it calls a function early, or when an extension plans for it.
  const scanned = new Set(scans.map(relationOf))
  const hidden = relations.filter(
    (each) => each.hasRows && !scanned.has(each) && !openedBefore.includes(each.oid),
  )
  const read = [
    ...scans.flatMap((scan, at) => (scan.readsNothing ? [] : { named: scan, selection: selections[at] })),
    ...hidden.map((named) => ({ named, selection: undefined })),
  ]
    .map(({ named, selection }) => {
      const { root = { schema: named.schema, name: named.name }, published = false } = relationOf(named) ?? {}
      return { root, published, selection }
    })
    .filter(({ root }) => !isIgnored(source, root))

  const texts = [...planTexts, ...relations.map(({ definition }) => definition)]
  const allCalls = [...calls, ...texts.flatMap((text) => callsIn(tokensOf(text)))]
  const definitions = [...new Set(relations.flatMap((relation) => definitionsOf(relation, context)))]
  return {
    tables: read
      .filter(({ published }) => published)
      .map(({ root, selection }) => ({ table: tableName(root), selection })),
    unpublished: read.filter(({ published }) => !published).map(({ root }) => root),
    definitions: definitions.length > 0 ? definitions : [ANY_DEFINITION],
    isOpaque: allCalls.some((name) => opaqueCalls.includes(name) || RUNS_QUERIES.test(name)),
  }
}

/** The ids of the selected rows, or nothing if a value has no canonical text. `values` starts with that of `$1`. */
function idsOfSelection(
  table: TableName,
  selection: Selection,
  values: readonly unknown[],
): string[] | undefined {
  const ids: string[] = []
  for (const { column, values: terms } of selection) {
    ids.push(columnId(table, column.name))
    for (const term of terms) {
      const given = term._tag === 'Constant' ? term.text : values[term.number - RESERVED_PARAMETERS - 1]
      const texts = canonicalTexts(column.kind, given, term.isList)
      if (!texts) return undefined
      for (const text of texts) ids.push(rowsId(table, column.name, text))
    }
  }
  return ids
}

/** Once there would be more than `most` narrow ids, it gives whole tables. */
export function idsOf(
  { tables }: Reads,
  values: readonly unknown[],
  most: number,
): { narrow: string[]; whole: string[] } {
  const narrow = new Set<string>()
  const whole = new Set<string>()
  for (const { table, selection } of tables) {
    const ids = selection && idsOfSelection(table, selection, values)
    if (!ids || narrow.size + ids.length > most) whole.add(tableId(table))
    else for (const id of ids) narrow.add(id)
  }
  return { narrow: [...narrow], whole: [...whole] }
}
