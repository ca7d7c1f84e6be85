import { RECORD } from './prelude.js'

/**
 * Extends each lease that is still its token's.
 *
 * - KEYS: records.
 * - ARGV: version, lease ms, and then `<generation> <token>` for each key.
 * - Reply: a line for each key: `held`, `lost` or `fenced`.
 */
export const RENEW = /* lua */ `${RECORD}
local standings = {}
for index, key in ipairs(KEYS) do
  local standing, _, lease = standingOf(key, match(ARGV[2 + index], '^(%S+) (%S+)'))
  if standing == 'held' then
    -- Deleting first lets a full Redis renew too, and the record does not grow.
    call('HDEL', key, LEASE)
    call('HSET', key, LEASE, match(lease, '^%S+ %d+ ') .. digits(now + ARGV[2]))
  end
  standings[index] = standing
end
return table.concat(standings, '\\n')
`

/**
 * Frees each lease that is still its token's, and starts the fleet's backoff after a failure.
 *
 * - KEYS: records.
 * - ARGV: version, channel, notice, ms to keep a record beyond its backoff, and then for each key
 *   `<generation> <token> [<failures> <wait ms>]`.
 * - Reply: as for `RENEW`.
 */
export const RELEASE = /* lua */ `${RECORD}
local standings, changed = {}, false
for index, key in ipairs(KEYS) do
  local generation, token, failures, waitMs = match(ARGV[4 + index], '^(%S+) (%S+) ?(%d*) ?(%d*)')
  standings[index] = standingOf(key, generation, token)
  if standings[index] == 'held' then
    changed = true
    call('HDEL', key, LEASE)
    if failures ~= '' then
      call('HSET', key, BACKOFF, digits(now + waitMs) .. ' ' .. failures)
      keep(key, waitMs + ARGV[4])
    end
  end
end
if changed then try('PUBLISH', ARGV[2], ARGV[3]) end
return table.concat(standings, '\\n')
`
