import { createCache } from '../index.js'
import { messageOf, UsageError } from './outcome.js'

/** Refuses a prefix by the cache's own rules. */
export async function checkPrefix(prefix: string): Promise<void> {
  try {
    await createCache({ prefix }).close()
  } catch (error) {
    throw new UsageError(messageOf(error))
  }
}
