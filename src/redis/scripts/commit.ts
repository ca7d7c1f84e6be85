import { ANNOUNCE_KEYS, ITEMS, READ_BODIES, READ_HEAD, READ_VALUE, SAVE_HEAD, TIME } from './prelude.js'

/**
 * Stores each value whose generation stands, unless a later load has committed or it comes too late.
 *
 * - KEYS: records.
 * - ARGV: version, the ms within which a commit must come, three for each key, and perhaps a notice. The three are
 *   `<generation> <token> <stamp>`, or nothing if they are those of the key before; the least ms to keep the record,
 *   or nothing for ever; and the record's text from the value's fresh ms on.
 * - Reply: a line for each key: `1` stored, `Q` stored and nobody needs to hear of it, `0` refused, `E <error>`.
 */
export const COMMIT = /* lua */ `${TIME}${READ_HEAD}${ITEMS}${READ_VALUE}${READ_BODIES}
local withinMs = ARGV[2] + 0

-- Keeps the other versions' values whose windows are open. Returns the head, their bodies and the ms that it must live.
local function others(key, head, size)
  local kept, bodies, index, leastMs = '', nil, 0, call('PTTL', key)
  for name, value in string.gmatch(head, '({[^:]*:v)([^{]*)') do
    local _, _, _, deadAt = readValue(head, value)
    index = index + 1
    if name == VALUE or deadAt + withinMs <= now then
      head = without(head, name)
    elseif deadAt <= now then
      -- Its stamp must still refuse the commit of an older load.
      kept = '\\255' .. kept
    else
      bodies = bodies or bodiesOf(key, size)
      kept, leastMs = '\\255' .. (bodies[index] or '') .. kept, math.max(leastMs, deadAt - now)
    end
  end
  return head, kept, leastMs
end

-- Returns the outcome, whether the lease is held, and for a value to store the text before it and after it.
local function plan(key, start, generation, token, stamp)
  local head, size = headOf(key, start)
  local status, lease = statusOf(head, generation, token)
  if status == 'fenced' then return '0' end
  local held, value = status == 'held', item(head, VALUE)
  local latest, stampMs = value and readValue(head, value) or 0, math.floor(stamp / 1000)
  if latest >= stamp or now > stampMs + withinMs then return latest == stamp and '1' or '0', held end

  local quiet = held and sub(lease, -1) ~= '!' and not value and not item(head, BACKOFF)
  local rest, bodies, leastMs = without(held and without(head, LEASE) or head, BACKOFF), '', nil
  if find(without(rest, VALUE), '{', 1, true) then
    rest, bodies, leastMs = others(key, rest, size)
  else
    -- A whole may have been built from the record's earlier value, and needs it to stay.
    rest, leastMs = without(rest, VALUE), not quiet and call('PTTL', key) or nil
  end
  local stampHex = format('%013x', stamp)
  local before = format('%s,%x,', stampHex == sub(head, 3, 15) and '' or stampHex, math.max(0, now - stampMs))
  return quiet and 'Q' or '1', held, rest .. VALUE .. before, bodies, leastMs
end

local outcomes, heard, unfreed = {}, {}, {}
local generation, token, stamp, planned, outcome, held, before, after, leastMs
for index = 1, #KEYS do
  local key, lease, ttl = KEYS[index], ARGV[3 * index], ARGV[3 * index + 1]
  if lease ~= '' then
    generation, token, stamp = match(lease, '^(%S+) (%S+) (%d+)')
    planned = nil
  end
  -- The placeholders of one batch are all alike, and share one plan. Long ones may differ beyond their start.
  local start = peek(key)
  if start ~= planned then
    outcome, held, before, after, leastMs = plan(key, start, generation, token, stamp + 0)
    planned = outcome == 'Q' and not leastMs and sub(start, -1) == '}' and start
  end

  local result, stored = outcome, false
  if before then
    if leastMs and ttl ~= '' then ttl = leastMs == math.huge and '' or format('%d', math.max(ttl + 0, leastMs)) end
    local text = before .. ARGV[3 * index + 2] .. after
    local set = ttl == '' and try('SET', key, text) or try('SET', key, text, 'PX', ttl)
    if set.err then result = 'E ' .. set.err else stored = true end
  end
  if held and not stored then unfreed[#unfreed + 1] = key end
  if result ~= 'Q' then heard[#heard + 1] = key end
  outcomes[index] = result
end

if #heard > 0 then
${SAVE_HEAD}${ANNOUNCE_KEYS}
  -- Last, because after keep a full Redis would store values too.
  for _, key in ipairs(unfreed) do
    local head, size = headOf(key, peek(key))
    keep(key, 0)
    saveHead(key, without(head, LEASE), size)
  end
  announce(try, 3 * #KEYS + 3, heard)
end
return table.concat(outcomes, '\\n')
`
