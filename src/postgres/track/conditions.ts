// Reads the equalities in a condition as `EXPLAIN` prints it, which is with every pair of parentheses. Whatever is not
// recognised is left out, and that only makes a query depend on more.
import { isSpace, tokensOf, unquoted } from './tokens.js'

/** A column of one scan. */
export interface ColumnTerm {
  readonly _tag: 'Column'
  readonly alias: string
  readonly column: string
  readonly casts: readonly string[]
}

/** With `isList` it is an array, whose every element counts. */
export type ValueTerm = { readonly casts: readonly string[]; readonly isList: boolean } & (
  | { readonly _tag: 'Parameter'; readonly number: number }
  | { readonly _tag: 'Constant'; readonly text: string }
)

export type Term = ColumnTerm | ValueTerm

export type Condition =
  | { readonly _tag: 'All' | 'Any'; readonly conditions: readonly Condition[] }
  /** The column equals one of the terms. */
  | { readonly _tag: 'Equals'; readonly column: ColumnTerm; readonly terms: readonly Term[] }

type Tokens = readonly string[]

const DEPTH: Record<string, number> = { '(': 1, '[': 1, ')': -1, ']': -1 }

/** Splits at each separator that is outside all brackets. */
function split(tokens: Tokens, separator: string): Tokens[] {
  const pieces: string[][] = [[]]
  let depth = 0
  for (const token of tokens) {
    if (depth === 0 && token === separator) pieces.push([])
    else pieces.at(-1)?.push(token)
    if (token.length === 1) depth += DEPTH[token] ?? 0
  }
  return pieces
}

/** What is inside the brackets, if one pair encloses all the tokens. */
function inside(tokens: Tokens, opening: string): Tokens | undefined {
  if (tokens[0] !== opening) return undefined
  let depth = 0
  const end = tokens.findIndex((token) => token.length === 1 && (depth += DEPTH[token] ?? 0) === 0)
  return end === tokens.length - 1 ? tokens.slice(1, -1) : undefined
}

const isName = (token: string): boolean => /^(?:"|[a-z_])/.test(token)

function termsOf(tokens: Tokens, isList: boolean, outerCasts: readonly string[] = []): Term[] | undefined {
  const [atom = [], ...types] = split(tokens, '::')
  const casts = [...outerCasts, ...types.map((type) => type.join(' ').replace(/ \[ \]$/, ''))]
  const enclosed = inside(atom, '(')
  if (enclosed) return termsOf(enclosed, isList, casts)
  const [first = '', second, third = ''] = atom
  const elements = isList && first === 'ARRAY' && inside(atom.slice(1), '[')
  if (elements) {
    const terms = split(elements, ',').map((element) => termsOf(element, false, casts))
    return terms.every((term) => term !== undefined) ? terms.flat() : undefined
  }
  if (atom.length === 3 && second === '.' && isName(first) && isName(third) && !isList)
    return [{ _tag: 'Column', alias: unquoted(first), column: unquoted(third), casts }]
  if (atom.length !== 1) return undefined
  if (/^\$\d+$/.test(first)) return [{ _tag: 'Parameter', number: Number(first.slice(1)), casts, isList }]
  if (/^(?:\d|'[^\\]*$)/.test(first)) return [{ _tag: 'Constant', text: unquoted(first), casts, isList }]
  return undefined
}

/** Either side may be the column. */
function equalitiesOf(left: Tokens, right: Tokens): Condition[] {
  const list = right[0] === 'ANY' && inside(right.slice(1), '(')
  const [one, other] = [termsOf(left, false), list ? termsOf(list, true) : termsOf(right, false)]
  if (!one || !other) return []
  const equals = ([column]: Term[], terms: Term[]): Condition[] =>
    column?._tag === 'Column' ? [{ _tag: 'Equals', column, terms }] : []
  return list ? equals(one, other) : [...equals(one, other), ...equals(other, one)]
}

function conditionIn(tokens: Tokens): Condition {
  const enclosed = inside(tokens, '(')
  if (enclosed) return conditionIn(enclosed)
  const alternatives = split(tokens, 'OR')
  if (alternatives.length > 1) return { _tag: 'Any', conditions: alternatives.map(conditionIn) }
  const conjuncts = split(tokens, 'AND')
  if (conjuncts.length > 1) return { _tag: 'All', conditions: conjuncts.map(conditionIn) }
  const [left = [], right, ...more] = split(tokens, '=')
  return { _tag: 'All', conditions: right && more.length === 0 ? equalitiesOf(left, right) : [] }
}

export const conditionOf = (text: string): Condition =>
  conditionIn(tokensOf(text).filter((token) => !isSpace(token)))
