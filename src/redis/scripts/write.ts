import { ANNOUNCE_KEYS, FORMAT_OF, NEW_RECORD, READ_HEAD, READ_VALUE, SAVE_HEAD, TIME } from './prelude.js'

/**
 * The first half of a `set`: replaces each record with a new generation that holds only the writer's lease.
 *
 * - KEYS: records, all different.
 * - ARGV: version, token, nonce, lease ms, ms to keep the record, `1` if the write is to be remembered, and perhaps a notice.
 * - Reply: the time in microseconds, and a line for each key: `N`, `G <generation> <stamp>` or `E <error>`.
 */
export const RESERVE = /* lua */ `${NEW_RECORD}${READ_HEAD}${FORMAT_OF}${ANNOUNCE_KEYS}
-- First, so that a user who may not publish changes nothing.
announce(call, 7, KEYS, nowUs)

local function written(stamp)
  local text = newRecord(stamp) .. '}'
  return ARGV[6] == '' and text or sub(text, 1, 19) .. ',' .. sub(text, 3, 15) .. sub(text, 20)
end

local report, placeholder, nowHex = { format('%d', nowUs) }, written(nowUs), format('%013x', nowUs)
for index = 1, #KEYS do
  local key, text = KEYS[index], placeholder
  local start = peek(key)
  local outcome = obstacle(key, start)
  if not outcome then
    outcome = 'N'
    -- The clock has not moved since the last generation began.
    if not start.err and sub(start, 3, 15) >= nowHex then
      local stamp = tonumber(sub(start, 3, 15), 16) + 1
      text, outcome = written(stamp), format('G %013x%s %d 0', stamp, nonce, stamp)
    end
    call('SET', key, text, 'PX', keepMs)
  end
  report[1 + index] = outcome
end
return table.concat(report, '\\n')
`

/**
 * Finds `records`, the keys that hold one in any format, and their `starts`. Other keys are left alone. ARGV[3] is empty,
 * unless the write is being repeated after a failover. It then has the time of the first write of each key, as JSON, and
 * only records whose `timeOf` is earlier are found.
 */
const FIND = /* lua */ `${READ_HEAD}${FORMAT_OF}${ANNOUNCE_KEYS}
local records, starts, before = {}, {}, ARGV[3] ~= '' and cjson.decode(ARGV[3])
for index = 1, #KEYS do
  local key = KEYS[index]
  local start = peek(key)
  local found, err = formatOf(key, start)
  if err then return start end
  local spared = before and (found == 'none' or found == '2' and tonumber(timeOf(start), 16) >= before[index])
  -- A key that holds nothing is deleted too, because a replica must refuse: its primary may have the record.
  if found ~= 'foreign' and not spared then records[#records + 1], starts[#records + 1] = key, start end
end
local written = before and records or KEYS
`

/** ARGV[1] is a nonce, and ARGV[2] the ms for which to remember a write, or nothing. */
const REMEMBER = /* lua */ `
-- Leaves a record with no value in the place of one that has just been deleted.
local function remember(key)
  call('SET', key, format('F2%013x%s,%013x}', nowUs, ARGV[1], nowUs), 'PX', ARGV[2])
end
`

/**
 * Deletes records. It works on a full Redis.
 *
 * - KEYS: records.
 * - ARGV: nonce, the ms for which to remember the write or nothing, the times for `FIND`, and perhaps a notice.
 * - Reply: the time in microseconds.
 */
export const END = /* lua */ `${TIME}
-- When the record was created.
local function timeOf(start)
  return match(start, '^,(%x+)', 20) or sub(start, 3, 15)
end
${FIND}
if #records > 0 then call('DEL', unpack(records)) end
if ARGV[2] ~= '' then
${REMEMBER}
  for _, key in ipairs(records) do remember(key) end
end
announce(call, 4, written, nowUs)
return nowUs
`

/**
 * Ends the freshness and the loads of records, and deletes those of another format. It works on a full Redis.
 *
 * - KEYS: records.
 * - ARGV: the first three of `END`, the least ms to keep a marked record, and perhaps a notice.
 * - Reply: the time in microseconds.
 */
export const MARK = /* lua */ `${TIME}
-- When the record was last written.
local function timeOf(start)
  return sub(start, 3, 15)
end
${FIND}${READ_VALUE}${SAVE_HEAD}${REMEMBER}
local function mark(key, head, size)
  local began, created, more = sub(head, 3, 15), match(head, '^,?(%x*),?%x*([^{]*)', 20)
  local history = format(',%s,%s', created == '' and began or created, created ~= '' and created ~= began and began or '')
  local marked, markedAt, lifeMs = '', math.max(nowUs, number(began) + 1), math.max(ARGV[4] + 0, call('PTTL', key))
  for name, value in string.gmatch(head, '({[^:]*:v)([^{]*)') do
    local delay, fresh, stale, fallback, rest = match(value, '^!?%x*,(%x*),(%w*),(%w*),(%w*)(.*)')
    if not delay then return call('DEL', key) end
    local stamp = readValue(head, value)
    markedAt = math.max(markedAt, stamp + 1)
    local committedAt = math.floor(stamp / 1000) + number(delay)
    local freshMs = math.max(0, math.min(number(fresh), now - committedAt))
    marked = marked .. name .. format('!%x,%s,%x,%s,%s', stamp, delay, freshMs, stale, fallback) .. rest
    lifeMs = math.max(lifeMs, committedAt + freshMs + number(stale) + number(fallback) - now)
  end
  -- This comes first for a full Redis, and gives a TTL to a record that no longer lives for ever.
  if lifeMs == math.huge then call('PERSIST', key) else call('PEXPIRE', key, format('%d', lifeMs)) end
  local err = errorOf(saveHead(key, format('F2%013x%s', markedAt, ARGV[1]) .. history .. more .. marked, size))
  if err then error(err) end
end

for index, key in ipairs(records) do
  local head, size = headOf(key, starts[index])
  if head then mark(key, head, size) else call('DEL', key) end
  if not head and ARGV[2] ~= '' then remember(key) end
end
announce(call, 5, written, nowUs)
return nowUs
`
