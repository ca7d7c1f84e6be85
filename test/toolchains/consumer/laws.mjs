// Uses the testing and laws entries with no test runner.
import assert from 'node:assert/strict'
import fc from 'fast-check'
import { memoryStore } from 'freshet-cache'
import { checkCacheLaws, checkCodecLaws, checkStoreLaws } from 'freshet-cache/laws'
import { simulatedFleet } from 'freshet-cache/testing'
import * as t from 'io-ts'

const fleet = simulatedFleet()
let loads = 0
const spawn = () => fleet.spawn().cache.define('item', { load: () => ++loads, freshFor: '1m' })
assert.deepEqual(await fleet.clock.run(Promise.all([spawn().get(1), spawn().get(1)])), [1, 1])
await fleet.close()

await checkStoreLaws(memoryStore(), { runs: 3, seed: 1 })
await checkCodecLaws(t.string, fc.string(), { seed: 1 })
await assert.rejects(checkCodecLaws(t.string, fc.nat(), { seed: 1 }), { law: 'round-trip' })
const { histories } = await checkCacheLaws({ freshFor: '1m' }, { runs: 5, seed: 1 })
console.log(`${histories} histories`)
