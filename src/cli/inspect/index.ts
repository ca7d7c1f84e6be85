import { CACHE_FLAGS, command } from '../command.js'

export const inspect = command({
  forms: [['inspect <url> <redis-key>', 'Show the state of one record (read-only)']],
  flags: { 'key-prefix': CACHE_FLAGS['key-prefix'] },
  argumentCount: [2, 2],
  run: async ([url, key], flags) =>
    (await import('./command.js')).inspect(url, (flags['key-prefix'] ?? '') + key),
})
