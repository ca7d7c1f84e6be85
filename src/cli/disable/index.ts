import { CACHE_FLAGS, command, targetOf } from '../command.js'

export const disable = command({
  forms: [['disable <url> [resource]', 'Stop serving cached values, in every process']],
  flags: CACHE_FLAGS,
  argumentCount: [1, 2],
  run: async ([url, resource], flags) =>
    (await import('./command.js')).disable(targetOf(url, flags), resource),
})
