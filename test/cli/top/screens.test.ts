import { expect, test } from 'vitest'
import { amount, percent, size, sparkline } from '../../../src/cli/top/format.js'
import { afterKey } from '../../../src/cli/top/keys.js'
import type { Snapshot } from '../../../src/cli/top/monitor.js'
import { Roster } from '../../../src/cli/top/roster.js'
import { type Position, screen, type Source } from '../../../src/cli/top/screens.js'
import { paint, widthOf } from '../../../src/cli/top/text.js'
import type { Activity, Report, ResourceReport } from '../../../src/control/report/report.js'

const COUNTS =
  'localHits storeHits staleHits misses loads failedLoads writes evictions undecodable runningLoads queuedLoads'
const IDLE = Object.fromEntries(COUNTS.split(' ').map((name) => [name, 0])) as Activity

const resource = (
  name: string,
  activity: Partial<Activity> = {},
  loadTimes: [number, number][] = [],
): ResourceReport => ({
  name,
  version: '1',
  definedBy: 'define',
  originLagMs: 0,
  activity: { ...IDLE, loadLimit: 10, ...activity },
  loadTimes,
})

function hear(
  roster: Roster,
  host: string,
  seconds: number,
  resources: ResourceReport[],
  rest: Partial<Report> = {},
) {
  const local = { entries: 1, bytes: 1, maxEntries: 10, maxBytes: 10 }
  const answer = {
    uptimeMs: seconds * 1000,
    store: { healthy: true, pendingWrites: 0 },
    local,
    resources,
    ...rest,
  }
  roster.hear({ from: { id: host, host, pid: 1, release: '1.0.0' }, round: seconds, answer }, 0)
}

function sourceOf(roster: Roster, rest: Partial<Snapshot> = {}): Source {
  const snapshot: Snapshot = {
    server: 'redis:6379',
    prefix: 'shop',
    filter: '',
    at: new Date(0).toISOString(),
    everyMs: 1000,
    error: null,
    total: roster.total(),
    disabled: { all: false, resources: [], except: [] },
    resources: roster.resources().map((row) => ({ ...row, disabled: false })),
    processes: roster.processes(0),
    unheard: 0,
    redis: null,
    redisError: null,
    ...rest,
  }
  return {
    snapshot,
    series: () => [snapshot.total, undefined],
    processesOf: (name) => roster.processes(0, name),
  }
}

const START: Position = { screen: 'overview', sort: 'reads', selected: undefined, cursor: 0 }
const show = (source: Source, position = START, columns = 80, rows = 24) =>
  paint(screen(source, position, { columns, rows }), false)

test("rates go by each process's own clock, and what it did before top began does not count", () => {
  const roster = new Roster()
  hear(roster, 'a', 100, [resource('x', { localHits: 9000, loads: 500 }, [[900, 500]])])
  hear(roster, 'a', 102, [
    resource('x', { localHits: 9120, misses: 40, loads: 540 }, [
      [900, 500],
      [5, 40],
    ]),
  ])
  hear(roster, 'b', 1, [])
  const busy = { storeHits: 15, misses: 5, loads: 5, failedLoads: 2, queuedLoads: 3 }
  hear(roster, 'b', 2, [
    { ...resource('x', busy, [[50, 5]]), kinds: { user: { ...IDLE, ...busy, loadLimit: 1 } } },
  ])
  hear(roster, 'b', 1, [resource('late')])
  hear(roster, 'new', 50, [resource('x', { localHits: 1e6 })])
  const figures = {
    readsPerSecond: 100,
    localHitRatio: 0.6,
    storeHitRatio: 0.15,
    loadsPerSecond: 25,
    errorsPerSecond: 2,
  }
  expect(roster.total()).toMatchObject(figures)
  expect(roster.resources()).toMatchObject([
    { name: 'x', processes: 3, ...figures, loadP50Ms: 5, loadP95Ms: 50, queuedLoads: 3, loadLimit: 30 },
    { name: 'x:user', readsPerSecond: 20 },
  ])
})

test('a process that misses three rounds is silent and counts for nothing, and is forgotten after five minutes', () => {
  const roster = new Roster()
  for (const seconds of [1, 2]) hear(roster, 'a', seconds, [resource('x', { misses: seconds })])
  const after = (now: number) => (
    roster.endRound(now),
    [roster.processes(now)[0]?.health, roster.total().readsPerSecond]
  )
  expect([0, 1000, 2000].map(after)).toEqual(Array(3).fill(['ok', 1]))
  expect(after(3000)).toEqual(['silent', null])
  expect(after(301_000)).toEqual([undefined, null])
})

