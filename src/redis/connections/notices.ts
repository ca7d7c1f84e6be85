// Notices as messages: a JSON array of the sender, what happened, and to what. The script that publishes a write adds
// its time. They carry no values.
import * as t from 'io-ts'
import { noticeOf } from '../../store/notice-of.js'
import type { Notice, RecordScope } from '../../store/port.js'

/** The name of a session that logs its writes after a restart starts with this. */
export const LOGGING_SENDER = '.'

const Keys = t.tuple([
  t.string,
  t.keyof({ committed: null, released: null, ended: null, marked: null, refreshed: null }),
  t.string,
  t.string,
  t.array(t.string),
])
const All = t.tuple([t.string, t.literal('all'), t.string])
const Tags = t.tuple([t.string, t.literal('tags'), t.array(t.string)])
/** Writes that are repeated after a failover: their kind, their resource, and the name and the first time of each. */
const Repeats = t.tuple([
  t.string,
  t.literal('repeats'),
  t.keyof({ ended: null, marked: null, all: null, tags: null }),
  t.string,
  t.array(t.tuple([t.string, t.number])),
])

type Body<M> = M extends [string, ...infer Rest] ? Rest : never

export type NoticeBody = Body<t.TypeOf<typeof Keys | typeof All | typeof Tags | typeof Repeats>>

const withTimes = (names: readonly string[], before: readonly number[]): [string, number][] =>
  names.map((name, index) => [name, before[index] as number])

// The notices of writes. With `before`, they are repeats.

export const keysNotice = (
  { resource, version }: RecordScope,
  how: 'ended' | 'marked' | 'refreshed',
  ids: readonly string[],
  before?: readonly number[],
): NoticeBody =>
  before && how !== 'refreshed'
    ? ['repeats', how, resource, withTimes(ids, before)]
    : [how, resource, version, [...ids]]

export const allNotice = ({ resource }: RecordScope, before?: number): NoticeBody =>
  before === undefined ? ['all', resource] : ['repeats', 'all', resource, [['', before]]]

export const tagsNotice = (tags: readonly string[], before?: readonly number[]): NoticeBody =>
  before ? ['repeats', 'tags', '', withTimes(tags, before)] : ['tags', [...tags]]

/** The notice without its closing `]`. */
export const beginGroupNotice = (sender: string, ...body: NoticeBody): string =>
  JSON.stringify([sender, ...body]).slice(0, -1)

/** A notice about keys, up to where its list of ids begins. */
export const beginNotice = (
  sender: string,
  what: t.TypeOf<typeof Keys>[1],
  resource: string,
  version: string,
): string => `${JSON.stringify([sender, what, resource, version]).slice(0, -1)},`

/** Two times of the store's clock. */
export interface Span {
  readonly from: number
  readonly until: number
}

export const NEVER: Span = { from: Infinity, until: 0 }

/** Nothing, if the message is not a notice. The repeats of writes from the time in which the session `heard` all are no news. */
export function readNotices(message: string, heard: Span): Notice[] | undefined {
  let fields: unknown
  try {
    fields = JSON.parse(message)
  } catch {
    return undefined
  }
  if (!Array.isArray(fields)) return undefined
  const at = typeof fields.at(-1) === 'number' ? (fields.pop() as number) : undefined
  if (Keys.is(fields))
    return [{ _tag: 'Keys', what: fields[1], resource: fields[2], version: fields[3], ids: fields[4], at }]
  if (All.is(fields)) return [{ _tag: 'All', resource: fields[2], at }]
  if (Tags.is(fields)) return [{ _tag: 'Tags', tags: fields[2], at }]
  if (!Repeats.is(fields)) return undefined
  const [, , kind, resource, writes] = fields
  return writes
    .filter(([, time]) => time < heard.from || time > heard.until)
    .map(([name, time]) => noticeOf({ kind, resource, name }, time))
}

/** Pub/sub ignores both the database and keyPrefix, so they are in the name. */
export const noticeChannel = (prefix: string, db: number, keyPrefix: string): string =>
  `${prefix}:notices:${db}:${keyPrefix}`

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
