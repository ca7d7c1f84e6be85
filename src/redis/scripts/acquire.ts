import { FORMAT_OF, ITEMS, NEW_RECORD, READ_BODIES, READ_HEAD, READ_VALUE, SAVE_HEAD } from './prelude.js'

/** A reply ends with the value that takes it beyond this. */
export const REPLY_BYTES = 4 * 1024 * 1024

/**
 * Takes each key's lease, or reports its value or its holder.
 *
 * - KEYS: records, all different.
 * - ARGV: version, token, nonce, lease ms, ms to keep a leased record, and then for each key
 *   `<take> <known stamp> [<after>]`. An empty or absent one means `miss 0`.
 * - Reply: a report, and then the body, or nil, of each key. The report's first line is the time in microseconds, and
 *   each key has a line: its outcome, and if it has a live value, a tab, its generation, `{` and the value's item.
 *   A generation comes with the fields that follow it in the head.
 * - Outcomes: `N` granted on a new record, `G <generation> <stamp> <failures>` granted, `H` hit,
 *   `W <stamp> <round> <ms>` held, `B <ms>` backing off, `F` free, `E <error>`, `?` not looked at because the reply is large.
 */
export const ACQUIRE = /* lua */ `${NEW_RECORD}
local report, created, left = { format('%d', nowUs) }, newRecord(nowUs), {}

-- A key that its process knows nothing about has just been missed by a plain read, so it probably has no record.
local placeholder = created .. '}'
for index = 1, #KEYS do
  local set = (ARGV[5 + index] or '') == '' and try('SET', KEYS[index], placeholder, 'NX', 'PX', keepMs)
  if set and set.ok then report[1 + index] = 'N' else left[#left + 1] = index end
end
if #left == 0 then return { table.concat(report, '\\n') } end
${READ_HEAD}${ITEMS}${READ_VALUE}${READ_BODIES}${SAVE_HEAD}${FORMAT_OF}
local awaited = {}

local function generationOf(head)
  return match(head, '^[^{]*', 3)
end

-- flag is ! if other processes may hold a copy that the commit replaces.
local function grant(key, head, size, stamp, failures, flag)
  local err = errorOf(saveHead(key, without(head, LEASE) .. LEASE .. format('%s,%d,%d%s', token, stamp, now + leaseMs, flag), size))
  if err then return 'E ' .. err end
  keep(key, keepMs + 0)
  return format('G %s %d %s', generationOf(head), stamp, failures)
end

local function decide(key, head, size, take, after, flag)
  local stamp, freshUntil, staleUntil, _, marked = readValue(head, item(head, VALUE))
  local servable = now < staleUntil
  local holder, leaseStamp, leaseUntil, flagged = match(item(head, LEASE) or '', '^([^,]*),(%d+),(%d+)(!?)')
  local backoffUntil, failures, lastStamp = match(item(head, BACKOFF) or '', '^(%d+),(%d+),(%d+)')
  local round = format('%s/%d/%s', sub(head, 3, 19), stamp, failures == '0' and lastStamp or '0')
  if take == 'force' or not failures then backoffUntil, failures = 0, '0' end

  -- This request was sent again, and has the lease already.
  if holder == token then return grant(key, head, size, leaseStamp + 0, failures, flagged) end
  if servable and (after and stamp > after and not marked or not after and now < freshUntil) then return 'H' end
  if holder and now < leaseUntil + 0 then
    if flagged == '' then awaited[key] = { without(head, LEASE) .. LEASE .. item(head, LEASE) .. '!', size } end
    return format('W %d %s %d', math.max(nowUs - 1, leaseStamp + 0), round, leaseUntil - now)
  end
  if now < backoffUntil + 0 then return format('B %d', backoffUntil - now) end
  if take == 'never' or (take == 'miss' and servable and not after) then return 'F' end
  stamp = math.max(nowUs, tonumber(sub(head, 3, 15), 16), stamp + 1, (leaseStamp or lastStamp or 0) + 1)
  return grant(key, take == 'force' and without(head, BACKOFF) or head, size, stamp, failures, flag)
end

-- If the asker has the value, only the body's line of tags is needed, and that is nearly always close to the head.
local function bodyOf(key, head, size, known)
  local _, earlier = string.gsub(sub(head, 1, (find(head, VALUE, 1, true))), ':v', '')
  local _, all = string.gsub(head, ':v', '')
  local line = known and earlier + 1 == all and match(call('GETRANGE', key, size, size + 255), '^[^\\n]*\\n')
  local body = line or bodiesOf(key, size)[earlier + 1] or ''
  return known and sub(body, 1, find(body, '\\n', 1, true) or 0) or body
end

local reply, bytes = { '' }, 0
for _, index in ipairs(left) do
  local key, ask = KEYS[index], ARGV[5 + index] or ''
  local take, known, after = match(ask == '' and 'miss 0' or ask, '^(%a+) (%d+) ?(.*)')
  local flag = (take == 'force' or known ~= '0') and '!' or ''
  local start = bytes <= ${REPLY_BYTES} and peek(key)
  local head, size = headOf(key, start or '')
  local line = start and not head and (obstacle(key, start) or take == 'never' and 'F')
  if head then
    local value = item(head, VALUE)
    local stamp, _, _, deadAt = readValue(head, value)
    local body = now < deadAt and bodyOf(key, head, size, stamp == known + 0)
    line = decide(key, head, size, take, after == 'Infinity' and math.huge or tonumber(after), flag)
    if now < deadAt then line = line .. '\\t' .. generationOf(head) .. '{' .. value end
    for at = #reply + 1, index do reply[at] = false end
    reply[1 + index], bytes = body, bytes + #(body or '')
  elseif start and not line then
    local err = errorOf(try('SET', key, created .. flag .. '}', 'PX', keepMs))
    line = err and 'E ' .. err or 'N'
  end
  report[1 + index] = line or '?'
end

-- Last, because after keep a full Redis would grant leases too. A replica refuses it, and the wait is then longer.
for key, saved in pairs(awaited) do
  if pcall(keep, key, 0) then saveHead(key, saved[1], saved[2]) end
end
reply[1] = table.concat(report, '\\n')
return reply
`