const ODD = [
  '商品カタログの価格と在庫の一覧表',
  'a\x1b[2J\nb\u202E\u009B',
  '🛒'.repeat(30),
  'e\u0301'.repeat(40),
  `Long${'x'.repeat(190)}End`,
]

function largeFleet() {
  const roster = new Roster()
  const names = [...ODD, ...Array.from({ length: 195 }, (_, index) => `resource${index}`)]
  for (let process = 0; process < 50; process++)
    for (const seconds of [1, 2]) {
      const activityOf = (index: number) => ({
        localHits: seconds * (200 - index) ** 3,
        failedLoads: index === 199 ? seconds : 0,
      })
      const store = { healthy: true, pendingWrites: process === 49 ? 12 : 0 }
      hear(
        roster,
        ODD[process] ?? `web-${process}`,
        seconds,
        names.map((name, index) => resource(name, activityOf(index))),
        { store },
      )
    }
  const shares = names.map((name) => ({ name, keys: 5, bytes: 1e9 }))
  const usage = {
    usedBytes: 2e11,
    maxBytes: null,
    evictedKeys: 0,
    keys: 1000,
    sampledKeys: 1000,
    exact: true,
  }
  return sourceOf(roster, { redis: { ...usage, shares, denied: ['MEMORY'], listeners: 51, otherCaches: [] } })
}
const large = largeFleet()

test.for(['overview', 'resource', 'processes', 'redis'] as const)(
  'the %s of a large fleet with odd names fits any terminal',
  (name) => {
    for (const [columns, rows] of [
      [80, 24],
      [200, 60],
      [40, 12],
      [10, 3],
      [1, 1],
    ]) {
      const lines = show(large, { ...START, screen: name, selected: ODD[4] }, columns, rows).split('\n')
      expect(lines).toHaveLength(rows)
      expect(lines.filter((line) => widthOf(line) > columns || /\p{C}/u.test(line))).toEqual([])
    }
  },
)

test('at 80 columns it has every figure, and trouble shows although its row does not', () => {
  const text = show(large)
  expect(text).toMatch(/RESOURCE ↓\d+ +TREND READS\/s LOCAL REDIS LOADS\/s +P95 LIMIT QUEUE ERR\/s/)
  expect(text).toContain('! Loads fail: resource194 (50/s)')
  expect(text).toMatch(/PROCESS.*\n web-49:1 +owes 12/)
  expect(text).toMatch(/ Longx+…x+End /)
  expect(text).toContain('Redis: 186 GiB used')
  expect(show(large, { ...START, screen: 'redis' })).toContain(
    "Redis denies MEMORY, so sizes are the records' lengths",
  )
})

test('the keys reach every row and screen', () => {
  const after = (...keys: string[]) =>
    show(
      large,
      keys.reduce((position, key) => afterKey(position, key, large.snapshot), START),
    )
  expect(after('end', 'down', 'up')).toMatch(/RESOURCE ↑\d+ [^]*›resource193 /)
  expect(after('s', 's', 's', 's', 'return')).toMatch(/^resource194\n/m)
  expect(after('p', 'end')).toContain('web-48:1')
  expect(after('p', 'end', 'up')).not.toBe(after('p', 'end'))
  expect(after('r', 'end', 'escape')).toBe(after())
})

test('figures are short, and rounding hides neither a miss nor an error', () => {
  expect([0, 0.01, 9.96, 999.6, 1234, 2e6, null].map(amount)).toEqual([
    '0',
    '<0.1',
    '10',
    '1k',
    '1.2k',
    '2M',
    '–',
  ])
  expect([0, 0.001, 0.5, 0.9999, 1].map(percent)).toEqual(['0%', '<1%', '50%', '99.9%', '100%'])
  expect([999, 1000, 5 * 2 ** 20].map(size)).toEqual(['999 B', '1 KiB', '5 MiB'])
  expect(sparkline([0, 1, null, 1000], 5)).toBe(' ▁▂ ▇')
  expect(['商品', '🛒', 'e\u0301'].map(widthOf)).toEqual([4, 2, 1])
})
