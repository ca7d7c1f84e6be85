import { LIFETIMES, RECORD, STANDING } from './prelude.js'

/**
 * Extends each lease that is still its token's.
 *
 * - KEYS: records.
 * - ARGV: version, lease ms, and then `<head> <token>` for each key.
 * - Reply: a line for each key: `held`, `lost` or `fenced`.
 */
export const RENEW = /* lua */ `${RECORD}${STANDING}
local standings = {}
for index, key in ipairs(KEYS) do
  local standing, _, lease = standingOf(key, match(ARGV[2 + index], '^(%S+ %S+) (%S+)'))
  if standing == 'held' then
    -- Deleting first lets a full Redis renew too, and the record does not grow.
    call('HDEL', key, LEASE)
    call('HSET', key, LEASE, format('%s %d', match(lease, '^%S+ %d+'), now + ARGV[2]))
  end
  standings[index] = standing
end
return table.concat(standings, '\\n')
`

/**
 * Frees each lease that is still its token's, and starts the fleet's backoff after a failure.
 *
 * - KEYS: records.
 * - ARGV: version, ms to keep a record beyond its backoff, `<head> <token> [<failures> <wait ms>]` for each key,
 *   and perhaps a channel and a notice.
 * - Reply: as for `RENEW`.
 */
export const RELEASE = /* lua */ `${RECORD}${STANDING}${LIFETIMES}
local standings, changed = {}, false
for index, key in ipairs(KEYS) do
  local head, token, failures, waitMs = match(ARGV[2 + index], '^(%S+ %S+) (%S+) ?(%d*) ?(%d*)')
  standings[index] = standingOf(key, head, token)
  if standings[index] == 'held' then
    changed = true
    call('HDEL', key, LEASE)
    if failures ~= '' then
      call('HSET', key, BACKOFF, digits(now + waitMs) .. ' ' .. failures)
      keep(key, waitMs + ARGV[2])
    end
  end
end
local channel, notice = ARGV[#KEYS + 3], ARGV[#KEYS + 4]
if changed and channel then try('PUBLISH', channel, notice) end
return table.concat(standings, '\\n')
`
