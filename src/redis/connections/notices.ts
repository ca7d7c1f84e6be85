// Notices as messages: a JSON array of the sender, what happened, and to what. The script that publishes a write adds
// its time. They carry no values.
import * as t from 'io-ts'
import type { Notice } from '../../store/port.js'

const Keys = t.tuple([
  t.string,
  t.keyof({ committed: null, released: null, ended: null, marked: null, refreshed: null }),
  t.string,
  t.string,
  t.array(t.string),
])
const All = t.tuple([t.string, t.literal('all'), t.string])
const Tags = t.tuple([t.string, t.literal('tags'), t.array(t.string)])

type Body<M> = M extends [string, ...infer Rest] ? Rest : never

/** The notice without its closing `]`. */
export const beginGroupNotice = (
  sender: string,
  ...body: Body<t.TypeOf<typeof All> | t.TypeOf<typeof Tags>>
): string => JSON.stringify([sender, ...body]).slice(0, -1)

/** A notice about keys, up to where its list of ids begins. */
export const beginNotice = (
  sender: string,
  what: t.TypeOf<typeof Keys>[1],
  resource: string,
  version: string,
): string => `${JSON.stringify([sender, what, resource, version]).slice(0, -1)},`

/** Nothing, if the message is not a notice. */
export function readNotice(message: string): Notice | undefined {
  let fields: unknown
  try {
    fields = JSON.parse(message)
  } catch {
    return undefined
  }
  if (!Array.isArray(fields)) return undefined
  const at = typeof fields.at(-1) === 'number' ? (fields.pop() as number) : undefined
  if (Keys.is(fields))
    return { _tag: 'Keys', what: fields[1], resource: fields[2], version: fields[3], ids: fields[4], at }
  if (All.is(fields)) return { _tag: 'All', resource: fields[2], at }
  return Tags.is(fields) ? { _tag: 'Tags', tags: fields[2], at } : undefined
}

/** Where programs that do not use Freshet announce an invalidation. The name and the message are documented and stable. */
export const externalChannel = (prefix: string): string => `${prefix}:invalidate`

/** The message is the reply to `TIME` and a record's Redis key, with spaces between them. `stem` starts this cache's keys. */
export function readExternal(message: string, stem: string): Notice | undefined {
  const [, seconds, micros, key = ''] = /^(\d+) (\d+) (.*)$/s.exec(message) ?? []
  const colon = key.indexOf(':', stem.length)
  if (!key.startsWith(stem) || colon <= stem.length) return undefined
  const resource = key.slice(stem.length, colon)
  const at = Number(seconds) * 1_000_000 + Number(micros)
  return { _tag: 'Keys', what: 'ended', resource, version: '', ids: [key.slice(colon + 1)], at }
}
