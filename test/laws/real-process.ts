// One process of a real fleet. It makes generated calls until it is killed, and logs each fact as it happens.
import { openSync, writeSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { Cluster, Redis } from 'ioredis'
import { Actor } from '../../laws/fleet/actor.js'
import { Recorder } from '../../laws/fleet/history.js'
import { KEYS } from '../../laws/fleet/scenario.js'
import { tap } from '../../laws/fleet/tap.js'
import { createCache } from '../../src/index.js'
import { redisStore } from '../../src/redis/index.js'
import { systemClock } from '../../src/time/clock.js'
import { seededRandom } from '../../src/testing/random.js'

const { number, port, cluster, file, settings, stallMs } = JSON.parse(process.argv[2])
const random = seededRandom(number)
const pick = (choices) => choices[Math.floor(random() * choices.length)]

const log = openSync(file, 'a')
// All processes of one machine share this clock.
const now = () => Number(process.hrtime.bigint() / 1000n) / 1000
const recorder = new Recorder(now, `${number}.`, (fact) => writeSync(log, `${JSON.stringify(fact)}\n`))

// A busy machine causes faults that nobody injected, and the checker must know of them.
const faults = {}
function track(kind, present) {
  if (present) faults[kind] ??= recorder.begin({ _tag: 'Fault', process: number, kind })
  else if (faults[kind]) {
    recorder.end(faults[kind])
    delete faults[kind]
  }
}

const address = { host: '127.0.0.1', port }
const client = cluster ? new Cluster([address]) : new Redis(address)
function open(options) {
  const session = redisStore(client).open(options)
  session.notices$.subscribe(({ _tag, error, listening }) => {
    if (_tag === 'Health') track('partition', error !== undefined)
    if (_tag === 'Gap') track('lostNotice', !listening)
  })
  return tap(session, number, recorder)
}
const cache = createCache({ store: { open }, leaseFor: settings.leaseFor })

let awakeAt = now()
setInterval(() => {
  const start = awakeAt
  awakeAt = now()
  if (awakeAt - start > stallMs)
    recorder.update(recorder.begin({ _tag: 'Fault', process: number, kind: 'stall' }, 0), { start })
}, 5)

const behaviour = () => ({
  durationMs: pick([1, 5, 20, 60, 60, 400]),
  manner: 'answers',
  results: [pick(['value', 'value', 'value', 'value', 'value', 'value', 'value', 'error'])],
})
const actor = new Actor(cache, settings, 1, { process: number, recorder, clock: systemClock, behaviour })

function nextCall() {
  const key = pick(KEYS)
  const draw = random()
  if (draw < 0.8) return { _tag: 'get', key, mode: pick(['get', 'get', 'get', 'fresh']) }
  if (draw < 0.9) return { _tag: 'getMany', keys: KEYS }
  if (draw < 0.92) return { _tag: 'watch', key, stream: 'state$', forMs: 300 }
  return { _tag: 'write', key, kind: pick(['invalidate', 'invalidate', 'set', 'markStale', 'invalidateTag']) }
}

process.on('disconnect', () => process.exit())
await client.ping()
for (;;) {
  void actor.perform(nextCall())
  await sleep(random() * 30)
}
