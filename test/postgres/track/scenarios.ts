// Generated schemas, queries and writes. Keys are the numbers 1 to 4, in one of the spellings of the schema's key type.
import fc from 'fast-check'

const uuid = (n) => `abcdef00-0000-4000-8000-00000000000${n}`

/** Each spelling of a number is the same value to PostgreSQL. */
export const KEY_TYPES = {
  int: (n) => [n, `0${n}`, ` +${n}`],
  bigint: (n) => [`900719925474099${n}`, `0900719925474099${n}`],
  numeric: (n) => [n, `${n}.0`, `${n}.00`, `${n}e0`],
  text: (n) => [`it's ${n}`],
  'varchar(9)': (n) => [`k${n}`],
  'char(5)': (n) => [`k${n}`, `k${n}  `],
  'public.citext': (n) => [`k${n}`, `K${n}`],
  uuid: (n) => [uuid(n), uuid(n).toUpperCase(), uuid(n).replaceAll('-', '')],
  date: (n) => [`2020-01-0${n}`, `2020-1-${n}`],
  'public.size': (n) => [`s${n}`],
  'public.code': (n) => [n, `00${n}`],
}

export const SHARED = `
  CREATE EXTENSION citext; CREATE TYPE size AS ENUM ('s1', 's2', 's3', 's4'); CREATE DOMAIN code AS int;
  DO $$ BEGIN CREATE ROLE reader; EXCEPTION WHEN duplicate_object THEN END $$`

export const literal = (value) => (typeof value === 'number' ? value : `'${value.replaceAll("'", "''")}'`)

const VIEWS = [
  'SELECT p.id, p.n + c.n AS n FROM parent p JOIN child c ON c.parent = p.id',
  'SELECT parent AS id, n FROM child',
  'SELECT team AS id, id AS n FROM flag',
]
const FUNCTIONS = ['SELECT sum(n) FROM child WHERE parent = $1', 'SELECT sum(id) FROM flag WHERE team = $1']
const POLICIES = ['team IN (SELECT team FROM flag)', 'id IN (SELECT parent FROM child)']

/** As plpgsql, it is not inlined, and as a stable function with a constant argument it still reads when the query runs. */
const functionSql = (schema, type, body) => `
  CREATE OR REPLACE FUNCTION total(${type}) RETURNS bigint STABLE LANGUAGE plpgsql SET search_path = ${schema}, public
  AS $$ BEGIN RETURN (${body}); END $$`

export function schemaSql(schema, { type, identity, layout }, allowsGenerated) {
  const key = (n) => literal(KEY_TYPES[type](n)[0])
  const isGenerated = identity === 'DEFAULT' || allowsGenerated
  const leaves = {
    plain: ['child'],
    partitioned: ['child_low', 'child_high'],
    inherited: ['child', 'child_high'],
  }[layout]
  return `
    DROP SCHEMA IF EXISTS ${schema} CASCADE; CREATE SCHEMA ${schema}; SET LOCAL search_path = ${schema}, public;
    CREATE TABLE parent (id ${type} PRIMARY KEY, team ${type}, n int);
    CREATE TABLE flag (id int PRIMARY KEY, team ${type});
    CREATE TABLE child (id int PRIMARY KEY, parent ${type}, n int, body text,
      twice int ${isGenerated ? 'GENERATED ALWAYS AS (2 * n) STORED' : ''})
      ${layout === 'partitioned' ? 'PARTITION BY RANGE (id)' : ''};
    ALTER TABLE child ALTER body SET STORAGE EXTERNAL;
    ${
      {
        plain: '',
        partitioned: `CREATE TABLE child_low PARTITION OF child FOR VALUES FROM (0) TO (4);
        CREATE TABLE child_high PARTITION OF child DEFAULT;`,
        inherited: 'CREATE TABLE child_high (PRIMARY KEY (id)) INHERITS (child);',
      }[layout]
    }
    ${['parent', 'flag', ...leaves].map((table) => `ALTER TABLE ${table} REPLICA IDENTITY ${identity};`).join('')}
    CREATE VIEW summary AS ${VIEWS[0]};
    ${functionSql(schema, type, FUNCTIONS[0])};
    ALTER TABLE parent ENABLE ROW LEVEL SECURITY;
    CREATE POLICY visible ON parent USING (${POLICIES[0]});
    GRANT USAGE ON SCHEMA ${schema} TO reader; GRANT SELECT ON ALL TABLES IN SCHEMA ${schema} TO reader;
    INSERT INTO parent VALUES (${key(1)}, ${key(1)}, 1), (${key(2)}, ${key(1)}, 2), (${key(3)}, ${key(2)}, 1);
    INSERT INTO flag VALUES (1, ${key(1)});
    INSERT INTO child VALUES (1, ${key(1)}, 1, repeat('a', 3000)), (2, ${key(1)}, 2, 'b'), (3, ${key(2)}, 1, 'b');
    INSERT INTO ${leaves.at(-1)} VALUES (4, ${key(3)}, 3, 'b')`
}

