import { Binary, Decimal128, Long, ObjectId, UUID } from 'bson'
import Decimal from 'decimal.js'
import { DateTime, Duration } from 'luxon'
import pg from 'pg'
import { DataTypes, Op, Sequelize } from 'sequelize'
import { describe, expect, test, vi } from 'vitest'
import { redisStore } from '../../src/redis/index.js'
import { define, fleetOn } from '../core/rig.js'
import { connect, startRedis, until } from '../support/index.js'
import { refusal } from './refusal.js'

const server = await startRedis()
let prefixes = 0

/** The same resource in two caches that share a Redis. */
function pair(types, load) {
  const start = fleetOn(() => redisStore(connect(server)), { types, prefix: `p${prefixes++}` })
  return [start(), start()].map((cache) => cache.define('item', { load, freshFor: '1h' }))
}

const parsed = (oid, text) => pg.types.getTypeParser(oid)(text)
const PostgresInterval = parsed(1186, '1 day').constructor

// It never connects: rows are built as a query builds them.
const sequelize = new Sequelize({ dialect: 'postgres', dialectModule: pg })
const Post = sequelize.define('Post', { title: DataTypes.STRING }, { timestamps: false })
const User = sequelize.define(
  'User',
  { name: DataTypes.STRING, password: DataTypes.STRING, bornAt: DataTypes.DATE },
  { timestamps: false },
)
User.hasMany(Post)
User.prototype.toJSON = function () {
  return { name: this.name }
}
const AS_QUERIED = { isNewRecord: false, raw: true }
const user = (id) =>
  User.build(
    { id, name: 'ann', password: 'secret', bornAt: new Date(5), Posts: [{ id: 2, title: 'Tea' }] },
    { ...AS_QUERIED, include: [Post] },
  )

const types = {
  Decimal: {
    is: (x) => Decimal.isDecimal(x),
    encode: (x) => x.toJSON(),
    decode: (text) => new Decimal(text),
  },
  ObjectId: { is: (x) => x instanceof ObjectId, encode: String, decode: (hex) => new ObjectId(hex) },
  UUID: { is: (x) => x instanceof UUID, encode: String, decode: (text) => new UUID(text) },
  Decimal128: { is: (x) => x instanceof Decimal128, encode: String, decode: (text) => new Decimal128(text) },
  Long,
  DateTime: {
    is: (x) => DateTime.isDateTime(x),
    encode: (x) => [x.toMillis(), x.zoneName, x.locale],
    decode: ([ms, zone, locale]) => DateTime.fromMillis(ms, { zone, locale }),
  },
  Duration: {
    is: (x) => Duration.isDuration(x),
    encode: (x) => x.toObject(),
    decode: (units) => Duration.fromObject(units),
  },
  PostgresInterval,
  User: {
    is: (x) => x instanceof User,
    encode: (x) => x.get({ plain: true }),
    decode: (row) => User.build(row, { ...AS_QUERIED, include: [Post] }),
  },
}

const hex = (n) => String(n).repeat(24)
const paris = (day) => DateTime.fromISO(`2024-03-2${day}T12:00`, { zone: 'Europe/Paris', locale: 'fr' })

/** Each has a name, makes different instances of 1 and 2, and uses an instance's methods. */
const cases = [
  ['Decimal', (n) => new Decimal(`${n}.000000000000000001`), (x) => x.plus(x).toString()],
  ['Decimal', (n) => new Decimal(n === 1 ? '-0' : '0'), (x) => x.isNegative()],
  ['ObjectId', (n) => new ObjectId(hex(n)), (x) => [x.toHexString(), x.getTimestamp()]],
  ['UUID', (n) => new UUID(`${hex(n)}00000000`), (x) => x.toHexString()],
  ['Decimal128', (n) => new Decimal128(`${n}.10`), (x) => x.toString()],
  ['Long', (n) => Long.fromBigInt(2n ** 60n + BigInt(n)), (x) => x.add(1).toBigInt()],
  ['DateTime', paris, (x) => [x.plus({ days: 14 }).toISO(), x.monthLong, x.weekNumber]],
  ['Duration', (n) => Duration.fromObject({ months: n, hours: 36 }), (x) => x.negate().toISO()],
  ['PostgresInterval', (n) => parsed(1186, `${n} mons 3 days 04:05:06.7`), (x) => x.toPostgres()],
  [
    'User',
    user,
    (x) => [x.id, x.bornAt, x.Posts[0].get('title'), x.isNewRecord, x.changed(), JSON.stringify(x)],
  ],
]

