import { ANNOUNCE_KEYS, ITEMS, KEEP, READ_HEAD, READ_VALUE, SAVE_HEAD, TIME } from './prelude.js'

/**
 * Reads the heads of records, and keeps the records alive for the wholes that are built from them.
 *
 * - KEYS: records.
 * - ARGV: the least ms to keep each.
 * - Reply: the time in microseconds, and the head of each record, or an empty string.
 */
export const HISTORY = /* lua */ `${TIME}${READ_HEAD}${KEEP}
local reply, keepMs = { format('%d', nowUs) }, ARGV[1] + 0
for index, key in ipairs(KEYS) do
  local start = peek(key)
  if start.err and not find(start.err, 'WRONGTYPE') then return start end
  reply[1 + index] = headOf(key, start) or ''
  if keepMs > 0 and reply[1 + index] ~= '' then keep(key, keepMs) end
end
return reply
`

/**
 * Notes in each record the stamp of the version's value, which a `refresh` has loaded.
 *
 * - KEYS: records.
 * - ARGV: version, and perhaps a notice.
 * - Reply: the time in microseconds.
 */
export const REFRESHED = /* lua */ `${TIME}${READ_HEAD}${ITEMS}${READ_VALUE}${SAVE_HEAD}${ANNOUNCE_KEYS}
local name = '{' .. ARGV[1] .. ':r'
for _, key in ipairs(KEYS) do
  local head, size = headOf(key, peek(key))
  local value = head and item(head, VALUE)
  if value then
    keep(key, 0)
    local err = errorOf(saveHead(key, without(head, name) .. name .. format('%d', (readValue(head, value))), size))
    if err then error(err) end
  end
end
announce(call, 2, KEYS)
return nowUs
`
