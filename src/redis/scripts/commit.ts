import { RECORD, TIDY } from './prelude.js'

/**
 * Stores each value whose generation stands, unless a later load has committed or it comes too late.
 *
 * - KEYS: records.
 * - ARGV: version, channel, notice, the ms within which a commit must come, and then for each key
 *   `<generation> <token> <stamp> <fresh ms> <life ms> <the rest of the meta>` and the value.
 * - Reply: a line for each key: `1` stored, `0` refused, `E <error>`.
 */
export const COMMIT = /* lua */ `${RECORD}${TIDY}
local withinMs = tonumber(ARGV[4])
local outcomes, held, changed = {}, {}, false

local function store(key, meta, freshMs, lifeMs, rest, value)
  local written = try('HSET', key, META, digits(now + freshMs) .. rest, VALUE, value)
  if type(written) == 'table' then return 'E ' .. written.err end
  changed = true
  keep(key, lifeMs)
  if meta then tidy(key, withinMs) end
  return '1'
end

for index = 1, #KEYS do
  local key = KEYS[index]
  local generation, token, stamp, freshMs, lifeMs, rest = match(ARGV[3 + 2 * index], '^(%S+) (%S+) (%d+) (%S+) (%S+)(.*)')
  local standing, meta = standingOf(key, generation, token)
  local latest = meta and select(4, readMeta(meta)) or 0
  stamp = tonumber(stamp)
  if standing == 'fenced' or latest > stamp then
    outcomes[index] = '0'
  elseif latest == stamp then
    outcomes[index] = '1'
  elseif now > math.floor(stamp / 1000) + withinMs then
    outcomes[index] = '0'
  else
    outcomes[index] = store(key, meta, tonumber(freshMs), tonumber(lifeMs), rest, ARGV[4 + 2 * index])
    if standing == 'lost' and outcomes[index] == '1' then call('HDEL', key, BACKOFF) end
  end
  held[index] = standing == 'held'
end

-- Last, because a full Redis lets a script write anything once it has deleted something.
for index = 1, #KEYS do
  if held[index] then
    if outcomes[index] == '1' then call('HDEL', KEYS[index], LEASE, BACKOFF) else try('HDEL', KEYS[index], LEASE) end
    changed = true
  end
end
if changed then try('PUBLISH', ARGV[2], ARGV[3]) end
return table.concat(outcomes, '\\n')
`
