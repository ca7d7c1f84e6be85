// The key `<prefix>::started` holds the time at which a session last started. After a restart of Redis it holds a log for a
// while: `<the time that it held before> <when the log was opened>`, and then a line for each notice.
import { TIME } from './prelude.js'

/** Every process that is running reconnects well within this time. */
export const LOG_MS = 15_000
const MOST_BYTES = 16 * 1024 * 1024

const LOG = /* lua */ `${TIME}
local earlier, opened = match(call('GETRANGE', KEYS[1], '0', '63'), '^(%d*) ?(%d*)')
local leftMs = opened == '' and 0 or math.floor(opened / 1000) + ${LOG_MS} - now

-- Deleting first lets a full Redis write too. The key lasts for a day, so that migrate knows that a cache has run.
local function replace(text)
  call('DEL', KEYS[1])
  call('SET', KEYS[1], text, 'PX', '86400000')
end
`

/**
 * Joins the log if it is open. Otherwise it opens one, or notes that a session has started without.
 *
 * - KEYS: the log.
 * - ARGV: `open`, or nothing.
 * - Reply: the ms for which the session must add its notices.
 */
export const JOIN_LOG = /* lua */ `${LOG}
if leftMs > 0 then return leftMs end
if ARGV[1] ~= 'open' then
  replace(format('%d', nowUs))
  return 0
end
replace((opened == '' and earlier or opened) .. format(' %d', nowUs))
return ${LOG_MS}
`

/**
 * Adds a notice to the log if that is open. A log that cannot take it is closed, so that nobody trusts it.
 *
 * - KEYS: the log.
 * - ARGV: the notice, and a channel if it is to be published too.
 */
export const ADD_TO_LOG = /* lua */ `${LOG}
if leftMs > 0 then
  -- Writing nothing gives the length. APPEND would be one more command for an ACL to allow.
  local bytes = try('SETRANGE', KEYS[1], '0', '')
  if type(bytes) == 'number' then bytes = try('SETRANGE', KEYS[1], bytes, '\\n' .. ARGV[1]) end
  if type(bytes) == 'table' or bytes > ${MOST_BYTES} then replace(format('%d', nowUs)) end
end
if ARGV[2] then call('PUBLISH', ARGV[2], ARGV[1]) end
`

/**
 * - KEYS: the log.
 * - ARGV: a time before the restart.
 * - Reply: the log, or nil unless it is open and every session that has started since that time adds to it.
 */
export const READ_LOG = /* lua */ `${LOG}
return leftMs > 0 and (tonumber(earlier) or 0) <= ARGV[1] + 0 and call('GET', KEYS[1])
`
