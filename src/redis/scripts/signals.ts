/**
 * The heartbeat: sends a message to its own subscriber, behind every notice so far, and reads a key whose value
 * changes if Redis is flushed. It fails on a replica, whose stream of notices may lag.
 *
 * - KEYS: the pulse key.
 * - ARGV: the subscriber's private channel, a unique message.
 * - Reply: the key's value.
 */
export const PULSE = /* lua */ `
local epoch = redis.call('GET', KEYS[1]) or ARGV[2]
-- Deleting first lets a full Redis keep the key too.
redis.call('DEL', KEYS[1])
redis.call('SET', KEYS[1], epoch, 'PX', '600000')
redis.call('PUBLISH', ARGV[1], ARGV[2])
return epoch
`

/** Publishes ARGV[2] on the channel ARGV[1]. The key only chooses the node. */
export const ANNOUNCE = /* lua */ `return redis.call('PUBLISH', ARGV[1], ARGV[2])`

/** Shows that the primary of its key is running scripts. */
export const PROBE = /* lua */ `return 1`
