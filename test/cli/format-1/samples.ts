// What 0.1.0 was given to store in `records.json`, and so what must come back after a migration.
import * as t from 'io-ts'

export const values: Record<string, unknown> = {
  row: { id: 7, name: 'Café ☕ 😀', price: 12.5, tags: ['a', 'b'], sale: false, note: null },
  text: '}{1:v ÿ\n~="',
  illFormed: 'a\ud800b',
  empty: '',
  null: null,
  undefined: undefined,
  numbers: [0, -0, -1.5, 1e21, NaN, Infinity, -Infinity],
  bigint: -(2n ** 70n),
  date: new Date('2020-02-03T04:05:06.789Z'),
  nested: { at: [new Date(0), { gone: undefined, 'odd, name': 1n }], line: 'a\nb' },
  map: new Map<unknown, unknown>([
    ['a\n', { at: new Date(1) }],
    [2n, new Set([1, undefined, Buffer.from('x')])],
  ]),
  bytes: [Buffer.from([0, 255]), new Uint8Array([1, 2]), new Float64Array([0.5]), new Uint8Array([3]).buffer],
  proto: JSON.parse('{"__proto__":{"a":1}}'),
  large: 'x'.repeat(4200),
}

export const keptKeys: unknown[] = [
  1,
  '',
  'a:b',
  '5n',
  '~5n',
  '{x}',
  true,
  new Date(0),
  ['5n', 'a"5n', 'b\\', null],
  { '5n': 1, a: [2] },
]

export const renamedKeys: unknown[] = [7n, -8n, ['b\\', 9n, '9n'], { user: 10n, page: [-1n, null] }]

/** Each group is one key now. */
export const mergedKeys: unknown[][] = [
  [20n, 20],
  [
    [21n, 1],
    [21, 1n],
  ],
]

/** What a loader gives for a key, so that a value under the wrong key shows. */
export const labelOf = (key: unknown): string =>
  JSON.stringify(key, (_, part: unknown) => (typeof part === 'bigint' ? `bigint ${part}` : part))

export class Price {
  constructor(readonly cents: bigint | null | undefined) {}
}

export const priceCodec = new t.Type<Price, unknown, unknown>(
  'Price',
  (value) => value instanceof Price,
  (cents) => t.success(new Price(cents as bigint)),
  ({ cents }) => cents,
)

export const prices: Record<string, Price | null> = {
  some: new Price(199n),
  null: new Price(null),
  undefined: new Price(undefined),
  missing: null,
}

export const windows = {
  freshFor: '10m',
  staleFor: '20m',
  staleIfErrorFor: '1h',
  missingFor: '5m',
  jitter: 0,
}
