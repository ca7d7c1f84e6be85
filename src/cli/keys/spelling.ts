// A record's id as the application writes its key. `inspect` and `invalidate` take it back.
import { printable } from '../printable.js'
import type { Address } from '../records.js'

const TEXT = String.raw`"(?:\\.|[^"\\])*"`
/** What the walk of `encoding/key.ts` writes: a type's name, text or a property's name, a time, or anything else. */
const TOKEN = new RegExp(String.raw`<(${TEXT})>|(${TEXT})(:?)|([+-]?\d[\d\-:.T]+Z)|\(\)|[a-z]+|[^]`, 'g')
const IDENTIFIER = /^[a-z_$][\w$]*$/i
const PUNCTUATION: Record<string, string> = { '(': '{ ', ')': ' }', '()': '{}', ',': ', ' }

const inQuotes = (text: string): string =>
  `'${JSON.stringify(text).slice(1, -1).replaceAll('\\"', '"').replaceAll("'", "\\'")}'`

const asName = (text: string): string => (IDENTIFIER.test(text) ? text : inQuotes(text))

const asValue = (text: string): string =>
  /^-?\d/.test(text) && Number.isFinite(Number(text)) && String(Number(text)) === text ? text : inQuotes(text)

function canonicalSpelled(canonical: string): string {
  let spelling = ''
  /** What is open, innermost last. A type ends with the value that follows its name. */
  const open: ('type' | 'container')[] = []
  for (const [token, type, text, colon, instant] of canonical.matchAll(TOKEN)) {
    if (type) spelling += `${asName(JSON.parse(type) as string)}(`
    else if (text && colon) spelling += `${asName(JSON.parse(text) as string)}: `
    else if (text) spelling += asValue(JSON.parse(text) as string)
    else spelling += instant ? `new Date('${instant}')` : (PUNCTUATION[token] ?? token)

    if (type) open.push('type')
    else if (token === '(' || token === '[') open.push('container')
    else if (!colon && token !== ',') {
      if (token === ')' || token === ']') open.pop()
      for (; open.at(-1) === 'type'; open.pop()) spelling += ')'
    }
  }
  return spelling
}

/** Such as `7`, `user:7`, `['user', 7]` or `{ id: 7, tenant: 'a' }`. It is safe to print. */
export function spelled(id: string): string {
  if (!id.startsWith('~')) return id !== '' && id === printable(id.trim()) ? id : printable(inQuotes(id))
  try {
    return printable(canonicalSpelled(id.slice(1)))
  } catch {
    // No cache has written this id.
    return printable(id)
  }
}

export const labelOf = ({ resource, id }: Address): string => `${printable(resource)} ${spelled(id)}`
