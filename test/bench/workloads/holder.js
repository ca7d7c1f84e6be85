// The other process of `waiter`. It loads a key slowly, and stamps the row with the load's end.
import { setTimeout } from 'node:timers/promises'
import { hostNow } from '../measure.js'

export async function start({ rows, origin, open }) {
  const cache = await open()
  return {
    /** Resolves once the load has begun. */
    begin: ({ id, loadMs }) =>
      new Promise((resolve, reject) => {
        origin.row = async () => {
          resolve()
          await setTimeout(loadMs)
          return { ...rows.at(id), loadedAt: hostNow() }
        }
        cache.get(id).catch(reject)
      }),
  }
}
