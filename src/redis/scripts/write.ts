import { CALLS, HEAD, NEW_RECORD, OBSTACLE, RECORD, TIDY } from './prelude.js'

/**
 * The fence of a `set`: replaces each record with a new generation that holds only the writer's lease.
 *
 * - KEYS: records, all different.
 * - ARGV: version, token, lease ms, ms to keep the record, and perhaps a channel and a notice.
 * - Reply: lines: the generation, the stamp, and then `1` or `E <error>` for each key.
 */
export const FENCE = /* lua */ `${NEW_RECORD}${OBSTACLE}
local channel, notice = ARGV[5], ARGV[6]
-- First, so that a user who may not publish changes nothing.
if channel then call('PUBLISH', channel, notice) end

local reply = { newGeneration, nowDigits }
for index = 1, #KEYS do
  local key = KEYS[index]
  local head = try('HGET', key, HEAD)
  local outcome = obstacle(key, head, type(head) == 'table' and head.err)
  if not outcome then
    -- Written first, because a full Redis would not refuse it after a deletion. The key itself must stay, or a
    -- slot that is migrating would refuse to make it again.
    call('HSET', key, HEAD, newHead, LEASE, newLease)
    if head then
      local names = call('HKEYS', key)
      for at = 1, #names do
        if names[at] ~= HEAD and names[at] ~= LEASE then call('HDEL', key, names[at]) end
      end
    end
    call('PEXPIRE', key, keepMs)
  end
  reply[2 + index] = outcome or '1'
end
return table.concat(reply, '\\n')
`

/** Finds `records`, the keys that hold one in any format, and their `heads`. Other keys are left alone. */
const FIND = /* lua */ `
local records, heads = {}, {}
for index = 1, #KEYS do
  local head = try('HGET', KEYS[index], HEAD)
  if type(head) == 'string' then
    records[#records + 1], heads[#records + 1] = KEYS[index], head
  elseif not head then
    -- There is nothing to end, but a replica must still refuse: its primary may have the record.
    call('HDEL', KEYS[index], HEAD)
  elseif not string.find(head.err, 'WRONGTYPE') then
    return head
  end
end
`

/**
 * Deletes records. It works on a full Redis.
 *
 * - KEYS: records.
 * - ARGV: perhaps a channel and a notice.
 */
export const END = /* lua */ `${CALLS}${HEAD}${FIND}
local channel, notice = ARGV[1], ARGV[2]
if #records > 0 then call('DEL', unpack(records)) end
if channel then call('PUBLISH', channel, notice) end
`

/**
 * Ends the freshness and the loads of records, and deletes those of another format. It works on a full Redis.
 *
 * - KEYS: records.
 * - ARGV: version, the least ms to keep a marked record, and perhaps a channel and a notice.
 */
export const MARK = /* lua */ `${RECORD}${TIDY}${FIND}
local leastMs, channel, notice = tonumber(ARGV[2]), ARGV[3], ARGV[4]

local function mark(key)
  call('HDEL', key, LEASE)
  call('HSET', key, HEAD, format('%s%d.marked', FORMAT, nowUs))
  for _, name in ipairs(call('HKEYS', key)) do
    if match(name, '^lease:') or match(name, '^backoff:') then
      call('HDEL', key, name)
    elseif match(name, '^meta:') then
      local meta = call('HGET', key, name)
      local middle, tagging = match(meta, '^%S+( %S+ %S+ %d+ %d+ )[01](.*)')
      if middle then call('HSET', key, name, digits(math.min(now, (readMeta(meta)))) .. middle .. '1' .. tagging) end
    end
  end
  tidy(key, leastMs)
end

for index, key in ipairs(records) do
  if string.sub(heads[index], 1, #FORMAT) == FORMAT then mark(key) else call('DEL', key) end
end
if channel then call('PUBLISH', channel, notice) end
`
