import {
  ANNOUNCE_KEYS,
  CALLS,
  FORMAT_OF,
  NEW_RECORD,
  READ_HEAD,
  READ_VALUE,
  SAVE_HEAD,
  TIME,
} from './prelude.js'

/**
 * The first half of a `set`: replaces each record with a new generation that holds only the writer's lease.
 *
 * - KEYS: records, all different.
 * - ARGV: version, token, nonce, lease ms, ms to keep the record, and perhaps a notice.
 * - Reply: the time in microseconds, and a line for each key: `N`, `G <generation> <stamp>` or `E <error>`.
 */
export const RESERVE = /* lua */ `${NEW_RECORD}${READ_HEAD}${FORMAT_OF}${ANNOUNCE_KEYS}
-- First, so that a user who may not publish changes nothing.
announce(call, 6, KEYS)

local report, placeholder, nowHex = { format('%d', nowUs) }, newRecord(nowUs) .. '}', format('%013x', nowUs)
for index = 1, #KEYS do
  local key, text = KEYS[index], placeholder
  local start = peek(key)
  local outcome = obstacle(key, start)
  if not outcome then
    outcome = 'N'
    -- The clock has not moved since the last generation began.
    if not start.err and sub(start, 3, 15) >= nowHex then
      local stamp = tonumber(sub(start, 3, 15), 16) + 1
      text, outcome = newRecord(stamp) .. '}', format('G %013x%s %d 0', stamp, nonce, stamp)
    end
    call('SET', key, text, 'PX', keepMs)
  end
  report[1 + index] = outcome
end
return table.concat(report, '\\n')
`

/** Finds `records`, the keys that hold one in any format, and their `starts`. Other keys are left alone. */
const FIND = /* lua */ `${READ_HEAD}${FORMAT_OF}${ANNOUNCE_KEYS}
local records, starts = {}, {}
for index = 1, #KEYS do
  local key = KEYS[index]
  local start = peek(key)
  local found, err = formatOf(key, start)
  if err then return start end
  -- A key that holds nothing is deleted too, because a replica must refuse: its primary may have the record.
  if found ~= 'foreign' then records[#records + 1], starts[#records + 1] = key, start end
end
`

/**
 * Deletes records. It works on a full Redis.
 *
 * - KEYS: records.
 * - ARGV: perhaps a notice.
 */
export const END = /* lua */ `${CALLS}${FIND}
if #records > 0 then call('DEL', unpack(records)) end
announce(call, 1, KEYS)
`

/**
 * Ends the freshness and the loads of records, and deletes those of another format. It works on a full Redis.
 *
 * - KEYS: records.
 * - ARGV: nonce, the least ms to keep a marked record, and perhaps a notice.
 */
export const MARK = /* lua */ `${TIME}${FIND}${READ_VALUE}${SAVE_HEAD}
local function mark(key, head, size)
  local marked = format('F2%013x%s', math.max(nowUs, number(sub(head, 3, 15)) + 1), ARGV[1]) .. match(head, '^[^{]*', 20)
  local lifeMs = ARGV[2] + 0
  for name, value in string.gmatch(head, '({[^:]*:v)([^{]*)') do
    local delay, fresh, stale, fallback, rest = match(value, '^!?%x*,(%x*),(%w*),(%w*),(%w*)(.*)')
    if not delay then return call('DEL', key) end
    local stamp = readValue(head, value)
    local committedAt = math.floor(stamp / 1000) + number(delay)
    local freshMs = math.max(0, math.min(number(fresh), now - committedAt))
    marked = marked .. name .. format('!%x,%s,%x,%s,%s', stamp, delay, freshMs, stale, fallback) .. rest
    lifeMs = math.max(lifeMs, committedAt + freshMs + number(stale) + number(fallback) - now)
  end
  -- This comes first for a full Redis, and gives a TTL to a record that no longer lives for ever.
  if lifeMs == math.huge then call('PERSIST', key) else call('PEXPIRE', key, format('%d', lifeMs)) end
  local err = errorOf(saveHead(key, marked, size))
  if err then error(err) end
end

for index, key in ipairs(records) do
  local head, size = headOf(key, starts[index])
  if head then mark(key, head, size) else call('DEL', key) end
end
announce(call, 3, KEYS)
`
