import { expect, test } from 'vitest'
import { conclude } from '../../src/cli/rehearse/command.js'
import { judge } from '../../src/cli/rehearse/judge.js'
import { measure } from '../../src/cli/rehearse/measure.js'
import { Origin, POOL_SIZE } from '../../src/cli/rehearse/origin.js'
import type { Performance } from '../../src/cli/rehearse/perform.js'
import { burst, usual } from '../../src/cli/rehearse/scenarios.js'

const scenario = { ...usual, name: 's', summary: '', freshForMs: 500, staleForMs: 500, traffic: burst(1) }
const load = (serial: number, startMs: number, endMs: number, key = 'a') => ({
  serial,
  key,
  host: serial,
  startMs,
  endMs,
})
const read = (serial: number, startMs: number, endMs: number) => ({
  key: 'a',
  startMs,
  endMs,
  row: { key: 'a', serial },
})
const lawful = {
  startMs: 100,
  loads: [load(0, 0, 10), load(1, 600, 650)],
  reads: [read(0, 0, 11), read(0, 599, 600), read(1, 700, 702)],
  struck: undefined,
}
const broken = (changes: Partial<Performance>) =>
  judge({ ...lawful, ...changes }, scenario).flatMap(({ law, broken }) => (broken ? law : []))

test('a lawful run breaks nothing', () => {
  expect(broken({})).toEqual([])
})

test.for<[string, Partial<Performance>]>([
  ['single-flight', { loads: [...lawful.loads, load(2, 640, 690)] }],
  ['progress', { reads: [{ key: 'a', startMs: 200, endMs: 300, error: 'boom' }] }],
  ['progress', { loads: [load(0, 0, 10), load(1, 4000, 4050)], reads: [], struck: { endMs: 1, victim: 0 } }],
  ['hit-equals-miss', { loads: [load(0, 0, 10, 'b'), load(1, 600, 650)] }],
  ['bounded-age', { reads: [...lawful.reads, read(0, 1100, 1101)] }],
  ['stale-never-waits', { reads: [read(1, 599, 651)] }],
])('the judge notices a run that breaks %s', ([law, changes]) => {
  expect(broken(changes)).toEqual([law])
})

test('a read that waits for the origin after a restart breaks survives-restart', () => {
  const restart = { ...scenario, staleForMs: 0, fault: { _tag: 'Restart', atMs: 0, downMs: 0 } } as const
  const verdicts = judge({ ...lawful, reads: [read(1, 599, 651)] }, restart)
  expect(verdicts.filter(({ broken }) => broken).map(({ law }) => law)).toEqual(['survives-restart'])
})

test('a broken law fails the rehearsal and is named', () => {
  const run = { ...lawful, loads: [...lawful.loads, load(2, 640, 690)] }
  const results = [{ contender: 'Freshet', ...measure(run), laws: judge(run, scenario) }]
  const { ok, text } = conclude([{ scenario: 's', summary: '', store: 'embedded', loadMs: 50, results }])
  expect(ok).toBe(false)
  expect(text).toContain('Freshet BROKE single-flight: two loads of a ran at once')
})

test('the figures leave out the warming up, and count only loads that overlap as concurrent', () => {
  const loads = [...lawful.loads, load(2, 641, 652), load(3, 653, 655)]
  expect(measure({ ...lawful, loads })).toMatchObject({
    reads: 2,
    originLoads: 3,
    peakConcurrency: 2,
    p50Ms: 1,
    p99Ms: 2,
  })
})

test('the origin makes loads beyond its pool wait for a connection', async () => {
  const origin = new Origin()
  origin.loadMs = 30
  await Promise.all(Array.from({ length: POOL_SIZE + 1 }, () => origin.load('a', 0)))
  expect(origin.loads.at(-1)!.endMs - origin.loads[0]!.endMs).toBeGreaterThan(25)
})