/** Each gives a text and its values, for two keys and a small number. */
export const QUERIES = {
  lookup: (a) => ['SELECT * FROM parent WHERE id = $1', a],
  inlined: (a) => [`SELECT * FROM parent WHERE id = ${literal(a)} LIMIT 1`],
  inlinedList: (a, b) => [`SELECT id, n FROM child WHERE parent IN (${literal(a)}, ${literal(b)})`],
  list: (a) => ['SELECT id, n FROM child WHERE parent = $1', a],
  partition: (_a, _b, n) => ['SELECT id, parent, n FROM child WHERE id = $1', n],
  range: (_a, _b, n) => ['SELECT id, n FROM child WHERE id > $1', n],
  any: (a, b) => ['SELECT * FROM parent WHERE id = ANY ($1)', [a, b]],
  in: (a, b) => ['SELECT * FROM parent WHERE team IN ($1, $2)', a, b],
  either: (a, _b, n) => ['SELECT * FROM parent WHERE team = $1 OR n = $2', a, n],
  eitherRange: (a, _b, n) => ['SELECT * FROM parent WHERE team = $1 OR n > $2', a, n],
  not: (a) => ['SELECT * FROM parent WHERE NOT (id = $1)', a],
  count: () => ['SELECT count(*), sum(n) FROM child'],
  generated: (_a, _b, n) => ['SELECT id FROM child WHERE twice = $1', 2 * n],
  toasted: () => ['SELECT id, n FROM child WHERE body = $1', 'a'.repeat(3000)],
  rounded: (_a, _b, n) => ['SELECT * FROM parent WHERE n = $1::float8::int', n - 0.25],
  divided: (_a, _b, n) => ['SELECT * FROM parent WHERE n / 2 = $1', n - 1],
  cut: () => ['SELECT id, n FROM child WHERE body::varchar(1) = $1', 'a'],
  join: (a) => ['SELECT p.n, c.id FROM parent p JOIN child c ON c.parent = p.id WHERE p.id = $1', a],
  farJoin: (_a, _b, n) => [
    'SELECT p.*, c.id AS child FROM child c JOIN parent p ON c.parent = p.id WHERE c.id = $1',
    n,
  ],
  leftJoin: (a, b) => [
    'SELECT p.n, c.id FROM parent p LEFT JOIN child c ON c.parent = p.id WHERE p.id IN ($1, $2)',
    a,
    b,
  ],
  preserved: (a, b) => [
    'SELECT p.n, f.id FROM parent p LEFT JOIN flag f ON f.team = p.id AND f.team IN ($1, $2)',
    a,
    b,
  ],
  fullJoin: (a, b) => [
    'SELECT p.n, f.id FROM parent p FULL JOIN (SELECT * FROM flag WHERE team IN ($1, $2)) f ON f.team = p.id',
    a,
    b,
  ],
  antiJoin: (a, b) => [
    'SELECT * FROM parent p WHERE NOT EXISTS (SELECT FROM flag WHERE team = p.id AND team IN ($1, $2))',
    a,
    b,
  ],
  exists: (a) => [
    'SELECT * FROM parent p WHERE team = $1 AND EXISTS (SELECT FROM child WHERE parent = p.id)',
    a,
  ],
  limited: (a, b) => [
    'SELECT p.n, top.id FROM (SELECT * FROM flag ORDER BY id LIMIT 1) top JOIN parent p ON top.team = p.id WHERE p.id IN ($1, $2)',
    a,
    b,
  ],
  window: (a) => ['SELECT * FROM (SELECT id, rank() OVER (ORDER BY n) FROM parent) ranked WHERE id = $1', a],
  correlated: (a) => [
    'SELECT n, (SELECT sum(n) FROM child WHERE parent = p.id) FROM parent p WHERE id = $1',
    a,
  ],
  lateral: (a) => [
    'SELECT p.n, c.id FROM parent p LEFT JOIN LATERAL (SELECT id FROM child WHERE parent = p.id ORDER BY id LIMIT 2) c ON true WHERE p.id = $1',
    a,
  ],
  union: (a, b) => [
    `SELECT u.id, c.n FROM (SELECT id FROM parent WHERE id = $1 UNION ALL SELECT team FROM flag WHERE team <> $2) u
     LEFT JOIN child c ON c.parent = u.id`,
    a,
    b,
  ],
  subqueries: (a) => [
    `SELECT (SELECT count(*) FROM flag WHERE team = $1), (SELECT sum(n) FROM child WHERE parent = (SELECT team FROM parent ORDER BY n, id LIMIT 1) AND n > (SELECT 0 * count(*) FROM flag))`,
    a,
  ],
  subqueryResult: (a) => [
    `SELECT (SELECT 1) AS one, id, n FROM child WHERE parent = (SELECT team FROM flag ORDER BY id LIMIT 1) AND parent <> $1`,
    a,
  ],
  cte: (a) => [
    'WITH own AS MATERIALIZED (SELECT * FROM child WHERE parent = $1) SELECT own.id, p.n FROM own, parent p WHERE p.n = own.n',
    a,
  ],
  recursive: (a) => [
    'WITH RECURSIVE up AS (SELECT * FROM parent WHERE id = $1 UNION SELECT p.* FROM parent p JOIN up ON p.id = up.team) SELECT * FROM up',
    a,
  ],
  view: (a) => ['SELECT * FROM summary WHERE id = $1', a],
  function: (a) => ['SELECT total($1)', a],
  limitFunction: (a) => ['SELECT id FROM flag ORDER BY id LIMIT coalesce(total($1), 0) % 3', a],
  between: (_a, _b, n) => [`SELECT id, n FROM child WHERE id BETWEEN ${n} AND 4 AND 1.5 < n AND ${n} = id`],
  rowComparison: (a, b, n) => ['SELECT * FROM parent WHERE (team, n) IN (($1, $3), ($2, 1))', a, b, n],
  notIn: (a) => ['SELECT * FROM parent WHERE id NOT IN (SELECT team FROM flag WHERE team = $1)', a],
  except: (a, b) => [
    'SELECT id FROM parent WHERE team = $1 EXCEPT SELECT parent FROM child WHERE parent = $2',
    a,
    b,
  ],
  selfJoin: (a) => ['SELECT p.n, q.team FROM parent p JOIN parent q ON q.id = p.id WHERE p.team = $1', a],
  unusedJoin: (a) => [
    'SELECT c.id FROM child c LEFT JOIN parent p ON p.id = c.parent WHERE c.parent = $1',
    a,
  ],
  rightJoin: (a, b) => [
    'SELECT p.n, c.id FROM child c RIGHT JOIN parent p ON c.parent = p.id AND p.team = $1 WHERE p.id <> $2',
    a,
    b,
  ],
  rollup: (a, b) => [
    `SELECT g.total, f.id FROM (SELECT team, sum(n) AS total FROM parent WHERE team IN ($1, $2) GROUP BY ROLLUP (team)) g
     LEFT JOIN flag f ON f.team = g.team`,
    a,
    b,
  ],
  distinctOn: (a) => [
    'SELECT * FROM (SELECT DISTINCT ON (n) n, parent FROM child ORDER BY n, id) first WHERE parent = $1',
    a,
  ],
  twoStatements: (a) => [`SELECT 1; SELECT * FROM parent WHERE id = ${literal(a)}`],
}

