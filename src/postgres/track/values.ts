// One text for all the spellings of a value, so that a query's parameter and a changed row name the same part.
import { hash } from 'node:crypto'

/** The types whose equality can be told from text. Values that differ may share a text, which only costs a reload. */
export type Kind = keyof typeof CANONICAL

const DIGEST_LENGTH = 12

/** Text and UUIDs can be secrets, and the name of a part goes into Redis and into notices. */
const digest = (text: string): string => `#${hash('sha256', text, 'base64url').slice(0, DIGEST_LENGTH)}`

function decimal(text: string): string | undefined {
  const [, sign, whole, fraction = ''] = /^([+-]?)(\d{1,60})(?:\.(\d{0,60}))?$/.exec(text) ?? []
  if (whole === undefined) return undefined
  const digits = `${whole}.${fraction}`.replace(/^0+(?=\d)|\.?0*$/g, '')
  return sign === '-' && digits !== '0' ? `-${digits}` : digits
}

/** Each gets text without the white space around it, which `char(n)` and most types' input ignore. */
const CANONICAL = {
  integer: (text: string) => (text.includes('.') ? undefined : decimal(text)),
  numeric: decimal,
  text: digest,
  enum: digest,
  uuid: (text: string) => digest(text.replace(/[{}-]/g, '').toLowerCase()),
  boolean: (text: string) => /^(?:t|true|f|false)$/i.exec(text)?.[0].charAt(0).toLowerCase(),
  date: (text: string) => /^\d{4}-\d\d-\d\d$/.exec(text)?.[0],
}

/** Nothing, if the spelling is not one whose meaning is certain. */
export const canonical = (kind: Kind, text: string): string | undefined => CANONICAL[kind](text.trim())

/** SQL for the `Kind` of the type with this oid or of its base type. */
export const kindSql = (oid: string): string => `(
  SELECT CASE
    WHEN base.oid IN ('int2'::regtype, 'int4'::regtype, 'int8'::regtype) THEN 'integer'
    WHEN base.oid = 'numeric'::regtype THEN 'numeric'
    WHEN base.oid = 'uuid'::regtype THEN 'uuid'
    WHEN base.oid = 'bool'::regtype THEN 'boolean'
    WHEN base.oid = 'date'::regtype THEN 'date'
    WHEN base.typtype = 'e' THEN 'enum'
    -- A plan does not show under which collation two texts are compared.
    WHEN base.oid IN ('text'::regtype, 'varchar'::regtype, 'bpchar'::regtype)
      AND NOT EXISTS (SELECT FROM pg_collation WHERE oid >= 16384 AND NOT collisdeterministic) THEN 'text'
  END
  FROM pg_type given JOIN pg_type base ON base.oid = coalesce(nullif(given.typbasetype, 0), given.oid)
  WHERE given.oid = ${oid})`

const SCALARS = ['string', 'number', 'bigint', 'boolean']

/** The texts of an array literal, if it is a plain one. */
function elementsOf(literal: string): string[] | undefined {
  const [, list] = /^\{((?:"[^"\\,]*"|[^"\\{},]+)(?:,(?:"[^"\\,]*"|[^"\\{},]+))*)?\}$/.exec(literal) ?? [
    '',
    null,
  ]
  if (list === null) return undefined
  return list?.split(',').map((element) => element.replace(/^"|"$/g, '')) ?? []
}

/** The canonical texts of a parameter or a constant. A null equals nothing, and so has none. */
export function canonicalTexts(kind: Kind, given: unknown, isList: boolean): string[] | undefined {
  if (given == null) return []
  const elements: unknown = !isList ? [given] : typeof given === 'string' ? elementsOf(given) : given
  if (!Array.isArray(elements)) return undefined
  const texts = (elements as unknown[])
    .filter((element) => element != null)
    .map((element) =>
      SCALARS.includes(typeof element) ? canonical(kind, `${element as string}`) : undefined,
    )
  return texts.every((text) => text !== undefined) ? texts : undefined
}
