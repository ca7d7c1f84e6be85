// The property of `never-wrong.ts` must fail when one of these guards is taken out of the source.
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { mutant } from '../../support/mutant.js'
import { startPostgres } from '../server.js'
import { openBench } from './never-wrong.js'
import { scenarios } from './scenarios.js'

const postgres = await startPostgres()
const USUAL = { types: ['int'], identities: ['FULL'], layouts: ['plain'], ways: ['pool'], times: ['alone'] }
const CHILD_WRITES = ['addChild', 'setChild', 'moveChild', 'dropChild']
const PARENT_WRITES = ['addParent', 'setParent', 'moveParent', 'dropParent']
const FLAG_WRITES = ['setFlag', 'dropFlag']

const NO_LOOK_AT_LOCKS = ['reads.ts', 'each.hasRows &&', 'false &&']

/** Each is a trap, the change that removes its guard, the scenarios in which to look, and any second guard. */
const TRAPS = [
  [
    'partitions that pruning hides',
    ['session.ts', "enable_partition_pruning: 'off'", "enable_partition_pruning: 'on'"],
    { layouts: ['partitioned'], queries: ['partition'], writes: CHILD_WRITES },
    NO_LOOK_AT_LOCKS,
  ],
  [
    'a plan for one value',
    ['session.ts', 'force_generic_plan', 'force_custom_plan'],
    { queries: ['lookup'], writes: PARENT_WRITES },
    NO_LOOK_AT_LOCKS,
  ],
  [
    'functions',
    ['reads.ts', 'opaqueCalls.includes(name)', 'false'],
    { queries: ['function'], writes: CHILD_WRITES },
  ],
  [
    'a call that no plan shows',
    ['reads.ts', '[...calls, ', '['],
    { queries: ['limitFunction'], writes: CHILD_WRITES },
  ],
  [
    'the search path',
    ['contexts.ts', 'JSON.stringify(context)', 'context.role'],
    { ways: ['pool', 'tenant'], queries: ['lookup'], writes: PARENT_WRITES },
  ],
  [
    'the role',
    ['contexts.ts', 'JSON.stringify(context)', 'context.searchPath'],
    { ways: ['pool', 'role'], queries: ['lookup'], writes: FLAG_WRITES },
  ],
  [
    'a session that changes',
    ['contexts.ts', 'return changesContext ||', 'return'],
    { ways: ['pool', 'tenant'], queries: ['lookup'], writes: PARENT_WRITES },
  ],
  [
    'the spellings of a number',
    ['values.ts', 'numeric: decimal', 'numeric: String'],
    { types: ['numeric'], queries: ['lookup'], writes: PARENT_WRITES },
  ],
  [
    'the spellings of a UUID',
    ['values.ts', ".replace(/[{}-]/g, '').toLowerCase()", ''],
    { types: ['uuid'], queries: ['lookup'], writes: PARENT_WRITES },
  ],
  [
    'padded text',
    ['values.ts', 'text.trim()', 'text'],
    { types: ['char(5)'], queries: ['lookup'], writes: PARENT_WRITES },
  ],
  [
    'citext',
    ['values.ts', "'bpchar'::regtype", "'public.citext'::regtype"],
    { types: ['public.citext'], queries: ['lookup'], writes: PARENT_WRITES },
  ],
  [
    'casts',
    ['selections.ts', 'return casts.every(', 'return [].every('],
    { queries: ['cut'], writes: CHILD_WRITES },
  ],
  [
    'old rows',
    ['announcer.ts', 'return [before, ', 'return ['],
    { identities: ['DEFAULT'], queries: ['list'], writes: ['moveChild'] },
  ],
  [
    'columns that are not sent',
    ['announcer.ts', 'else ids.add(columnId(table.name, name))', ''],
    { identities: ['DEFAULT'], queries: ['generated', 'toasted'], writes: CHILD_WRITES },
  ],
  [
    'a large transaction',
    ['announcer.ts', 'rowsOf.set(table, undefined)', ''],
    { queries: ['list'], writes: ['large'] },
  ],
  [
    'a transaction that began before the load',
    ['connection.ts', 'this.#owner !== owner || ', ''],
    { times: ['undone'], queries: ['lookup'], writes: PARENT_WRITES },
  ],
  [
    'an old snapshot',
    ['tracked-load.ts', "snapshot === 'kept'", 'false'],
    { ways: ['snapshot'], times: ['during'], queries: ['count'], writes: CHILD_WRITES },
  ],
  [
    'callbacks',
    ['connection.ts', "if (typeof given !== 'function') return given", 'return given'],
    { ways: ['pool', 'callback'], times: ['racing', 'alone'], queries: ['lookup', 'list'] },
  ],
  [
    'the preserved side of a join',
    ['scans.ts', "Left: ['Inner']", "Left: ['Inner', 'Outer']"],
    { queries: ['preserved'], writes: PARENT_WRITES },
  ],
  [
    'a limit below a join',
    ['scans.ts', "['Hash', 'Sort',", "['Limit', 'Subquery Scan', 'Hash', 'Sort',"],
    { queries: ['limited'], writes: FLAG_WRITES },
  ],
  [
    'the branches of a union',
    ['selections.ts', ' && !isInUnion', ''],
    { queries: ['union'], writes: CHILD_WRITES },
  ],
  [
    'a changed view',
    ['definitions.ts', /UNION ALL SELECT ev_class.*/, ''],
    { queries: ['view'], writes: ['view'] },
  ],
  [
    'a changed policy',
    ['definitions.ts', /UNION ALL SELECT polrelid.*/, ''],
    { ways: ['role'], queries: ['lookup'], writes: ['policy'] },
  ],
  ['a changed function', ['definitions.ts', 'prosrc, ', ''], { queries: ['function'], writes: ['function'] }],
  [
    'a plan of an old definition',
    ['plans.ts', '<= madeAt', '< Infinity'],
    { queries: ['view'], writes: ['view', ...FLAG_WRITES] },
  ],
]

test.for(TRAPS)('it fails without the guard against %s', async ([, guard, only, second]) => {
  const changes = [guard, ...(second ? [second] : [])].map(([file, ...rest]) => [
    `postgres/track/${file}`,
    ...rest,
  ])
  const entries = ['src/index.ts', 'src/redis/index.ts', 'src/postgres/index.ts']
  const { check } = await openBench(postgres, await mutant(changes, entries))
  const property = fc.asyncProperty(scenarios(Object.assign({}, USUAL, only)), check)
  const { errorInstance } = await fc.check(property, { seed: 1, numRuns: 10, endOnFailure: true })
  expect(errorInstance).toMatchObject({ operator: 'deepStrictEqual', actual: { result: expect.anything() } })
})
