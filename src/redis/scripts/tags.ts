// The tag table is one sorted set, so it is evicted whole or not at all. `#<tag>` has the time of the tag's last
// invalidation. `epoch` (random) and `floor` (checkpoints from before it are invalid) are negated, so they sort first.
// A checkpoint is `<epoch>.<latest invalidation>`.
import { LONGEST_LAG_MS, MAX_TRACKED_TAGS } from '../../store/port.js'
import { KEEP, TIME } from './prelude.js'

const TABLE = /* lua */ `${TIME}${KEEP}
local tags = KEYS[1]

local function digits(number)
  return format('%d', number)
end

local function score(member)
  return tonumber(call('ZSCORE', tags, member))
end

local function latest(floor)
  return math.max(floor, tonumber(call('ZREVRANGE', tags, '0', '0', 'WITHSCORES')[2]))
end

-- Returns the epoch of the table, which exists afterwards and lasts for keepMs. seed makes a new epoch random.
local function open(seed, keepMs)
  local epoch = score('epoch')
  if not epoch then
    epoch = -tonumber(string.sub(redis.sha1hex(seed .. digits(nowUs)), 1, 12), 16)
    -- Deleting first lets a full Redis make the table too.
    call('ZREM', tags, 'epoch')
    call('ZADD', tags, digits(epoch), 'epoch', digits(-nowUs), 'floor')
    call('PEXPIRE', tags, '1000')
  end
  -- Twice as long as needed, so that most calls write nothing.
  local ttl = call('PTTL', tags)
  if ttl >= 0 and ttl < keepMs then pcall(keep, tags, 2 * keepMs) end
  return epoch
end
`

/**
 * Judges entries, making a new table if there is none. No checkpoint from a lost table is valid in a new one.
 *
 * - KEYS: the table.
 * - ARGV: token, ms to keep the table, entries as JSON: `[[checkpoint, [tag, …]], …]`.
 * - Reply: the table's checkpoint, and a word for each entry with commas between them: `x` if it is not valid, and
 *   otherwise the ms since the last invalidation of one of its tags, or nothing.
 */
export const CHECK_TAGS = /* lua */ `${TABLE}
local epoch = open(ARGV[1], ARGV[2] == 'Infinity' and math.huge or ARGV[2] + 0)
local stem, floor, ended, results = digits(-epoch), -score('floor'), {}, {}
for index, entry in ipairs(cjson.decode(ARGV[3])) do
  local entryStem, since = match(entry[1], '^(%d+)%.(%d+)$')
  since = tonumber(since)
  local valid, endedAt = entryStem == stem and since >= floor, 0
  for _, tag in ipairs(entry[2]) do
    if not valid then break end
    ended[tag] = ended[tag] or score('#' .. tag) or 0
    valid, endedAt = ended[tag] <= since, math.max(endedAt, ended[tag])
  end
  results[index] = not valid and 'x' or endedAt == 0 and '' or digits(now - math.floor(endedAt / 1000))
end
return { stem .. '.' .. digits(latest(floor)), table.concat(results, ',') }
`

/**
 * Records the invalidation of tags.
 *
 * - KEYS: the table.
 * - ARGV: the start of a notice, the channel, for a repeat the time of each tag's first invalidation as JSON, and the tags.
 * - Reply: the time in microseconds that the tags now have.
 */
export const INVALIDATE_TAGS = /* lua */ `${TABLE}
local notice, channel, before = ARGV[1], ARGV[2], ARGV[3] ~= '' and cjson.decode(ARGV[3])
open(notice, ${LONGEST_LAG_MS})
local floor = -score('floor')

-- Later than any checkpoint, even after a failover has lost the last invalidations or the clock has gone back.
local at, members = digits(math.max(nowUs, latest(floor) + 1, unpack(before or {}))), {}
for index = 4, #ARGV do
  local member = '#' .. ARGV[index]
  if not before or (score(member) or floor) < before[index - 3] then
    members[#members + 1], members[#members + 2] = at, member
  end
end
if #members == 0 then return at + 0 end
local added = try('ZADD', tags, unpack(members))
if type(added) == 'table' then
  -- Deleting first lets a full Redis write too. Any other refusal comes again.
  call('ZREM', tags, '')
  added = call('ZADD', tags, unpack(members))
end
local excess = added > 0 and call('ZCARD', tags) - 2 - ${MAX_TRACKED_TAGS} or 0
if excess > 0 then
  local newest = call('ZRANGE', tags, excess + 1, excess + 1, 'WITHSCORES')
  call('ZREMRANGEBYRANK', tags, '2', excess + 1)
  call('ZADD', tags, digits(-newest[2]), 'floor')
end
call('PUBLISH', channel, notice .. ',' .. at .. ']')
return at + 0
`
