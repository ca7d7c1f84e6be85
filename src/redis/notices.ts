// Notices as messages: a JSON array of the sender, what happened, and to what. They carry no values.
import * as t from 'io-ts'
import type { Notice } from '../store/port.js'

const Keys = t.tuple([
  t.string,
  t.keyof({ committed: null, released: null, ended: null, marked: null }),
  t.string,
  t.string,
  t.array(t.string),
])
const Group = t.tuple([t.string, t.keyof({ all: null, tag: null }), t.string])

type Body<M> = M extends [string, ...infer Rest] ? Rest : never

export const writeNotice = (
  sender: string,
  ...body: Body<t.TypeOf<typeof Keys> | t.TypeOf<typeof Group>>
): string => JSON.stringify([sender, ...body])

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
  if (!Group.is(parsed)) return undefined
  return parsed[1] === 'all' ? { _tag: 'All', resource: parsed[2] } : { _tag: 'Tag', tag: parsed[2] }
}
