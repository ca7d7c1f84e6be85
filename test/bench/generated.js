// Values that are unlike the product row. Each depends only on its number, so every process makes the same.
import { createHash } from 'node:crypto'

const WORDS = (
  'the of and a to in is for with on order parcel delivery return customer price stock table chair lamp ' +
  'oak wool linen frame finish measure assemble guarantee workshop season design review quality room ' +
  'light small large natural simple before after within between should would arrives includes'
).split(' ')
const NOT_ASCII = ['café', 'Zürich', '€49', '—', 'naïve', '東京', 'Київ', '🙂']
const PACKAGE_WORDS = 'core util parser stream cli plugin config loader types http test cache'.split(' ')

/** Gives a function that draws whole numbers below its argument. */
function seeded(label) {
  let state = (createHash('sha256').update(label).digest().readUInt32BE() % 2_147_483_646) + 1
  return (limit) => {
    state = (state * 48_271) % 2_147_483_647
    return Math.floor((state / 2_147_483_647) * limit)
  }
}

const oneOf = (draw, list) => list[draw(list.length)]

const OPTIONAL_FIELDS = Object.entries({
  subtitle: (draw) => `${oneOf(draw, WORDS)} ${oneOf(draw, WORDS)}`,
  barcode: (draw) => `${5_000_000_000_000 + draw(1e9)}`,
  weightGrams: (draw) => draw(40_000),
  clearance: () => true,
  replacedBy: (draw) => draw(100_000),
  warranty: (draw) => ({ years: 1 + draw(9), ...(draw(2) && { extended: true }) }),
  materials: (draw) => [oneOf(draw, WORDS), oneOf(draw, WORDS)],
  note: () => null,
  leadDays: (draw) => draw(60),
  energyClass: (draw) => 'ABCDEFG'[draw(7)],
  promotion: (draw) => ({ code: `P${draw(10_000)}`, ...(draw(2) && { percent: draw(50) }) }),
  reviewCount: (draw) => draw(5000),
})

export const SHAPE_COUNT = 2 ** OPTIONAL_FIELDS.length

/** `row` with a set of optional fields that no other `n` below `SHAPE_COUNT` has, and variants that differ. */
export function withOptionalFields(row, n) {
  const draw = seeded(`shape ${n}`)
  // An odd factor reaches every set, and keeps neighbours unlike.
  const present = (n * 2531) % SHAPE_COUNT
  const fields = OPTIONAL_FIELDS.flatMap(([name, make], bit) =>
    (present >> bit) & 1 ? [[name, make(draw)]] : [],
  )
  const variants = row.variants.map(({ colour, size, ...variant }) => ({
    ...variant,
    ...(draw(3) && { colour }),
    ...(draw(3) && { size }),
  }))
  return { ...row, variants, ...Object.fromEntries(fields) }
}

/** About 20 KB: one object keyed by ids, and one keyed by package names. */
export function dictionaries(n) {
  const draw = seeded(`dictionary ${n}`)
  const [members, packages] = [{}, {}]
  for (let entry = 0; entry < 170; entry++)
    members[`usr_${draw(2e9).toString(36)}`] = {
      role: oneOf(draw, WORDS),
      visits: draw(5000),
      active: draw(4) > 0,
    }
  for (let entry = 0; entry < 290; entry++) {
    const name = `@${draw(2e9).toString(36)}/${oneOf(draw, PACKAGE_WORDS)}-${oneOf(draw, PACKAGE_WORDS)}`
    packages[name] = `^${draw(20)}.${draw(30)}.${draw(10)}`
  }
  return { id: n, members, packages }
}

/** About 30 KB of HTML, with quotes, newlines and one word in forty that is not ASCII. */
export function page(n) {
  const draw = seeded(`page ${n}`)
  const words = (length) => Array.from({ length }, () => oneOf(draw, draw(40) ? WORDS : NOT_ASCII)).join(' ')
  const section = () =>
    `<section id="s${draw(1e6)}" class="${oneOf(draw, WORDS)}">\n\t<h2>${words(4)}</h2>\n` +
    `\t<p>${words(30 + draw(30))}, "${words(5)}".\n\t<a href="/p/${draw(1e6)}">${words(3)}</a></p>\n</section>\n`
  return { id: n, html: Array.from({ length: 70 }, section).join('') }
}

/** 30 KB that do not compress. */
export const file = (n) => ({
  id: n,
  body: createHash('shake256', { outputLength: 30_000 }).update(`file ${n}`).digest(),
})
