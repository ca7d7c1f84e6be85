// Lua that several scripts begin with. None has a shebang, because that would make a full Redis refuse it whole.
import { FORMAT, HEAD_FIELD } from '../record.js'

/** Redis's clock, and TTLs. Numbers are written with `%d`, because `..` would round a stamp. */
export const TIME = /* lua */ `
local call, try, match, format = redis.call, redis.pcall, string.match, string.format
local time = call('TIME')
local nowUs = time[1] * 1000000 + time[2]
local now = math.floor(nowUs / 1000)

local function digits(ms)
  return ms == math.huge and 'Infinity' or format('%d', ms)
end

-- Lets a key live for at least ms more. Returns its TTL from before.
local function keep(key, ms)
  local ttl = call('PTTL', key)
  if ms == math.huge then
    call('PERSIST', key)
  elseif ttl >= 0 and ttl < ms then
    call('PEXPIRE', key, format('%d', ms))
  end
  return ttl
end
`

/** The fields of the version in ARGV[1]. */
export const RECORD = /* lua */ `${TIME}
local HEAD, FORMAT = '${HEAD_FIELD}', '${FORMAT} '
local META, VALUE = 'meta:' .. ARGV[1], 'value:' .. ARGV[1]
local LEASE, BACKOFF = 'lease:' .. ARGV[1], 'backoff:' .. ARGV[1]
local nowDigits = format('%d', nowUs)

-- Returns fresh until, stale until, the end of the last window, the stamp and whether it is marked.
local function readMeta(meta)
  local fresh, stale, fallback, stamp, marked = match(meta, '^(%S+) (%S+) (%S+) (%d+) %d+ ([01])')
  fresh, stale, fallback = tonumber(fresh), tonumber(stale), tonumber(fallback)
  if not (fresh and stale and fallback) then return 0, 0, 0, 0, false end
  return fresh, fresh + stale, fresh + stale + fallback, tonumber(stamp), marked == '1'
end

-- Whether a key with this head, or with none, is free or is a record in our format.
local function isOurs(key, head)
  if head then return string.sub(head, 1, #FORMAT) == FORMAT end
  return call('EXISTS', key) == 0
end

-- Returns held, lost or fenced, and the version's meta and lease.
local function standingOf(key, generation, token)
  local fields = try('HMGET', key, HEAD, META, LEASE)
  if fields[1] ~= FORMAT .. generation then return 'fenced' end
  return fields[3] and match(fields[3], '^%S+') == token and 'held' or 'lost', fields[2], fields[3]
end
`

export const TIDY = /* lua */ `
-- Drops the values whose windows have ended, and gives a TTL to a record that no longer lives for ever.
local function tidy(key, leastMs)
  local longestMs = leastMs
  for _, name in ipairs(call('HKEYS', key)) do
    local version = match(name, '^meta:(.*)')
    if version then
      local _, _, deadAt = readMeta(call('HGET', key, name))
      if deadAt > now then
        longestMs = math.max(longestMs, deadAt - now)
      elseif name ~= META then
        call('HDEL', key, name, 'value:' .. version)
      end
    end
  end
  if longestMs < math.huge and call('PTTL', key) == -1 then call('PEXPIRE', key, digits(longestMs)) end
end
`

/** The outcome for a key that is not ours, which is never changed. */
export const FOREIGN = `'E FOREIGN'`