/** Each gives statements for two keys, written as literals, and two small numbers. */
export const WRITES = {
  addParent: (a, b, n) => `INSERT INTO parent VALUES (${a}, ${b}, ${n})`,
  setParent: (a, _b, n) => `UPDATE parent SET n = ${n} WHERE id = ${a}`,
  moveParent: (a, b) => `UPDATE parent SET team = ${b} WHERE id = ${a}`,
  renameParent: (a, b) => `UPDATE parent SET id = ${b} WHERE id = ${a}`,
  dropParent: (a) => `DELETE FROM parent WHERE id = ${a}`,
  addChild: (a, _b, n, m) =>
    `INSERT INTO child (id, parent, n, body) VALUES (${n + m - 1}, ${a}, ${m}, repeat('a', 3000))`,
  setChild: (_a, _b, n, m) => `UPDATE child SET n = ${m} WHERE id = ${n}`,
  moveChild: (a, _b, n) => `UPDATE child SET parent = ${a} WHERE id = ${n}`,
  orphanChild: (_a, _b, n) => `UPDATE child SET parent = NULL, body = 'b' WHERE id = ${n}`,
  renumberChild: (_a, _b, n, m) => `UPDATE child SET id = ${n + m} WHERE id = ${n}`,
  setChildren: (a) => `UPDATE child SET n = n % 4 + 1 WHERE parent = ${a}`,
  dropChild: (_a, _b, n) => `DELETE FROM child WHERE id = ${n}`,
  setFlag: (a, _b, n) => `INSERT INTO flag VALUES (${n}, ${a}) ON CONFLICT (id) DO UPDATE SET team = ${a}`,
  dropFlag: (_a, _b, n) => `DELETE FROM flag WHERE id = ${n}`,
}

