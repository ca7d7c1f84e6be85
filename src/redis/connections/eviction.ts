/** Why `noeviction` is wrong for a cache, and what to set. */
export const NOEVICTION_ADVICE =
  "Redis's maxmemory-policy is noeviction. When its memory is full it will refuse new values and leases, so " +
  'every process will load for itself. Set maxmemory, and maxmemory-policy to allkeys-lru or allkeys-lfu ' +
  '(volatile-lru if this Redis also holds data that must not be evicted).'

/** The advice that the output of `INFO memory` calls for, if any. The policy comes into play only once there is a limit. */
export const evictionAdvice = (info: string): string | undefined =>
  /^maxmemory_policy:noeviction\s*$/m.test(info) && !/^maxmemory:0\s*$/m.test(info)
    ? NOEVICTION_ADVICE
    : undefined
