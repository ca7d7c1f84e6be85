// Generated histories of the switch, with faults. The origin changes all the time and nobody invalidates, so the
// numbers in a value say when it and each of its parts were loaded.
import { expect, test } from 'vitest'
import { switchRig } from './switch-rig.js'

const HISTORIES = Number(process.env.FRESHET_SWITCH_HISTORIES ?? 25)
const STEPS = 40
const WITHIN_MS = 3000
/** The names whose switch stops each resource. */
const BUILT_FROM = {
  prices: ['price'],
  pages: ['page', 'price'],
  sites: ['site', 'page', 'price'],
  stock: ['stock'],
}
const NAMES = ['price', 'page', 'site', 'stock']

async function check(seed: number, counts: { off: number; enabled: number; hits: number }) {
  const rig = switchRig(seed, (part, price) => [price, part].flat())
  const { clock, random, server, origin, weather, run } = rig
  const pick = <A>(items: readonly A[]): A => items[Math.floor(random() * items.length)]
  const options = pick([{}, { staleFor: '1h' }, { freshFor: '2s', staleFor: '1h', staleIfErrorFor: '1h' }])
  weather.vouches = random() < 0.7
  origin.loadMs = pick([0, 30])
  const processes = [rig.start(options), rig.start(options)]
  const old = rig.startOld()
  /** `since` is when the change resolved, and no value below `floor` may be served after an `enable`. */
  const model = Object.fromEntries(NAMES.map((name) => [name, { off: false, since: 0, floor: 0 }]))
  const log: string[] = []

  async function read(process, isNew = false) {
    const resource = pick(Object.keys(BUILT_FROM))
    const [now, current, key] = [clock.now(), ++origin.price, pick([1, 2])]
    const loadedAt = [await run(process[resource].get(key))].flat()
    log.push(`${now}: ${resource} ${key} is ${loadedAt.join()} of ${current}`)
    if (loadedAt[0] < current) counts.hits++
    for (const [depth, name] of BUILT_FROM[resource].entries()) {
      const { off, since, floor } = model[name]
      if (!isNew && now < since + WITHIN_MS) continue
      if (off || floor > 0) counts[off ? 'off' : 'enabled']++
      const oldest = Math.min(...loadedAt.slice(0, depth + 1))
      expect(oldest, `seed ${seed}\n${log.join('\n')}`).toBeGreaterThanOrEqual(off ? current : floor)
    }
  }

  async function turn(off: boolean) {
    const name = pick([...NAMES, 'price', undefined])
    const floor = ++origin.price
    await run(pick(processes).cache[off ? 'disable' : 'enable'](name))
    log.push(`${clock.now()}: ${off ? 'disabled' : 'enabled'} ${name}`)
    for (const each of name ? [name] : NAMES)
      if (model[each].off !== off) model[each] = { off, since: clock.now(), floor }
  }

  /** A process that first reads right after a loss cannot know what the others have yet to restore. */
  async function lose(how: () => unknown) {
    const process = pick(processes)
    await read(process)
    await how()
    for (let reads = 0; reads < 3; reads++) await read(process)
    await clock.advance(WITHIN_MS)
  }

  const steps = {
    disable: () => turn(true),
    enable: () => turn(false),
    read: () => read(pick(processes)),
    async readAll() {
      for (const process of [...processes, ...processes]) await read(process)
    },
    readOld: () => run(old[pick(Object.keys(BUILT_FROM))].get(pick([1, 2]))),
    start: () => (processes.push(rig.start(options)), read(processes.at(-1), true)),
    wait: () => clock.advance(pick([10, 700, WITHIN_MS, WITHIN_MS, 35_000])),
    loseNotices: () => (weather.notice = pick([() => [], () => [0], () => [0]])),
    flush: () => lose(() => server.flush()),
    evict: () => lose(rig.evictSwitch),
    failOver: () => lose(() => rig.failOver(pick([0, 500, 5000]))),
    async cutOff() {
      const { network } = pick(processes)
      network.partition()
      await clock.advance(pick([100, 2000]))
      network.heal()
      await clock.advance('2s')
    },
  }
  const usual = ['disable', 'enable', 'read', 'readAll', 'readAll', 'readOld', 'wait', 'wait']
  for (let step = 0; step < STEPS; step++) {
    const name = pick(random() < 0.6 ? usual : Object.keys(steps))
    log.push(`${clock.now()}: ${name}`)
    await steps[name]()
  }

  await clock.advance(WITHIN_MS)
  for (const { cache, stock } of [...processes, rig.start()]) {
    await run(stock.get(1))
    const off = NAMES.filter((name) => model[name].off).sort()
    expect(cache.stats().disabled.resources, `seed ${seed}\n${log.join('\n')}`).toEqual(off)
  }
  await rig.close()
}

test('a disabled value is not served, none from before an enable comes back, and the fleet agrees', async () => {
  const counts = { off: 0, enabled: 0, hits: 0 }
  for (let seed = 1; seed <= HISTORIES; seed++) await check(seed, counts)
  expect(Math.min(...Object.values(counts))).toBeGreaterThan(2 * HISTORIES)
}, 600_000)
