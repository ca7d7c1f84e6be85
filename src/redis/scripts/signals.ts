import { TIME } from './prelude.js'

export const HEARTBEAT_KEY_MS = 600_000

/**
 * The heartbeat. It writes the time to the session's own key, and may send a message to its own subscriber, behind every
 * notice so far. It fails on a replica. A key that does not hold what is expected keeps its text, and one that is gone gets
 * a negative time, so that the next heartbeat sees the loss too if this reply does not arrive.
 *
 * - KEYS: the heartbeat's key.
 * - ARGV: the text that the key should hold, and perhaps the subscriber's private channel and a message.
 * - Reply: the key's text before, and after.
 */
export const HEARTBEAT = /* lua */ `
local time = redis.pcall('TIME')
if time.err then return redis.error_reply('NOTIME scripts may not call TIME') end
local now, found = string.format('%d', time[1] * 1000000 + time[2]), redis.call('GET', KEYS[1]) or ''
local kept = found == ARGV[1] and now or found == '' and '-' .. now or found
-- Deleting first lets a full Redis keep the key too.
redis.call('DEL', KEYS[1])
redis.call('SET', KEYS[1], kept, 'PX', '${HEARTBEAT_KEY_MS}')
if ARGV[2] then redis.call('PUBLISH', ARGV[2], ARGV[3]) end
return { found, kept }
`

/** Publishes ARGV[1] on the channel ARGV[2]. The key only chooses the node. */
export const ANNOUNCE = /* lua */ `return redis.call('PUBLISH', ARGV[2], ARGV[1])`

/** The same for a notice that still lacks its time and its `]`. The reply is that time. */
export const ANNOUNCE_NOW = /* lua */ `${TIME}
call('PUBLISH', ARGV[2], ARGV[1] .. format(',%d]', nowUs))
return nowUs
`

/** Shows whether the server runs a script on these keys together. */
export const PROBE = /* lua */ `return 1`
