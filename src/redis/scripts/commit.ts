import { MOST_OTHER_VERSIONS } from '../../store/port.js'
import { ANNOUNCE_KEYS, ITEMS, READ_BODIES, READ_HEAD, READ_VALUE, SAVE_HEAD, TIME } from './prelude.js'

/**
 * Stores each value whose generation stands, unless a later load has committed or it comes too late.
 *
 * - KEYS: records.
 * - ARGV: version, the ms within which a commit must come, three for each key, and perhaps a notice. The three are
 *   `<generation> <token> <stamp>`, or nothing if they are those of the key before; the least ms to keep the record,
 *   or nothing for ever; and the record's text from the value's fresh ms on.
 * - Reply: a line for each key: `1` stored, `Q` stored and nobody needs to hear of it, `R` stored in the place of a
 *   different value, `0` refused, `E <error>`.
 */
export const COMMIT = /* lua */ `${TIME}${READ_HEAD}${ITEMS}${READ_VALUE}${READ_BODIES}
local withinMs, REFRESHED = ARGV[2] + 0, '{' .. ARGV[1] .. ':r'

local function textOf(body)
  local sourcesEnd = find(body, '\\n', 1, true)
  return sourcesEnd and sub(body, sourcesEnd + 1)
end

-- What is kept of a body whose windows have ended.
local function digestOf(body)
  local text = textOf(body)
  return text and redis.sha1hex(text) or body
end

-- Whether the version's value has another text than the one in tail.
local function differs(key, head, size, tail)
  local _, earlier = string.gsub(sub(head, 1, (find(head, VALUE, 1, true))), ':v', '')
  local body = bodiesOf(key, size)[earlier + 1] or ''
  local text = textOf(body)
  if text then return text ~= textOf(tail) end
  return body ~= digestOf(tail)
end

-- The versions that have to make room, as a set. The latest items are last in a head.
local function surplusOf(head)
  local items, busy, surplus, seen, count = {}, {}, {}, { [ARGV[1]] = true }, 0
  for version, kind, rest in string.gmatch(head, '{([^:]*):(%a)([^{]*)') do
    local stamp = kind == 'v' and readValue(head, rest) or kind == 'l' and tonumber(match(rest, ',(%d+)')) or 0
    items[#items + 1], busy[version] = version, busy[version] or now <= stamp / 1000 + withinMs
  end
  for index = #items, 1, -1 do
    local version = items[index]
    if not seen[version] then
      seen[version], count = true, count + 1
      surplus[version] = count > ${MOST_OTHER_VERSIONS} and not busy[version]
    end
  end
  return surplus
end

-- Keeps the other versions' values whose windows are open. Returns the head, their bodies and the ms that it must live.
local function others(key, head, size)
  local kept, bodies, index, leastMs = '', nil, 0, call('PTTL', key)
  local surplus = surplusOf(head)
  for name, value in string.gmatch(head, '({[^:]*:v)([^{]*)') do
    local _, _, _, deadAt = readValue(head, value)
    index = index + 1
    if name == VALUE or surplus[sub(name, 2, -3)] or deadAt + withinMs <= now then
      head = without(head, name)
    else
      bodies = bodies or bodiesOf(key, size)
      -- Once its windows have ended, its stamp must still refuse the commit of an older load.
      local body = deadAt <= now and digestOf(bodies[index] or '') or bodies[index] or ''
      kept, leastMs = '\\255' .. body .. kept, math.max(leastMs, deadAt - now)
    end
  end
  head = string.gsub(head, '{([^:]*):[^{]*', function(version) return surplus[version] and '' end)
  return head, kept, leastMs
end

-- Decides a commit, and returns a table. outcome is the key's line of the reply, and held says whether the lease is still
-- this load's. A value that is to be stored goes between before and after, in a record that must live for leastMs.
local function plan(key, start, lease, tail)
  local generation, token, stamp = match(lease, '^(%S+) (%S+) (%d+)')
  local head, size = headOf(key, start)
  local status, leaseItem = statusOf(head, generation, token)
  if status == 'fenced' then return { outcome = '0' } end
  stamp = stamp + 0
  local held, value = status == 'held', item(head, VALUE)
  local latest, stampMs = value and readValue(head, value) or 0, math.floor(stamp / 1000)
  if latest == stamp then return { outcome = tonumber(item(head, REFRESHED) or '') == stamp and 'R' or '1', held = held } end
  if latest > stamp or now > stampMs + withinMs then return { outcome = '0', held = held } end

  local backoff = item(head, BACKOFF)
  local rest, bodies, leastMs = without(held and without(head, LEASE) or head, BACKOFF), '', nil
  -- Wholes may hold the value of an earlier load that was not stored. A backoff with no failures shows such a load, and
  -- so does a record that was made for another lease and holds nothing.
  local followsLoad = backoff and find(backoff, '^%d+,0,')
    or not find(rest, '{', 1, true) and stamp > tonumber(sub(head, 3, 15), 16)
  local refreshed = followsLoad or value and differs(key, head, size, tail)
  local quiet = held and sub(leaseItem, -1) ~= '!' and not value and not backoff and not refreshed
  if find(without(without(rest, VALUE), REFRESHED), '{', 1, true) then
    rest, bodies, leastMs = others(key, rest, size)
  else
    -- A whole may have been built from the record's earlier value, and needs it to stay.
    rest, leastMs = without(rest, VALUE), not quiet and call('PTTL', key) or nil
  end
  if refreshed then rest = without(rest, REFRESHED) .. REFRESHED .. format('%d', stamp) end
  local stampHex = format('%013x', stamp)
  local times = format('%s,%x,', stampHex == sub(head, 3, 15) and '' or stampHex, math.max(0, now - stampMs))
  local outcome = quiet and 'Q' or refreshed and 'R' or '1'
  return { outcome = outcome, held = held, before = rest .. VALUE .. times, after = bodies, leastMs = leastMs }
end

-- The new records of one lease are all alike, so they share a plan. Long ones may differ beyond their start.
local shared = {}
local function planOf(key, lease, tail)
  local start = peek(key)
  if start == shared.start and lease == shared.lease then return shared end
  local made = plan(key, start, lease, tail)
  if made.outcome == 'Q' and not made.leastMs and sub(start, -1) == '}' then
    made.start, made.lease, shared = start, lease, made
  end
  return made
end

-- Returns the error, if Redis refuses.
local function store(key, planned, ttl, tail)
  local text, leastMs = planned.before .. tail .. planned.after, planned.leastMs
  if ttl == '' or leastMs == math.huge then return try('SET', key, text).err end
  return try('SET', key, text, 'PX', leastMs and format('%d', math.max(ttl + 0, leastMs)) or ttl).err
end

local outcomes, heard, refreshed, unfreed, lease = {}, {}, {}, {}, nil
for index = 1, #KEYS do
  if ARGV[3 * index] ~= '' then lease = ARGV[3 * index] end
  local key, ttl, tail = KEYS[index], ARGV[3 * index + 1], ARGV[3 * index + 2]
  local planned = planOf(key, lease, tail)
  local err = planned.before and store(key, planned, ttl, tail)
  local outcome = err and 'E ' .. err or planned.outcome
  if planned.held and (err or not planned.before) then unfreed[#unfreed + 1] = key end
  if outcome ~= 'Q' then heard[#heard + 1] = key end
  if outcome == 'R' then refreshed[#refreshed + 1] = key end
  outcomes[index] = outcome
end

if #heard > 0 then
${SAVE_HEAD}${ANNOUNCE_KEYS}
  -- Last, because after keep a full Redis would store values too.
  for _, key in ipairs(unfreed) do
    local head, size = headOf(key, peek(key))
    keep(key, 0)
    saveHead(key, without(head, LEASE), size)
  end
  local at = 3 * #KEYS + 3
  announce(try, at, refreshed, nil, (string.gsub(ARGV[at + 1] or '', '"committed"', '"refreshed"', 1)))
  announce(try, at, heard)
end
return table.concat(outcomes, '\\n')
`
