import { onTestFinished, TestRunner } from 'vitest'

const afterFile: (() => unknown)[] = []

/** Runs `end` after the current test or, outside a test, after the file. The latest runs first. */
export function cleanUp(end: () => unknown) {
  if (TestRunner.getCurrentTest())
    onTestFinished(async () => {
      await end()
    })
  else afterFile.unshift(end)
}

export async function cleanUpFile() {
  for (const end of afterFile.splice(0)) await end()
}

/** Closes a cache at once. A test may have left it with writes that its store never took. */
export const closeNow = (cache: { close(options: { drain: number }): Promise<void> }) =>
  cache.close({ drain: 0 }).catch((error) => {
    if (!/never reached the store/.test(error.message)) throw error
  })
