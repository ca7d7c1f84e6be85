// What the text of a statement shows without PostgreSQL's help.
import { callsIn, isDoubtful, isLiteral, isSpace, tokensOf, unquoted } from './tokens.js'

/** Up to PostgreSQL 16, a plan calls the results of subqueries `$0`, `$1` and so on. A template's parameters come after those. */
export const RESERVED_PARAMETERS = 32
const LONGEST_TEXT = 2 ** 20
const LONGEST_SUMMARY = 160

const PLANNED = /^(?:select|with|values|table|insert|update|delete|merge|\()$/
const CONTROL = /^(?:begin|start|commit|end|rollback|abort|savepoint|release|set|reset|discard|show|lock)$/
/** What may change the session's `Context`, besides the call of a user's function. */
const CHANGES_CONTEXT =
  /^(?:do|call|execute|discard)\b|^reset all|^(?:set|reset) (?:local |session )?"?(?:search_path|schema|role|authorization|session_authorization|row_security|characteristics|default_transaction_isolation)\b|\bset_config \( (?!'\w+\.)|\btemp(?:orary)?\b/
/** A literal after one of these is a value, for which a parameter can stand. */
const BEFORE_VALUE = /^(?:=|<>|!=|<|>|<=|>=|between|and|like|ilike|limit|offset)$/

/** A query as it is planned, with the values that are to follow its own parameters. */
export interface Template {
  readonly text: string
  readonly parameterCount: number
  readonly literals: readonly string[]
}

export interface Statement {
  /** A `control` statement reads no rows. What an `unknown` one reads cannot be planned. */
  readonly kind: 'planned' | 'control' | 'unknown'
  /** In the order in which to try them. */
  readonly templates: readonly Template[]
  readonly calls: readonly string[]
  readonly changesContext: boolean
  readonly begins: boolean
  /** PostgreSQL refuses that once the transaction has run a query. */
  readonly setsTransaction: boolean
  /** Whether it makes the transaction's later queries see the rows as they were at its first, or even before. */
  readonly snapshot: 'kept' | 'imported' | undefined
  /** For people. It has no values. */
  readonly summary: string
}

const UNREADABLE: Statement = {
  kind: 'unknown',
  templates: [],
  calls: [],
  changesContext: true,
  begins: false,
  setsTransaction: false,
  snapshot: undefined,
  summary: 'a statement whose text cannot be read',
}

/** A cast may round a number, where a parameter of that type would be read as it stands. */
const isPlainValue = (token: string, isCast: boolean): boolean =>
  /^'[^\\]*'$/.test(token) || (!isCast && /^\d{1,18}(?:\.\d+)?$/.test(token))
const parameterIn = (token: string): number => (/^\$\d/.test(token) ? Number(token.slice(1)) : 0)

/** Sequelize and TypeORM write values into the text. With parameters in their place, such queries share a plan. */
function templateOf(tokens: readonly string[], liftsLiterals: boolean): Template {
  const ownCount = tokens.reduce((most, token) => Math.max(most, parameterIn(token)), 0)
  const literals: string[] = []
  let previous = ''
  let inList = false
  const written = tokens.map((token, at) => {
    if (isSpace(token)) return ' '
    const isCast = tokens.slice(at + 1, at + 3).includes('::')
    const isValue = isPlainValue(token, isCast) && (inList || BEFORE_VALUE.test(previous))
    inList = inList ? isValue || token === ',' : previous === 'in' && token === '('
    previous = token.toLowerCase()
    const number = liftsLiterals && isValue ? ownCount + literals.push(unquoted(token)) : parameterIn(token)
    return number > 0 ? `$${RESERVED_PARAMETERS + number}` : token
  })
  return { text: written.join(''), parameterCount: ownCount + literals.length, literals }
}

/** The list of columns that an ORM writes would leave no room for the tables. */
function summaryOf(tokens: readonly string[]): string {
  const text = tokens.map((token) => (isSpace(token) ? ' ' : isLiteral(token) ? '?' : token)).join('')
  const short = text
    .replace(/ +/g, ' ')
    .trim()
    .replace(/^(select) (?:(?! from ).){30,}? (from) /i, '$1 … $2 ')
  return short.length > LONGEST_SUMMARY ? `${short.slice(0, LONGEST_SUMMARY - 1).toWellFormed()}…` : short
}

/** Each statement of the text, in lower case and with one space between its tokens. */
function commandsOf(tokens: readonly string[]): string[] {
  const words = tokens.filter((token) => !isSpace(token)).map((token) => (token === ';' ? '\0' : token))
  return words
    .join(' ')
    .toLowerCase()
    .split('\0')
    .map((command) => command.trim())
    .filter(Boolean)
}

export function statementOf(text: unknown): Statement {
  if (typeof text !== 'string' || text.length > LONGEST_TEXT) return UNREADABLE
  const tokens = tokensOf(text)
  if (tokens.some(isDoubtful)) return UNREADABLE
  const commands = commandsOf(tokens)
  const verbs = commands.map((command) => command.split(' ', 1)[0] as string)
  const controls = commands.filter((_, at) => CONTROL.test(verbs[at] as string))
  const isPlanned = verbs.length === 1 && PLANNED.test(verbs[0] as string)
  const lifted = isPlanned ? [templateOf(tokens, true)] : []
  const says = (pattern: RegExp): boolean => controls.some((command) => pattern.test(command))
  return {
    kind: isPlanned ? 'planned' : controls.length === commands.length ? 'control' : 'unknown',
    templates: lifted[0]?.literals.length ? [...lifted, templateOf(tokens, false)] : lifted,
    calls: [...new Set(callsIn(tokens))],
    changesContext: commands.some((command) => CHANGES_CONTEXT.test(command)),
    begins: says(/^(?:begin|start)/),
    setsTransaction: says(/^set (?:local |session )?transaction/),
    snapshot: says(/transaction snapshot/)
      ? 'imported'
      : says(/repeatable|serializable/)
        ? 'kept'
        : undefined,
    summary: summaryOf(tokens),
  }
}
