import { FOREIGN, RECORD, TIDY } from './prelude.js'

/**
 * The fence of a `set`: replaces each record with a new generation that holds only the writer's lease.
 *
 * - KEYS: records.
 * - ARGV: version, channel, notice, token, the index of the first key, lease ms, ms to keep the record.
 * - Reply: a line for each key: `G <generation> <stamp>` or `E <error>`.
 */
export const FENCE = /* lua */ `${RECORD}
-- First, so that a user who may not publish changes nothing.
call('PUBLISH', ARGV[2], ARGV[3])
local outcomes = {}
for index, key in ipairs(KEYS) do
  local head = try('HGET', key, HEAD)
  if type(head) == 'table' then
    outcomes[index] = string.find(head.err, 'WRONGTYPE') and ${FOREIGN} or 'E ' .. head.err
  elseif not isOurs(key, head) then
    outcomes[index] = ${FOREIGN}
  else
    local token = ARGV[4] .. format('.%d', ARGV[5] + index - 1)
    local generation = nowDigits .. '.' .. token
    -- Written first, because a full Redis would not refuse it after a deletion. The key itself must stay, or a
    -- slot that is migrating would refuse to make it again.
    call('HSET', key, HEAD, FORMAT .. generation, LEASE, token .. ' ' .. nowDigits .. format(' %d', now + ARGV[6]))
    if head then
      for _, name in ipairs(call('HKEYS', key)) do
        if name ~= HEAD and name ~= LEASE then call('HDEL', key, name) end
      end
    end
    call('PEXPIRE', key, ARGV[7])
    outcomes[index] = 'G ' .. generation .. ' ' .. nowDigits
  end
end
return table.concat(outcomes, '\\n')
`

/**
 * Deletes records (`ended`), or ends their freshness and their loads (`marked`). Both work on a full Redis.
 *
 * - KEYS: records.
 * - ARGV: version, channel, notice (none if empty), `ended` or `marked`, the least ms to keep a marked record.
 * - Reply: a line for each key: `1`.
 */
export const INVALIDATE = /* lua */ `${RECORD}${TIDY}
local function mark(key)
  call('HDEL', key, LEASE)
  call('HSET', key, HEAD, FORMAT .. nowDigits .. '.marked')
  for _, name in ipairs(call('HKEYS', key)) do
    if match(name, '^lease:') or match(name, '^backoff:') then
      call('HDEL', key, name)
    elseif match(name, '^meta:') then
      local meta = call('HGET', key, name)
      local middle, tagging = match(meta, '^%S+( %S+ %S+ %d+ %d+ )[01](.*)')
      if middle then call('HSET', key, name, digits(math.min(now, (readMeta(meta)))) .. middle .. '1' .. tagging) end
    end
  end
  tidy(key, tonumber(ARGV[5]))
end

for _, key in ipairs(KEYS) do
  local head = try('HGET', key, HEAD)
  if type(head) == 'table' then
    if not string.find(head.err, 'WRONGTYPE') then return head end
  elseif not head then
    -- There is nothing to end, but a replica must still refuse: its primary may have the record.
    call('HDEL', key, HEAD)
  elseif ARGV[4] == 'marked' and isOurs(key, head) then
    mark(key)
  else
    call('DEL', key)
  end
end
if ARGV[3] ~= '' then call('PUBLISH', ARGV[2], ARGV[3]) end
return string.rep('\\n1', #KEYS):sub(2)
`
