import fc from 'fast-check'
import { keyId } from '../../src/encoding/key.js'
import { BRIEF_MS, type Example, HOUR_MS, LONGEST_VERSION } from './bench.js'
import type { Command } from './commands.js'

const among = fc.constantFrom

/** Well-formed text, with what would upset a key, a pattern, a script or a protocol. */
const text = fc.oneof(
  among(
    '',
    '0',
    'a:b',
    '}x',
    '{a}',
    '*',
    '[a]?',
    '\\',
    '\r\n',
    '\0',
    '"',
    'nil',
    '%d',
    '😀',
    ' ',
    '}',
    '{1:v',
    '\t\n',
    'ÿ\ufffd',
  ),
  fc.string({ unit: 'binary' }),
)

export const examples: fc.Arbitrary<Example> = fc.record({
  ids: fc
    .uniqueArray(
      text.map((key) => keyId(key)),
      { minLength: 2, maxLength: 2 },
    )
    .map(([a = '', b = '']) => [a, b] as const),
  text,
  tag: text.filter((tag) => tag !== ''),
})

const id = among(0, 0, 1, 2)
const ids = fc.uniqueArray(id, { minLength: 1, maxLength: 3 })
/** Counts back from the latest lease, checkpoint or command. */
const recent = among(0, 0, 0, 1, 1, 2, 3, 5)
const leases = fc.uniqueArray(recent, { minLength: 1, maxLength: 3 })
const leaseMs = among(HOUR_MS, HOUR_MS, BRIEF_MS)
const lagMs = among(0, 0, HOUR_MS)
const version = among('1', '1', '1', '1', '2', 'v,l \t\n!é', LONGEST_VERSION)
const before = fc.option(recent, { nil: undefined, freq: 2 })
const tags = fc.uniqueArray(among('a', 'b', 'c', 'long}\n'.repeat(50)), { maxLength: 2 })

const acquire = fc.record({
  op: fc.constant('acquire'),
  version,
  leaseMs,
  ids,
  take: among('stale', 'stale', 'miss', 'never', 'force'),
  known: fc.option(recent, { nil: undefined, freq: 2 }),
  after: fc.oneof(among(undefined, undefined, 'none', 'all'), recent),
})
const commit = fc.record({
  op: fc.constant('commit'),
  leases,
  // A long value's record is laid out differently in Redis.
  text: fc.oneof(
    { weight: 3, arbitrary: text },
    { weight: 2, arbitrary: fc.constant('same') },
    { weight: 1, arbitrary: text.map((part) => part.padEnd(5000, 'é')) },
  ),
  freshMs: among(HOUR_MS, 0, 0, Infinity),
  staleMs: among(0, HOUR_MS, Infinity),
  errorMs: among(0, HOUR_MS),
  loadMs: among(0, 17),
  computedMs: among(0, HOUR_MS, Infinity),
  tags: fc.option(tags, { nil: undefined, freq: 2 }),
})

const command: fc.Arbitrary<Command> = fc.oneof(
  { weight: 10, arbitrary: acquire },
  { weight: 6, arbitrary: commit },
  {
    weight: 4,
    arbitrary: fc.record({
      op: fc.constant('read'),
      version,
      ids: fc.array(id, { minLength: 1, maxLength: 4 }),
    }),
  },
  { weight: 2, arbitrary: fc.record({ op: fc.constant('renew'), leases, leaseMs }) },
  {
    weight: 3,
    arbitrary: fc.record({
      op: fc.constant('release'),
      leases,
      backoff: fc.option(fc.record({ failures: among(0, 1, 2, 9), waitMs: among(0, HOUR_MS) }), {
        nil: undefined,
        freq: 3,
      }),
    }),
  },
  { weight: 2, arbitrary: fc.record({ op: fc.constant('write'), version, leaseMs, ids, lagMs }) },
  {
    weight: 5,
    arbitrary: fc.record({ op: among('marked', 'marked', 'ended'), version, ids, lagMs, before }),
  },
  {
    weight: 5,
    arbitrary: fc.record({ op: fc.constant('history'), version, ids }),
  },
  { weight: 1, arbitrary: fc.record({ op: fc.constant('invalidateAll'), version, before }) },
  {
    weight: 2,
    arbitrary: fc.record({
      op: fc.constant('checkTags'),
      entries: fc.array(fc.record({ checkpoint: recent, tags }), { maxLength: 3 }),
    }),
  },
  {
    weight: 1,
    arbitrary: fc.record({
      op: fc.constant('invalidateTags'),
      tags: fc.uniqueArray(among('a', 'b'), { minLength: 1 }),
      before,
    }),
  },
  { weight: 3, arbitrary: fc.record({ op: fc.constant('resend'), command: recent }) },
)

export const sequences: fc.Arbitrary<Command[]> = fc.array(command, {
  minLength: 1,
  maxLength: 40,
  size: 'max',
})
