import type { Core } from '../../cache/core.js'
import type { Sender } from './question.js'

/** The version in package.json, which a bundle does not have. */
export const RELEASE = '0.3.0'

/** A browser has none. */
const hostProcess = (globalThis as Partial<typeof globalThis>).process

export const senderOf = ({ gateway }: Core): Sender => ({
  id: gateway.token(),
  host: hostProcess?.getBuiltinModule?.('node:os').hostname() ?? '',
  pid: hostProcess?.pid ?? 0,
  release: RELEASE,
})
