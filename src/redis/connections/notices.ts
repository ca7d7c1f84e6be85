// Notices as messages: a JSON array of the sender, what happened, and to what. They carry no values.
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

export const writeNotice = (
  sender: string,
  ...body: Body<t.TypeOf<typeof All> | t.TypeOf<typeof Tags>>
): string => JSON.stringify([sender, ...body])

/** A notice about keys, up to where its list of ids begins. The list and a `]` complete it. */
export const beginNotice = (
  sender: string,
  what: t.TypeOf<typeof Keys>[1],
  resource: string,
  version: string,
): string => `${JSON.stringify([sender, what, resource, version]).slice(0, -1)},`

/** Nothing, if the message is not a notice. */
export function readNotice(message: string): Notice | undefined {
  let parsed: unknown
  try {
    parsed = JSON.parse(message)
  } catch {
    return undefined
  }
  if (Keys.is(parsed))
    return { _tag: 'Keys', what: parsed[1], resource: parsed[2], version: parsed[3], ids: parsed[4] }
  if (All.is(parsed)) return { _tag: 'All', resource: parsed[2] }
  return Tags.is(parsed) ? { _tag: 'Tags', tags: parsed[2] } : undefined
}
