import { fork } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { Evidence } from '../../laws/fleet/evidence.js'
import { judge } from '../../laws/fleet/judge.js'
import { timeline } from '../../laws/fleet/timeline.js'
import { cleanUp, startCluster, startRedis, until } from '../support/index.js'

const settings = {
  freshFor: 700,
  staleFor: 500,
  staleIfErrorFor: 0,
  offlineFor: 1000,
  missingFor: 700,
  jitter: 0.1,
  refreshAhead: false,
  loadTimeout: 10_000,
  onAbandon: 'finish',
  leaseFor: 600,
  tagged: true,
}
const STALL_MS = 40
const KILLS = 3

/** The laws that a real clock can judge on a busy machine. The others bound waits, or need the store's exact order. */
const laws = [
  'no-resurrection',
  'read-your-writes',
  'bounded-lag',
  'bounded-age',
  'single-flight',
  'spread',
  'honest-writes',
  'hit-equals-miss',
  'isolation',
]

const now = () => Number(process.hrtime.bigint() / 1000n) / 1000

/** The latest line of each fact. A kill can cut the last line short. */
function factsIn(file) {
  const lines = readFileSync(file, 'utf8').split('\n').slice(0, -1)
  const facts = lines.map((line) => JSON.parse(line)).map((fact) => ({ ...fact, end: fact.end ?? Infinity }))
  return [...new Map(facts.map((fact) => [fact.id, fact])).values()]
}

/** What the store may have done for a process that was killed, or gave up, before it heard the reply. */
function unheardSteps(logged, { process, start: diedAt }, slowestMs) {
  const own = logged.filter((fact) => fact.process === process)
  const step = (start, rest) => ({
    _tag: 'StoreStep',
    id: `unheard ${start}`,
    process,
    start,
    end: diedAt + slowestMs,
    ...rest,
  })
  const writes = own.filter(({ _tag, end, error }) => _tag === 'Write' && (end === Infinity || error))
  const offered = new Set(own.map(({ commit }) => commit?.source))
  const sources = own.filter(
    ({ id, result, kind }) => (result === 'value' || kind === 'set') && !offered.has(id),
  )
  return [
    ...writes.map(({ start }) => step(start, { op: 'all', answer: 'done' })),
    ...sources.map(({ id, key, start }) =>
      step(start, {
        op: 'commit',
        key,
        answer: 'accepted',
        commit: { source: id, freshMs: settings.freshFor },
      }),
    ),
  ]
}

const servers = [
  { name: 'one server', cluster: false, start: startRedis },
  { name: 'a Cluster', cluster: true, start: async () => (await startCluster()).primaries[0] },
]

async function keepsTheLaws({ cluster, start: startServer }) {
  const { port } = await startServer()
  const folder = mkdtempSync(join(tmpdir(), 'freshet-laws-'))
  cleanUp(() => rmSync(folder, { recursive: true }))
  const processes = []
  const crashes = []

  function spawn() {
    const number = processes.length
    const file = join(folder, `${number}.jsonl`)
    writeFileSync(file, '')
    const options = JSON.stringify({ number, port, cluster, file, settings, stallMs: STALL_MS })
    const child = fork(new URL('real-process.ts', import.meta.url), [options], {
      execArgv: ['--import', 'tsx'],
    })
    const exited = once(child, 'exit')
    cleanUp(() => child.kill('SIGKILL'))
    const facts = () => factsIn(file)
    async function kill() {
      const start = now()
      child.kill('SIGKILL')
      expect(await exited).toEqual([null, 'SIGKILL'])
      // It died at some time in between, and did nothing after its last line.
      const lastSeen = Math.max(
        start,
        ...facts().map((fact) => (fact.end < Infinity ? fact.end : fact.start)),
      )
      crashes.push({
        _tag: 'Fault',
        id: `crash ${number}`,
        process: number,
        kind: 'crash',
        start: lastSeen,
        end: Infinity,
      })
    }
    processes.push({ facts, kill })
  }
  const hasRead = (process, count) =>
    until(() => process.facts().filter(({ _tag }) => _tag === 'Read').length >= count, 40_000)

  for (let count = 0; count < KILLS + 2; count++) spawn()
  for (const process of processes) await hasRead(process, 100)
  for (const victim of processes.slice(0, KILLS)) {
    await until(() => victim.facts().some(({ _tag, end }) => _tag === 'Load' && end === Infinity), 40_000)
    await victim.kill()
  }
  const killedAt = now()
  for (const survivor of processes.slice(KILLS)) {
    const served = (key) =>
      survivor
        .facts()
        .some(
          ({ keys, start, values }) => values && keys[0] === key && start > killedAt + 2 * settings.leaseFor,
        )
    await until(() => [0, 1, 2].every(served))
  }
  for (const survivor of processes.slice(KILLS)) await survivor.kill()

  const logged = processes.flatMap((process) => process.facts())
  // Redis too can be kept from running, which shows as a slow reply.
  const slowestMs = Math.max(
    ...logged.filter(({ _tag }) => _tag === 'StoreStep').map(({ start, end }) => end - start),
  )
  const unheard = crashes.flatMap((crash) => unheardSteps(logged, crash, slowestMs))
  const facts = [...logged, ...crashes, ...unheard].sort((a, b) => a.start - b.start)
  const history = {
    settings,
    processes: processes.map(() => ({ version: 1 })),
    roundTripMs: Math.max(STALL_MS, slowestMs) / 3,
    latenessMs: STALL_MS,
    settledAt: Infinity,
    closingAt: Infinity,
    facts,
  }
  const evidence = new Evidence(history)
  const verdict = judge(evidence, laws)
  expect(verdict && timeline(history, verdict)).toBeUndefined()
  expect(evidence.sightings.length).toBeGreaterThan(300)
  expect(evidence.writes.length).toBeGreaterThan(20)
  expect(evidence.steps.filter(({ answer }) => answer === 'refused').length).toBeGreaterThan(0)
}

test.each(servers)(
  'real processes on $name keep the laws while lease holders are killed',
  keepsTheLaws,
  120_000,
)
