// Lua that several scripts share. Redis runs it anew each time, which on a Cluster is for each key, so a script takes
// only the parts it uses. None has a shebang, because that would make a full Redis refuse it whole.
import { FORMAT, HEAD_FIELD } from '../record.js'

export const CALLS = /* lua */ `
local call, try, match, format = redis.call, redis.pcall, string.match, string.format
`

/** Redis's clock. Numbers are written with `%d`, because `..` would round a stamp. */
export const TIME = /* lua */ `${CALLS}
local time = call('TIME')
local nowUs = time[1] * 1000000 + time[2]
local now = (nowUs - nowUs % 1000) / 1000
`

export const HEAD = /* lua */ `
local HEAD, FORMAT = '${HEAD_FIELD}', '${FORMAT} '
`

/** What every script on one version of a record begins with. ARGV[1] is the version. */
export const RECORD = /* lua */ `${TIME}${HEAD}
local META, VALUE = 'meta:' .. ARGV[1], 'value:' .. ARGV[1]
local LEASE, BACKOFF = 'lease:' .. ARGV[1], 'backoff:' .. ARGV[1]
`

/** For a script that grants leases: the head and the lease of a new record. ARGV[2] to ARGV[4] are named here. */
export const NEW_RECORD = /* lua */ `${RECORD}
local token, leaseMs, keepMs = ARGV[2], ARGV[3], ARGV[4]
local nowDigits = format('%d', nowUs)
local newGeneration = nowDigits .. '.' .. token
local newHead, newLease = FORMAT .. newGeneration, format('%s %s %d', token, nowDigits, now + leaseMs)
`

export const LIFETIMES = /* lua */ `
local function digits(ms)
  return ms == math.huge and 'Infinity' or format('%d', ms)
end

-- Lets a key live for at least ms more.
local function keep(key, ms)
  if ms == math.huge then return call('PERSIST', key) end
  local ttl = call('PTTL', key)
  if ttl >= 0 and ttl < ms then call('PEXPIRE', key, format('%d', ms)) end
end
`

export const READ_META = /* lua */ `
-- Returns fresh until, stale until, the end of the last window, the stamp and whether it is marked.
local function readMeta(meta)
  local fresh, stale, fallback, stamp, marked = match(meta, '^(%S+) (%S+) (%S+) (%d+) %d+ ([01])')
  fresh, stale, fallback = tonumber(fresh), tonumber(stale), tonumber(fallback)
  if not (fresh and stale and fallback) then return 0, 0, 0, 0, false end
  return fresh, fresh + stale, fresh + stale + fallback, tonumber(stamp), marked == '1'
end
`

export const OBSTACLE = /* lua */ `
-- The outcome for a key that could not be read, or is neither free nor a record in our format. It is never changed.
local function obstacle(key, head, err)
  if err and not string.find(err, 'WRONGTYPE') then return 'E ' .. err end
  if err or head and string.sub(head, 1, #FORMAT) ~= FORMAT or not head and call('EXISTS', key) == 1 then
    return 'E FOREIGN'
  end
end
`

export const STANDING = /* lua */ `
-- Returns held, lost or fenced, and the version's meta and lease.
local function standingOf(key, head, token)
  local fields = try('HMGET', key, HEAD, META, LEASE)
  if fields[1] ~= head then return 'fenced' end
  return fields[3] and match(fields[3], '^%S+') == token and 'held' or 'lost', fields[2], fields[3]
end
`

export const TIDY = /* lua */ `${LIFETIMES}${READ_META}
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
