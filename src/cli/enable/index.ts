import { CACHE_FLAGS, command, targetOf } from '../command.js'

export const enable = command({
  forms: [['enable <url> [resource]', 'Invalidate what is disabled, and cache it again']],
  flags: CACHE_FLAGS,
  argumentCount: [1, 2],
  run: async ([url, resource], flags) =>
    (await import('./command.js')).enable(targetOf(url, flags), resource),
})
