import { expect } from 'vitest'

/** Matches a `CacheError` whose message has this text or pattern. */
export const refusal = (_tag: string, message: string | RegExp) =>
  expect.objectContaining({
    _tag,
    message: typeof message === 'string' ? expect.stringContaining(message) : expect.stringMatching(message),
  })
