// Lua that several scripts share. Redis runs it anew each time, which on a Cluster is for each key, so a script takes
// only the parts it uses. None has a shebang, because that would make a full Redis refuse it whole. The layout of a
// record is in `records/format.ts`. Here `head` is its text before the padding and the `}`, and `size` includes those.

export const CALLS = /* lua */ `
local call, try, match, find, sub, format = redis.call, redis.pcall, string.match, string.find, string.sub, string.format
`

/** Redis's clock. Numbers are written with `format`, because `..` would round a stamp. */
export const TIME = /* lua */ `${CALLS}
local time = call('TIME')
local nowUs = time[1] * 1000000 + time[2]
local now = (nowUs - nowUs % 1000) / 1000
`

/** For a script that grants leases: the text of a new record. ARGV[1] to ARGV[5] are named here. */
export const NEW_RECORD = /* lua */ `${TIME}
local version, token, nonce, leaseMs, keepMs = ARGV[1], ARGV[2], ARGV[3], ARGV[4], ARGV[5]
local function newRecord(stamp)
  return format('F2%013x%s{', stamp, nonce) .. version .. format(':l%s,%d,%d', token, stamp, now + leaseMs)
end
`

/** As many bytes as hold all but the longest heads. */
export const HEAD_BYTES = 256

export const READ_HEAD = /* lua */ `
local START = '^F(%d)%x%x%x%x%x%x%x%x%x%x%x%x%x%w%w%w%w'

-- The first bytes of a key, or an error.
local function peek(key)
  return try('GETRANGE', key, '0', '${HEAD_BYTES - 1}')
end

-- Returns the head and its size, or nothing if the key holds no whole record of this format.
local function headOf(key, start)
  if start.err or match(start, START) ~= '2' then return end
  local size = find(start, '}', 1, true)
  if not size then
    start = call('GET', key)
    size = find(start, '}', 1, true)
  end
  if size then return sub(start, 1, sub(start, size - 1, size - 1) == ' ' and find(start, ' *}') - 1 or size - 1), size end
end
`

/** For a script that changes a head. ARGV[1] is the version. */
export const ITEMS = /* lua */ `
local VALUE, LEASE, BACKOFF = '{' .. ARGV[1] .. ':v', '{' .. ARGV[1] .. ':l', '{' .. ARGV[1] .. ':b'

local function item(head, name)
  local _, last = find(head, name, 1, true)
  return last and match(head, '^[^{]*', last + 1)
end

local function without(head, name)
  local first = find(head, name, 1, true)
  return first and sub(head, 1, first - 1) .. sub(head, find(head, '{', first + 1, true) or #head + 1) or head
end

-- Returns held, lost or fenced, and the lease's item.
local function statusOf(head, generation, token)
  if not head or sub(head, 3, 19) ~= generation then return 'fenced' end
  local lease = item(head, LEASE)
  return lease and match(lease, '^[^,]*') == token and 'held' or 'lost', lease
end
`

export const READ_VALUE = /* lua */ `
local function number(hex)
  return hex == 'z' and math.huge or tonumber(hex, 16) or 0
end

-- Returns the stamp, the ends of freshness, of the stale window and of the last window, and whether it is marked.
local function readValue(head, value)
  local marked, stamp, delay, fresh, stale, fallback = match(value or '', '^(!?)(%x*),(%x*),(%w*),(%w*),(%w*)')
  if not marked then return 0, 0, 0, 0, false end
  stamp = number(stamp == '' and sub(head, 3, 15) or stamp)
  local freshUntil = math.floor(stamp / 1000) + number(delay) + number(fresh)
  return stamp, freshUntil, freshUntil + number(stale), freshUntil + number(stale) + number(fallback), marked == '!'
end
`

/** The bodies of a record, in the order of their items in the head. */
export const READ_BODIES = /* lua */ `
local function bodiesOf(key, size)
  local text, bodies, from = call('GETRANGE', key, size, '-1'), {}, 1
  repeat
    local to = find(text, '\\255', from, true)
    table.insert(bodies, 1, (to or from > 1) and sub(text, from, to and to - 1) or text)
    from = to and to + 1
  until not to
  return bodies
end
`

export const KEEP = /* lua */ `
-- Lets a key live for at least ms more. It always writes, after which a full Redis lets the script write anything.
local function keep(key, ms)
  local ttl = call('PTTL', key)
  if ttl < 0 or ms == math.huge then return call('PERSIST', key) end
  call('PEXPIRE', key, format('%d', math.max(ttl, ms, 1)))
end
`

/** Goes before a script whose writes a full Redis must take too. It changes nothing. */
export const EVEN_IF_FULL = /* lua */ `do ${CALLS}${KEEP}
pcall(keep, KEYS[1], 0)
end
`

export const SAVE_HEAD = /* lua */ `${KEEP}
-- Replaces the head, in place if it fits, so that a large value is not copied. Returns a table with err if refused.
local function saveHead(key, head, size)
  if #head < size then return try('SETRANGE', key, '0', head .. string.rep(' ', size - 1 - #head) .. '}') end
  local text, ttl = head .. '}' .. call('GETRANGE', key, size, '-1'), call('PTTL', key)
  if ttl < 0 then return try('SET', key, text) end
  return try('SET', key, text, 'PX', format('%d', math.max(ttl, 1)))
end

local function errorOf(reply)
  return type(reply) == 'table' and reply.err
end
`

/** What a key holds, as far as a write must know. */
export const FORMAT_OF = /* lua */ `
-- Returns the number of the record's format, 'none', 'foreign', or nil and an error.
local function formatOf(key, start)
  if not start.err then return match(start, START) or (start == '' and call('EXISTS', key) == 0 and 'none') or 'foreign' end
  if not find(start.err, 'WRONGTYPE') then return nil, start.err end
  return type(try('HGET', key, 'freshet')) == 'string' and '1' or 'foreign'
end

-- The outcome for a key that must not be overwritten. A record of format 1, or a damaged one, may be.
local function obstacle(key, start)
  local found, err = formatOf(key, start)
  if found ~= 'none' and found ~= '1' and found ~= '2' then return 'E ' .. (err or 'FOREIGN') end
end
`

/** The last three arguments, if the script is to publish: a channel, a notice without its ids, and where ids begin in keys. */
export const ANNOUNCE_KEYS = /* lua */ `
-- writtenUs is the time of a write, and start takes the place of the notice in the arguments.
local function announce(run, at, keys, writtenUs, start)
  if not ARGV[at] or #keys == 0 then return end
  local ids = {}
  for index = 1, #keys do ids[index] = sub(keys[index], ARGV[at + 2]) end
  run('PUBLISH', ARGV[at], (start or ARGV[at + 1]) .. cjson.encode(ids) .. (writtenUs and format(',%d]', writtenUs) or ']'))
end
`
