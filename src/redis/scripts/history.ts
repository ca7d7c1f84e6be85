import { KEEP, READ_HEAD, TIME } from './prelude.js'

/**
 * Reads the heads of records, and keeps the records alive for the wholes that are built from them.
 *
 * - KEYS: records.
 * - ARGV: the least ms to keep each, and a nonce if keys that hold nothing are to get an empty record.
 * - Reply: the time in microseconds and then, each after a `}`, what a key holds before its first `}`, or nothing. The
 *   caller sees whether that is a head, which is quicker there.
 */
export const HISTORY = /* lua */ `${TIME}${READ_HEAD}${KEEP}
local reply, keepMs = { format('%d', nowUs) }, ARGV[1] + 0
-- First, because after keep a full Redis would make records too.
if ARGV[2] then
  for _, key in ipairs(KEYS) do try('SET', key, format('F2%013x%s}', nowUs, ARGV[2]), 'NX', 'PX', ARGV[1]) end
end
for index = 1, #KEYS do
  local key = KEYS[index]
  local start = peek(key)
  local err = start.err
  if err and not find(err, 'WRONGTYPE') then return start end
  local size = not err and find(start, '}', 1, true)
  reply[1 + index] = size and sub(start, 1, size - 1) or headOf(key, start) or ''
  if keepMs > 0 and headOf(key, start) then keep(key, keepMs) end
end
return table.concat(reply, '}')
`