describe.each(cases)('%s (%#)', (name, make, use) => {
  test('works in a key and in a value, in the process that loaded it and in another', async () => {
    const load = vi.fn(({ by }) => ({ rows: [{ by }] }))
    const [a, b] = pair(types, load)
    for (const items of [a, a, b, b]) {
      for (const n of [1, 2]) {
        const [{ by }] = (await items.get({ by: make(n) })).rows
        expect([by.constructor.name, use(by)]).toEqual([name, use(make(n))])
      }
    }
    expect(load).toHaveBeenCalledTimes(2)

    // Some methods leave a cache inside the instance, which must not make it another key.
    const used = make(1)
    use(used)
    await b.invalidate({ by: used })
    await until(() => a.peek({ by: make(1) })._tag === 'Expired')
  })

  test.each(['key', 'value'])(
    'is refused in a %s without its entry, with advice that works',
    async (place) => {
      const read = (known) =>
        define({ load: (key) => (place === 'key' ? key : [make(1)]) }, { types: known }).items.get(
          place === 'key' ? [make(1)] : 1,
        )
      const { message } = await read({}).catch((error) => error)
      expect(message).toContain(`${place}[0] is an instance of ${String(name)}`)
      expect(message).toContain(`${String(name)}: { is:`)
      expect(message).not.toMatch(/\.\.\.|secret/)
      const offersClass = message.includes(`types: { ${String(name)} }`)
      // In a value, a Duration that is registered alone leads to the same advice for its Locale.
      const Locale = place === 'value' ? { Locale: Duration.fromMillis(0).loc.constructor } : {}
      const [back] = await read(
        offersClass ? { [name]: make(1).constructor, ...Locale } : { [name]: types[name] },
      )
      expect(use(back)).toEqual(use(make(1)))
    },
  )
})

test('a row of what pg parses needs only its interval registered', async () => {
  const row = () => ({
    bytea: parsed(17, '\\x00ff'),
    bigint: parsed(20, '9007199254740993'),
    point: parsed(600, '(1.5,2)'),
    floats: parsed(1022, '{{1.1,NaN},{-Infinity,NULL}}'),
    timestamp: parsed(1184, '2024-01-02 03:04:05.678+01'),
    never: parsed(1184, 'infinity'),
    intervals: parsed(1187, '{"1 day","00:00:00"}'),
    jsonb: parsed(3802, '{"__proto__":{"a":[1e400]}}'),
  })
  for (const items of pair({ PostgresInterval }, row)) expect(await items.get(1)).toStrictEqual(row())
})

test("a reader who changes an entity or a Binary changes nobody else's", async () => {
  const [a, b] = pair({ ...types, Binary }, () => [user(1), new Binary(Buffer.from('ab'))])
  for (const items of [a, a, b, b]) {
    const [entity, binary] = await items.get(1)
    expect([entity.name, entity.Posts.length, binary.toString('utf8')]).toEqual(['ann', 1, 'ab'])
    entity.name = 'bob'
    entity.Posts.pop()
    binary.buffer.fill(0)
    expect(entity.changed()).toEqual(['name'])
  }
})

test("Sequelize's operators in a key are refused, and not dropped", async () => {
  const [items] = pair(types, (where) => where)
  await expect(items.get({ [Op.or]: [{ owner: 1 }] })).rejects.toEqual(refusal('InvalidKey', 'Symbol(or)'))
})
