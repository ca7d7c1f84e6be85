import { setTimeout as sleep } from 'node:timers/promises'

/** Waits until `condition` gives something truthy, and returns that. A throw counts as "not yet". */
export async function until<A>(condition: () => A | Promise<A>, timeoutMs = 15_000) {
  const failure = new Error(`Not within ${timeoutMs} ms: ${String(condition)}`)
  const end = performance.now() + timeoutMs
  do {
    try {
      const result = await condition()
      if (result) return result
    } catch (error) {
      failure.cause = error
    }
    await sleep(10)
  } while (performance.now() < end)
  throw failure
}
