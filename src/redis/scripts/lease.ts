import { ANNOUNCE_KEYS, ITEMS, READ_HEAD, SAVE_HEAD, TIME } from './prelude.js'

/**
 * Extends each lease that is still its token's. It works on a full Redis.
 *
 * - KEYS: records.
 * - ARGV: version, lease ms, and then `<generation> <token>` for each key.
 * - Reply: a line for each key: `held`, `lost` or `fenced`.
 */
export const RENEW = /* lua */ `${TIME}${READ_HEAD}${ITEMS}${SAVE_HEAD}
local statuses = {}
for index, key in ipairs(KEYS) do
  local head, size = headOf(key, peek(key))
  local status, lease = statusOf(head, match(ARGV[2 + index], '^(%S+) (%S+)'))
  if status == 'held' then
    local holder, flag = match(lease, '^([^,]*,%d*),%d*(!?)')
    keep(key, 0)
    saveHead(key, without(head, LEASE) .. LEASE .. format('%s,%d%s', holder, now + ARGV[2], flag), size)
  end
  statuses[index] = status
end
return table.concat(statuses, '\\n')
`

/**
 * Frees each lease that is still its token's, and starts the fleet's backoff after a failure. It works on a full Redis.
 *
 * - KEYS: records.
 * - ARGV: version, ms to keep a record beyond its backoff, `<generation> <token> <stamp> [<failures> <wait ms>]` for
 *   each key, and perhaps a notice. A `!` at the end of a key's text ends the wait of its backoff, also without the lease.
 * - Reply: as for `RENEW`.
 */
export const RELEASE = /* lua */ `${TIME}${READ_HEAD}${ITEMS}${SAVE_HEAD}${ANNOUNCE_KEYS}
local statuses, freed = {}, {}
for index, key in ipairs(KEYS) do
  local generation, token, stamp, failures, waitMs = match(ARGV[2 + index], '^(%S+) (%S+) (%d+) ?(%d*) ?(%d*)')
  local head, size = headOf(key, peek(key))
  statuses[index] = statusOf(head, generation, token)
  local backoff = statuses[index] ~= 'fenced' and sub(ARGV[2 + index], -1) == '!' and item(head, BACKOFF)
  if statuses[index] == 'held' or backoff then
    if backoff then head = without(head, BACKOFF) .. BACKOFF .. '0' .. match(backoff, ',.*') end
    if statuses[index] == 'held' then head = without(head, LEASE) else failures = '' end
    if failures ~= '' then head = without(head, BACKOFF) .. BACKOFF .. format('%d,%s,%s', now + waitMs, failures, stamp) end
    keep(key, failures == '' and 0 or waitMs + ARGV[2])
    saveHead(key, head, size)
    freed[#freed + 1] = key
  end
end
announce(try, #KEYS + 3, freed)
return table.concat(statuses, '\\n')
`
