import assert from 'node:assert/strict'
import { deflateRawSync } from 'node:zlib'
import { dictionaries, file, page, SHAPE_COUNT, withOptionalFields } from './generated.js'

const GOODS = ['Oak desk', 'Wool throw', 'Desk lamp', 'Café table', 'Bookcase', 'Linen chair', 'Floor mirror']
const COLOURS = ['natural', 'charcoal', 'sage', 'ochre', 'off-white']
const CITIES = ['Leeds', 'Porto', 'Zürich', 'Ghent', 'Turin', 'Aarhus']
const LABELS = ['sale', 'new', 'handmade', 'flat-pack', 'outdoor', 'recycled']

/** How many variants bring a row to each size, and how many different rows there are of it. */
const SIZES = {
  '50B': { variants: undefined, templates: 64 },
  '1KB': { variants: 4, templates: 64 },
  '100KB': { variants: 850, templates: 4 },
  '5MB': { variants: 42_000, templates: 1 },
}

const asJson = (value) => JSON.parse(JSON.stringify(value))

const pick = (list, n) => list[n % list.length]

function product(n, variants, dates) {
  const name = `${pick(GOODS, n)} ${n}`
  if (variants === undefined) return { id: n, name, stock: n % 40, active: n % 5 > 0 }
  const day = (days) => {
    const date = new Date(Date.UTC(2024, 0, days, n % 24))
    return dates ? date : date.toISOString()
  }
  return {
    id: n,
    name,
    stock: n % 40,
    active: n % 5 > 0,
    sku: `FR-${(n * 7919 + 100_000).toString(36).toUpperCase()}`,
    description: `${name} in ${pick(COLOURS, n)}, made in ${pick(CITIES, n)}. Ships in two parcels and has a five-year guarantee.`,
    price: { amount: 1999 + n * 250, currency: 'EUR', discount: n % 3 === 0 ? 0.15 : null },
    rating: 3 + (n % 20) / 10,
    labels: [pick(LABELS, n), pick(LABELS, n + 1), pick(LABELS, n + 3)],
    seller: {
      id: 500 + n,
      name: `${pick(CITIES, n)} Workshop`,
      verified: n % 4 > 0,
      address: { street: `${n + 1} Mill Lane`, city: pick(CITIES, n), postcode: `${10_000 + n * 37}` },
    },
    // The length varies, so that no contender gains from where one size falls among Redis's size classes.
    variants: Array.from({ length: variants + (n % 3) - 1 }, (_, v) => ({
      sku: `V-${n}-${v}`,
      colour: pick(COLOURS, n + v),
      price: 1999 + ((v * 150) % 9000),
      inStock: (n + v) % 4 > 0,
      size: { width: 40 + (v % 90), height: 72.5, unit: 'cm' },
    })),
    createdAt: day(n),
    updatedAt: day(n + 200),
  }
}

/** A class whose own properties are all of its state. */
export class Money {
  constructor(amount, currency) {
    this.amount = amount
    this.currency = currency
  }
}

const withMoney = (row) => ({
  ...row,
  price: new Money(row.price.amount, 'EUR'),
  shipping: new Money(495 + row.stock, 'EUR'),
})

/** For each kind of data, how many different rows there are and how to make one. */
const DATA = {
  products: ({ size, dates }) => [SIZES[size].templates, (n) => product(n, SIZES[size].variants, dates)],
  classes: () => [64, (n) => withMoney(product(n, 4))],
  shapes: () => [SHAPE_COUNT, (n) => withOptionalFields(product(n, 4), n)],
  dictionaries: () => [500, dictionaries],
  text: () => [64, page],
  bytes: () => [64, file],
}

/** Bytes may come back as a Buffer or as a plain Uint8Array. */
const withBase64 = (row) => {
  assert.ok(row.body instanceof Uint8Array, 'the body should be bytes')
  return { ...row, body: Buffer.from(row.body).toString('base64') }
}

function valuesIn(value) {
  if (value instanceof Uint8Array) return [value]
  if (value instanceof Date) return valuesIn(value.getTime())
  if (typeof value === 'object' && value !== null) return Object.values(value).flatMap(valuesIn)
  return [Buffer.from(String(value))]
}

/** A floor for a row's length in any format: its values alone, with no names or structure, compressed. */
const leastBytesOf = (row) => deflateRawSync(Buffer.concat(valuesIn(row))).length

/** The rows that every contender caches. `jsonBytes` and `leastBytes` are means over a sample. */
export function rowsOf(job) {
  const [count, make] = DATA[job.data](job)
  const templates = Array.from({ length: count }, (_, n) => make(n))
  const comparable = job.data === 'bytes' ? withBase64 : (row) => row
  const at = (id) => ({ ...templates[id % count], id })
  const sample = templates.slice(0, 64)
  const mean = (measure) => sample.reduce((sum, row) => sum + measure(row), 0) / sample.length
  return {
    at,
    jsonBytes: mean((row) => Buffer.byteLength(JSON.stringify(comparable(row)))),
    leastBytes: mean(leastBytesOf),
    /** Only an `exact` contender must give Dates and class instances back as such. The others may give their JSON. */
    assertSame(actual, expected, exact) {
      const [got, wanted] = [actual, expected].map(comparable)
      if (exact) assert.deepEqual(got, wanted)
      else assert.deepEqual(asJson(got), asJson(wanted))
    },
  }
}

/** An io-ts codec that checks every field of a row of 1 KB or more. */
export async function productCodec() {
  const t = await import('io-ts')
  return t.type({
    id: t.number,
    name: t.string,
    stock: t.number,
    active: t.boolean,
    sku: t.string,
    description: t.string,
    price: t.type({ amount: t.number, currency: t.string, discount: t.union([t.number, t.null]) }),
    rating: t.number,
    labels: t.array(t.string),
    seller: t.type({
      id: t.number,
      name: t.string,
      verified: t.boolean,
      address: t.type({ street: t.string, city: t.string, postcode: t.string }),
    }),
    variants: t.array(
      t.type({
        sku: t.string,
        colour: t.string,
        price: t.number,
        inStock: t.boolean,
        size: t.type({ width: t.number, height: t.number, unit: t.string }),
      }),
    ),
    createdAt: t.string,
    updatedAt: t.string,
  })
}

export const CATEGORIES = 100

export const categoryOf = (id) => `category-${id % CATEGORIES}`

export const tagsOf = (id) => [categoryOf(id), 'products']
