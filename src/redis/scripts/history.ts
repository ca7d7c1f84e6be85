import { KEEP, READ_HEAD, TIME } from './prelude.js'

/**
 * Reads the heads of records, and keeps the records alive for the wholes that are built from them.
 *
 * - KEYS: records.
 * - ARGV: the least ms to keep each, and a nonce if keys that hold nothing are to get an empty record.
 * - Reply: the time in microseconds and then the head of each record, or nothing, with a `}` between them.
 */
export const HISTORY = /* lua */ `${TIME}${READ_HEAD}${KEEP}
local reply, keepMs = { format('%d', nowUs) }, ARGV[1] + 0
-- First, because after keep a full Redis would make records too.
if ARGV[2] then
  for _, key in ipairs(KEYS) do try('SET', key, format('F2%013x%s}', nowUs, ARGV[2]), 'NX', 'PX', ARGV[1]) end
end
for index, key in ipairs(KEYS) do
  local start = peek(key)
  if start.err and not find(start.err, 'WRONGTYPE') then return start end
  reply[1 + index] = headOf(key, start) or ''
  if keepMs > 0 and reply[1 + index] ~= '' then keep(key, keepMs) end
end
return table.concat(reply, '}')
`
