/**
 * The heartbeat: sends a message to its own subscriber, behind every notice so far, and reads a key whose value
 * changes if Redis is flushed. It fails on a replica, whose stream of notices may lag.
 *
 * - KEYS: the heartbeat's key.
 * - ARGV: a unique message, and the subscriber's private channel if the message is to be sent.
 * - Reply: the key's value.
 */
export const HEARTBEAT = /* lua */ `
local epoch = redis.call('GET', KEYS[1]) or ARGV[1]
-- Deleting first lets a full Redis keep the key too.
redis.call('DEL', KEYS[1])
redis.call('SET', KEYS[1], epoch, 'PX', '600000')
if ARGV[2] then redis.call('PUBLISH', ARGV[2], ARGV[1]) end
return epoch
`

/** Publishes ARGV[1] on the channel ARGV[2]. The key only chooses the node. */
export const ANNOUNCE = /* lua */ `return redis.call('PUBLISH', ARGV[2], ARGV[1])`

/** Shows that the primary of its key is running scripts. */
export const PROBE = /* lua */ `return 1`