/** These are rarer, since each invalidates much. */
export const BIG_WRITES = {
  truncate: () => 'TRUNCATE flag',
  large: (a, b) => `
    INSERT INTO flag SELECT generate_series(100, 2700); DELETE FROM flag WHERE id >= 100;
    UPDATE child SET parent = ${b} WHERE parent = ${a}`,
  view: (_a, _b, n) => `CREATE OR REPLACE VIEW summary AS ${VIEWS[n % VIEWS.length]}`,
  function: (_a, _b, n, _m, schema, type) => functionSql(schema, type, FUNCTIONS[n % FUNCTIONS.length]),
  policy: (_a, _b, n) => `ALTER POLICY visible ON parent USING (${POLICIES[n % POLICIES.length]})`,
  column: (_a, _b, n, m) => `ALTER TABLE parent ADD COLUMN extra_${n} int DEFAULT ${m}`,
}

/** How a loader runs its query. `tenant` has another search path, and `role` is subject to the policy. */
export const WAYS = ['pool', 'callback', 'transaction', 'snapshot', 'tenant', 'role']

const small = fc.integer({ min: 1, max: 4 })
const key = fc.tuple(small, fc.nat(3))
const oneOf = (names) => fc.constantFrom(...names)

/** `only` narrows the choices, which only saves time where a certain fault is looked for. */
export function scenarios(only: Record<string, string[]> = {}) {
  const choice = (name, all) => oneOf(only[name] ?? all)
  const usualWrite = fc.oneof(
    { weight: 12, arbitrary: oneOf(Object.keys(WRITES)) },
    { weight: 1, arbitrary: oneOf(Object.keys(BIG_WRITES)) },
  )
  const write = fc.record({
    name: only.writes ? oneOf(only.writes) : usualWrite,
    schema: fc.oneof(
      { weight: 3, arbitrary: fc.constant('own') },
      { weight: 1, arbitrary: fc.constant('tenant') },
    ),
    keys: fc.tuple(key, key),
    numbers: fc.tuple(small, small),
  })
  const query = fc.record({
    name: choice('queries', Object.keys(QUERIES)),
    way: choice('ways', ['pool', 'pool', 'pool', ...WAYS]),
    keys: fc.tuple(key, key),
    number: small,
  })
  const step = fc.record({
    // `racing` reads all queries meanwhile, `during` writes in the middle of one load, and `undone` reads before a rollback.
    when: choice('times', ['alone', 'alone', 'racing', 'during', 'undone']),
    writes: fc.array(write, { minLength: 1, maxLength: 3 }),
    query: fc.nat(99),
  })
  return fc.noBias(
    fc.record({
      schema: fc.record({
        type: choice('types', Object.keys(KEY_TYPES)),
        identity: choice('identities', ['DEFAULT', 'FULL', 'FULL']),
        layout: choice('layouts', ['plain', 'plain', 'partitioned', 'inherited']),
      }),
      queries: fc.array(query, { minLength: 1, maxLength: 40, size: 'max' }),
      steps: fc.array(step, { minLength: 1, maxLength: 40, size: 'max' }),
    }),
  )
}
