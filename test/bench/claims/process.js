// One process of an application. It runs the calls that its parent sends.
import { setTimeout as sleep } from 'node:timers/promises'
import { CACHES } from './caches.js'

const cache = await CACHES[process.argv[2]](Number(process.argv[3]))
let loads = 0

/** Its loader gives `value` after `loadMs`, or else the value of `part`. */
function get({ key, value, part, loadMs = 0, freshMs = 600_000, tags }) {
  const load = async () => {
    loads++
    await sleep(loadMs)
    return part ? get(part) : value
  }
  return cache.get(key, load, freshMs, tags)
}

const calls = { ...cache, get, loads: () => loads }
const answer = async ({ id, name, argument }) => process.send({ id, result: await calls[name](argument) })
process.on('message', (call) => void answer(call))
process.on('disconnect', () => process.exit())
process.send({ id: 0 })
