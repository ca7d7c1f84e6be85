import { LIFETIMES, NEW_RECORD, OBSTACLE, READ_META } from './prelude.js'

/** A reply ends with the value that takes it beyond this. */
export const REPLY_BYTES = 4 * 1024 * 1024

/**
 * Reads each key, or takes its lease, or reports the holder.
 *
 * - KEYS: records, all different.
 * - ARGV: version, token, lease ms, ms to keep a leased record, and then for each key
 *   `<take> <known stamp> [<after>]`. An empty or absent one means `miss 0`.
 * - Reply: a report, and then the value, or nil, of each key. The report's first line is now, and two follow for each
 *   key: its outcome, and its meta if it has a live entry. It stops early once it is large.
 * - Outcomes: `H` hit, `G <generation> <stamp> <failures>` granted, `W <stamp> <round> <ms>` held,
 *   `B <ms>` backing off, `F` free, `E <error>`.
 */
export const ACQUIRE = /* lua */ `${NEW_RECORD}
local report, created = { format('%d', now) }, 'G ' .. newGeneration .. ' ' .. nowDigits .. ' 0'

local function create(key)
  local written = try('HSET', key, HEAD, newHead, LEASE, newLease)
  if type(written) == 'table' then return 'E ' .. written.err end
  call('PEXPIRE', key, keepMs)
  return created
end

-- A cold batch has nothing to read. Its first key is tried alone, which spares a batch of hits the second look.
if #ARGV == 4 and try('EXISTS', KEYS[1]) == 0 and (#KEYS == 1 or try('EXISTS', unpack(KEYS)) == 0) then
  for index = 1, #KEYS do
    report[2 * index], report[2 * index + 1] = create(KEYS[index]), ''
  end
  return { table.concat(report, '\\n') }
end
${LIFETIMES}${READ_META}${OBSTACLE}
local function grant(key, generation, stamp, failures)
  local written = try('HSET', key, LEASE, format('%s %d %d', token, stamp, now + leaseMs))
  if type(written) == 'table' then return 'E ' .. written.err end
  keep(key, tonumber(keepMs))
  return format('G %s %d %s', generation, stamp, failures)
end

-- Returns the outcome, and whether the entry is live.
local function decide(key, take, after, head, meta, lease)
  if not head then return take == 'never' and 'F' or create(key) end

  local freshUntil, staleUntil, deadAt, stamp, marked = readMeta(meta or '')
  local live, servable = now < deadAt, now < staleUntil
  local holder, leaseStamp, leaseUntil = match(lease or '', '^(%S+) (%d+) (%d+)')
  local hit = servable and (after and stamp > after and not marked or not after and now < freshUntil)
  if hit and holder ~= token then return 'H', live end

  local generation = string.sub(head, #FORMAT + 1)
  local backoffUntil, failures = match(take ~= 'force' and call('HGET', key, BACKOFF) or '0 0', '^(%d+) (%d+)')
  backoffUntil, failures = tonumber(backoffUntil) or 0, failures or '0'
  -- This request was sent again, and has the lease already.
  if holder == token then return grant(key, generation, tonumber(leaseStamp), failures), live end
  if holder and now < tonumber(leaseUntil) then
    return format('W %s %s/%d %d', leaseStamp, generation, stamp, leaseUntil - now), live
  end
  if now < backoffUntil then return format('B %d', backoffUntil - now), live end
  if take == 'never' or (take == 'miss' and servable and not after) then return 'F', live end

  local outcome = grant(key, generation, math.max(nowUs, stamp + 1, (leaseStamp or 0) + 1), failures)
  if take == 'force' then try('HDEL', key, BACKOFF) end
  return outcome, live
end

local reply, bytes = { '' }, 0
for index = 1, #KEYS do
  local key, ask = KEYS[index], ARGV[4 + index]
  local take, known, after = 'miss', 0, nil
  if ask and ask ~= '' then
    take, known, after = match(ask, '^(%a+) (%d+) ?(.*)')
    known, after = tonumber(known), tonumber(after)
  end

  local fields = known == 0 and try('HMGET', key, HEAD, META, LEASE, VALUE) or try('HMGET', key, HEAD, META, LEASE)
  local head, meta, lease, value = fields[1], fields[2], fields[3], fields[4]
  local outcome, live = obstacle(key, head, fields.err), false
  if not outcome then
    -- The usual hit, which decide would find too, at several times the cost.
    if meta and not lease and not after and now < (tonumber(match(meta, '^(%S+) %S+ %S+ %d+ %d+ 0')) or 0) then
      outcome, live = 'H', true
    else
      outcome, live = decide(key, take, after, head, meta, lease)
    end
  end

  if not live then
    value = false
  elseif known == 0 or select(4, readMeta(meta)) ~= known then
    value = value or call('HGET', key, VALUE) or ''
    bytes = bytes + #value
  end
  report[2 * index], report[2 * index + 1], reply[1 + index] = outcome, live and meta or '', value or false
  if bytes > ${REPLY_BYTES} then break end
end
reply[1] = table.concat(report, '\\n')
return reply
`
