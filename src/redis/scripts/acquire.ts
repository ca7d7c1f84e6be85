import { FOREIGN, RECORD } from './prelude.js'

/**
 * Reads each key, or takes its lease, or reports the holder.
 *
 * - KEYS: records.
 * - ARGV: version, token, the index of the first key, lease ms, ms to keep a leased record, and then for each key
 *   `<take> <known stamp> [<after>]`. An empty or absent one means `miss 0`.
 * - Reply: now; a line for each key with its outcome; a line for each key with its meta, if it has a live entry;
 *   and then the value, or nil, of each key. It stops early once it is large.
 * - Outcomes: `H` hit, `G <generation> <stamp> <failures>` granted, `W <stamp> <round> <ms>` held,
 *   `B <ms>` backing off, `F` free, `E <error>`.
 */
export const ACQUIRE = /* lua */ `${RECORD}
local tokenStem, first, leaseMs, keepMs = ARGV[2] .. '.', tonumber(ARGV[3]), tonumber(ARGV[4]), ARGV[5]
local leaseEnd = format(' %d', now + leaseMs)
local REPLY_BYTES = 4 * 1024 * 1024

local function grant(key, head, token, stamp, failures)
  local generation = head and string.sub(head, #FORMAT + 1) or nowDigits .. '.' .. token
  stamp = stamp == nowUs and nowDigits or digits(stamp)
  local written = try('HSET', key, HEAD, FORMAT .. generation, LEASE, token .. ' ' .. stamp .. leaseEnd)
  if type(written) == 'table' then return 'E ' .. written.err end
  if head then keep(key, tonumber(keepMs)) else call('PEXPIRE', key, keepMs) end
  return 'G ' .. generation .. ' ' .. stamp .. ' ' .. failures
end

local function decide(index, key, take, after, head, meta, lease)
  local token = tokenStem .. format('%d', first + index - 1)
  if not head then return take == 'never' and 'F' or grant(key, head, token, nowUs, '0') end

  local freshUntil, staleUntil, deadAt, stamp, marked = readMeta(meta or '')
  local live, servable = now < deadAt, now < staleUntil
  local holder, leaseStamp, leaseUntil = match(lease or '', '^(%S+) (%d+) (%d+)')
  local hit = servable and (after and stamp > after and not marked or not after and now < freshUntil)
  if hit and holder ~= token then return 'H', live end

  local backoffUntil, failures = match(take ~= 'force' and call('HGET', key, BACKOFF) or '0 0', '^(%d+) (%d+)')
  backoffUntil, failures = tonumber(backoffUntil) or 0, failures or '0'
  -- This request was sent again, and has the lease already.
  if holder == token then return grant(key, head, token, tonumber(leaseStamp), failures), live end
  if holder and now < tonumber(leaseUntil) then
    local round = string.sub(head, #FORMAT + 1) .. '/' .. digits(stamp)
    return format('W %s %s %d', leaseStamp, round, leaseUntil - now), live
  end
  if now < backoffUntil then return format('B %d', backoffUntil - now), live end
  if take == 'never' or (take == 'miss' and servable and not after) then return 'F', live end

  local outcome = grant(key, head, token, math.max(nowUs, stamp + 1, (leaseStamp or 0) + 1), failures)
  if take == 'force' then try('HDEL', key, BACKOFF) end
  return outcome, live
end

local outcomes, metas, reply, bytes = {}, {}, { now, '', '' }, 0
for index = 1, #KEYS do
  local key, ask = KEYS[index], ARGV[5 + index]
  local take, known, after = 'miss', 0, nil
  if ask and ask ~= '' then
    take, known, after = match(ask, '^(%a+) (%d+) ?(.*)')
    known, after = tonumber(known), tonumber(after)
  end

  local fields = known == 0 and try('HMGET', key, HEAD, META, LEASE, VALUE) or try('HMGET', key, HEAD, META, LEASE)
  local head, meta, lease, value = fields[1], fields[2], fields[3], fields[4]
  local outcome, live
  if fields.err then
    outcome = string.find(fields.err, 'WRONGTYPE') and ${FOREIGN} or 'E ' .. fields.err
  elseif not isOurs(key, head) then
    outcome = ${FOREIGN}
  elseif meta and not lease and not after and now < (tonumber(match(meta, '^(%S+) %S+ %S+ %d+ %d+ 0')) or 0) then
    outcome, live = 'H', true
  else
    outcome, live = decide(index, key, take, after, head, meta, lease)
  end

  if not live then
    value = false
  elseif known == 0 or select(4, readMeta(meta)) ~= known then
    value = value or call('HGET', key, VALUE) or ''
    bytes = bytes + #value
  end
  outcomes[index], metas[index], reply[3 + index] = outcome, live and meta or '', value or false
  if bytes > REPLY_BYTES then break end
end
reply[2], reply[3] = table.concat(outcomes, '\\n'), table.concat(metas, '\\n')
return reply
`
