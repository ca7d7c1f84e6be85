import { RECORD, STANDING, TIDY } from './prelude.js'

/**
 * Stores each value whose generation stands, unless a later load has committed or it comes too late.
 *
 * - KEYS: records.
 * - ARGV: version, the ms within which a commit must come, three for each key, and perhaps a channel and a notice.
 *   The three are its terms, its fresh ms and its value. Terms are `<head> <token> <the meta from its second word on>`,
 *   or empty if they are those of the key before.
 * - Reply: a line for each key: `1` stored, `0` refused, `E <error>`.
 */
export const COMMIT = /* lua */ `${RECORD}${STANDING}${TIDY}
local withinMs = tonumber(ARGV[2])
local outcomes, held, changed = {}, {}, false
local head, token, metaTail, staleMs, errorMs, stamp

for index = 1, #KEYS do
  local key, terms, freshMs, value = KEYS[index], ARGV[3 * index], ARGV[3 * index + 1] + 0, ARGV[3 * index + 2]
  if terms ~= '' then
    head, token, metaTail, staleMs, errorMs, stamp = match(terms, '^(%S+ %S+) (%S+)( (%S+) (%S+) (%d+).*)')
    staleMs, errorMs, stamp = staleMs + 0, errorMs + 0, stamp + 0
  end
  local standing, meta = standingOf(key, head, token)
  local latest = meta and select(4, readMeta(meta)) or 0
  local outcome = '1'
  if standing == 'fenced' or latest > stamp or (latest < stamp and now > stamp / 1000 + withinMs) then
    outcome = '0'
  elseif latest < stamp then
    local written = try('HSET', key, META, digits(now + freshMs) .. metaTail, VALUE, value)
    if type(written) == 'table' then
      outcome = 'E ' .. written.err
    else
      changed = true
      keep(key, freshMs + staleMs + errorMs)
      if meta then tidy(key, withinMs) end
      if standing == 'lost' then call('HDEL', key, BACKOFF) end
    end
  end
  outcomes[index], held[index] = outcome, standing == 'held'
end

-- Last, because a full Redis lets a script write anything once it has deleted something.
for index = 1, #KEYS do
  if held[index] then
    if outcomes[index] == '1' then call('HDEL', KEYS[index], LEASE, BACKOFF) else try('HDEL', KEYS[index], LEASE) end
    changed = true
  end
end
local channel, notice = ARGV[3 * #KEYS + 3], ARGV[3 * #KEYS + 4]
if changed and channel then try('PUBLISH', channel, notice) end
return table.concat(outcomes, '\\n')
`
