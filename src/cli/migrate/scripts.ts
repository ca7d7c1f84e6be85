// The migration's scripts. Each has one key, so that it runs on a Cluster too.
import { CALLS, FORMAT_OF, READ_HEAD } from '../../redis/scripts/prelude.js'
import type { Hash } from './format-1.js'

/** What a script compares a hash with. A value never changes without its meta field, so values are left out. */
export const fingerprintOf = (hash: Hash): string =>
  JSON.stringify(Object.entries(hash).filter(([name]) => !name.startsWith('value:')))

/** Ends the script with nil unless the hash has the fingerprint ARGV[1]. */
const IF_UNCHANGED = /* lua */ `${CALLS}
local key, expected = KEYS[1], cjson.decode(ARGV[1])
local names, count = try('HKEYS', key), 0
for _, name in ipairs(names) do
  if sub(name, 1, 6) ~= 'value:' then count = count + 1 end
end
if count ~= #expected then
  return names.err and not find(names.err, 'WRONGTYPE') and names or false
end
for _, field in ipairs(expected) do
  if call('HGET', key, field[1]) ~= field[2] then return false end
end
`

const STORE = /* lua */ `
-- Stores the record whose parts begin at ARGV[from], or deletes the key if there are none.
local function store(key, from, ttl)
  if not ARGV[from] then return call('DEL', key) end
  local text = table.concat(ARGV, '\\255', from)
  if ttl < 0 then return call('SET', key, text) end
  call('SET', key, text, 'PX', format('%d', math.max(ttl, 1)))
end
`

/**
 * Replaces a hash that has not changed, and keeps its TTL.
 *
 * - ARGV: the fingerprint, and the new record's parts, or none to delete it.
 * - Reply: the TTL, or nil if it has changed.
 */
export const REPLACE = /* lua */ `${IF_UNCHANGED}${STORE}
local ttl = call('PTTL', key)
store(key, 2, ttl)
return ttl
`

/**
 * Replaces a placeholder that has not changed.
 *
 * - ARGV: the placeholder, the TTL, and the new record's parts, or none to delete it.
 * - Reply: 1, or nil if it has changed.
 */
export const FILL = /* lua */ `${CALLS}${STORE}
if try('GET', KEYS[1]) ~= ARGV[1] then return false end
store(KEYS[1], 3, ARGV[2] + 0)
return 1
`

/**
 * Deletes the key if it holds a record of one format.
 *
 * - ARGV: the format.
 * - Reply: 1, or nil if it holds anything else.
 */
export const DROP = /* lua */ `${CALLS}${READ_HEAD}${FORMAT_OF}
local start = peek(KEYS[1])
local found, err = formatOf(KEYS[1], start)
if err then return start end
return found == ARGV[1] and call('DEL', KEYS[1])
`
