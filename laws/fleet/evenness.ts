import { type Clock, createCache, memoryStore, type Session } from '../../src/index.js'
import { seededRandom } from '../../src/testing/random.js'
import { virtualClock } from '../../src/testing/virtual-clock.js'
import { LawViolation } from '../violation.js'
import { Recorder } from './history.js'
import { PREFIX, type Settings } from './scenario.js'
import type { Parts } from './simulate.js'
import { tap } from './tap.js'

const SAMPLES = 1000
/** An even spread strays this far from the diagonal once in 10^9 tries (the Dvoretzky-Kiefer-Wolfowitz bound). */
const TOLERANCE = Math.sqrt(Math.log(2e9) / (2 * SAMPLES))

/** The half of `spread` that no short history can show: that many deadlines cover the jitter range evenly. */
export async function checkEvenness(
  { freshFor, jitter }: Settings,
  seed: number,
  parts: Parts,
): Promise<void> {
  const spanMs = freshFor * jitter
  if (!(spanMs >= 1 && spanMs < Infinity)) return
  const clock = virtualClock()
  const recorder = new Recorder(() => clock.now())
  const store = (parts.store ?? ((time: Clock) => memoryStore({ clock: time })))(clock)
  const open = (): Session => tap(store.open({ prefix: PREFIX, clock }), 0, recorder)
  const cache = (parts.createCache ?? createCache)({ store: { open }, clock, random: seededRandom(seed) })
  const numbers = cache.define('thing', { load: (key: number) => key, freshFor, jitter })
  await clock.run(numbers.getMany(Array.from({ length: SAMPLES }, (_, key) => key)))
  await clock.run(cache.close())

  const cuts = recorder.facts
    .flatMap((fact) =>
      fact._tag === 'StoreStep' && fact.commit ? (freshFor - fact.commit.freshMs) / spanMs : [],
    )
    .sort((a, b) => a - b)
  const stray = Math.max(...cuts.map((cut, rank) => Math.abs(cut - (rank + 0.5) / cuts.length)))
  if (stray <= TOLERANCE + 2 / spanMs) return
  const detail = `${cuts.length} deadlines stray from an even spread by ${Math.round(stray * 100)}% of the jitter range.`
  throw new LawViolation('spread', detail, seed)
}
