// A new client connects, and gets the first value of each of its keys from the server's local tier.
import assert from 'node:assert/strict'
import { combineLatest, firstValueFrom } from 'rxjs'
import { ratesOf } from '../rig.js'
import { serve } from '../serve.js'

export async function start({ job, rows, open, readAll, observe, assertRow, origin }) {
  const { keyCount } = job
  const cache = await open()
  await readAll(cache, keyCount)
  const connect = await serve(cache.resource)
  function call() {
    const client = connect()
    const values = Array.from({ length: keyCount }, (_, id) => client.resource('product').value$(id))
    return firstValueFrom(combineLatest(values)).finally(() => client.close())
  }
  return {
    async round({ ms }) {
      const isRight = (values) => values.every((row, id) => row.id === id)
      const run = await observe(cache, { call, isRight, callers: 1, ms })
      assertRow(run.last.result.at(-1), rows.at(keyCount - 1))
      assert.equal(origin.loads, keyCount, 'a subscription caused a load')
      return ratesOf(run, run.calls * keyCount)
    },
  }
}
