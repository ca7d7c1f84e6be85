import { KEEP, READ_HEAD, TIME } from './prelude.js'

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
