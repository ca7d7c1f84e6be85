// Which columns a handler reads, as far as its source shows. Calling it with a made-up row would show more, but
// would also invalidate, and a handler may invalidate a whole resource.
import type { RowHandler } from './options.js'

const NAME = String.raw`[\p{ID_Continue}$]+`
const STRING_OR_COMMENT = /('(?:\\.|[^'\n])*'|"(?:\\.|[^"\n])*")|\/\/.*|\/\*[^]*?\*\//g
/** The parameter of `row => …`, or else the first one in parentheses, which may be a pattern. */
const PARAMETER = new RegExp(String.raw`^(?:async\s+)?(${NAME})\s*=>|\(\s*(${NAME}|\{[^}]*\}|(?=\)))`, 'u')
const KEY_OF_PATTERN = new RegExp(String.raw`[{,]\s*['"]?(${NAME})`, 'gu')

const matchesOf = (text: string, pattern: RegExp): string[] =>
  Array.from(text.matchAll(pattern), ([, first, second]) => first ?? second ?? '')

/** It misses the columns that are read by a function to which the handler passes its row. */
export function columnsRead(handler: RowHandler): string[] {
  const source = handler.toString().replaceAll(STRING_OR_COMMENT, '$1')
  const [, bare, parameter = bare] = PARAMETER.exec(source) ?? []
  if (!parameter) return []
  if (parameter.startsWith('{')) return matchesOf(parameter, KEY_OF_PATTERN)
  const row = String.raw`(?<![\p{ID_Continue}$]|[^.]\.)${parameter.replaceAll('$', '\\$')}`
  const property = new RegExp(String.raw`${row}\s*(?:\??\.\s*(${NAME})|\[['"](.+?)['"]\])`, 'gu')
  const pattern = new RegExp(String.raw`(\{[^{}]*\})\s*=\s*${row}(?!${NAME}|\s*[.[?])`, 'gu')
  return [
    ...matchesOf(source, property),
    ...matchesOf(source, pattern).flatMap((each) => matchesOf(each, KEY_OF_PATTERN)),
  ]
}
