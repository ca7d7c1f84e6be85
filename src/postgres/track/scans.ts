// Finds the scans in a plan, each with the conditions that a row must meet to affect the result.
import { type Condition, conditionOf } from './conditions.js'

/** A node of `EXPLAIN (VERBOSE, FORMAT JSON)`. */
export interface PlanNode {
  readonly 'Node Type': string
  readonly 'Parent Relationship'?: string
  readonly 'Join Type'?: string
  readonly 'Relation Name'?: string
  readonly Schema?: string
  readonly Alias?: string
  readonly Filter?: string
  readonly 'Hash Cond'?: string
  readonly 'Merge Cond'?: string
  readonly 'Join Filter'?: string
  readonly Operation?: string
  readonly 'Conflict Resolution'?: string
  readonly Output?: readonly string[]
  readonly Plans?: readonly PlanNode[]
}

export interface Scan {
  readonly schema: string
  readonly name: string
  readonly alias: string
  readonly condition: Condition
  /** The plan names the columns of a union after its first branch, so a reference to this scan may mean another. */
  readonly isInUnion: boolean
  /** It is the target of a write whose outcome does not depend on the rows that are there. */
  readonly readsNothing: boolean
}

/** By the type of a join, the sides whose rows have no effect unless they meet its condition. */
const FILTERED_SIDES: Record<string, readonly string[]> = {
  Inner: ['Outer', 'Inner'],
  Semi: ['Outer', 'Inner'],
  'Right Semi': ['Outer', 'Inner'],
  Left: ['Inner'],
  Anti: ['Inner'],
  Right: ['Outer'],
  'Right Anti': ['Outer'],
}

/** The sides of which each row affects only those rows of the join that are made from it. */
const PASSED_SIDES: Record<string, readonly string[]> = {
  Inner: ['Outer', 'Inner'],
  Semi: ['Outer'],
  Left: ['Outer'],
  Anti: ['Outer'],
  Right: ['Inner'],
  'Right Semi': ['Inner'],
  'Right Anti': ['Inner'],
}

const PASSING_NODES = ['Hash', 'Sort', 'Materialize', 'Memoize']
const UNIONS = ['Append', 'Merge Append', 'SetOp', 'Recursive Union']

const conditionsOf = (...texts: (string | undefined)[]): Condition[] =>
  texts.filter((text) => text !== undefined).map(conditionOf)

/** The conditions of the joins above that also hold for a child. Below a limit or an aggregate, every row counts. */
function conditionsFor(
  child: PlanNode,
  node: PlanNode,
  fromAbove: readonly Condition[],
): readonly Condition[] {
  const side = child['Parent Relationship'] ?? ''
  const joinType = node['Join Type']
  if (!joinType) return side === 'Outer' && PASSING_NODES.includes(node['Node Type']) ? fromAbove : []
  const own = conditionsOf(node['Hash Cond'], node['Merge Cond'], node['Join Filter'])
  return [
    ...(PASSED_SIDES[joinType]?.includes(side) ? fromAbove : []),
    ...(FILTERED_SIDES[joinType]?.includes(side) ? own : []),
  ]
}

/** An update or a delete has a scan of its own for the rows that it changes. */
const isBlindWrite = (node: PlanNode): boolean =>
  node['Node Type'] === 'ModifyTable' && !node.Output && !node['Conflict Resolution']

export function scansOf(node: PlanNode, fromAbove: readonly Condition[] = [], isInUnion = false): Scan[] {
  const below = (node.Plans ?? []).flatMap((child) =>
    scansOf(child, conditionsFor(child, node, fromAbove), isInUnion || UNIONS.includes(node['Node Type'])),
  )
  const { Schema: schema = '', 'Relation Name': name, Alias: alias = '' } = node
  if (name === undefined) return below
  const conditions = node['Node Type'] === 'Seq Scan' ? [...conditionsOf(node.Filter), ...fromAbove] : []
  const condition: Condition = { _tag: 'All', conditions }
  return [{ schema, name, alias, condition, isInUnion, readsNothing: isBlindWrite(node) }, ...below]
}
