import { CACHE_FLAGS, command, targetOf } from '../command.js'

export const top = command({
  forms: [['top <url> [text]', 'Watch the running processes, and the resources whose names hold the text']],
  flags: {
    ...CACHE_FLAGS,
    once: { help: 'Measure once, print everything and exit' },
    every: { value: '<duration>', help: 'How often to ask (default: 1s, and longer in a large fleet)' },
    sort: { value: '<figure>', help: 'reads (the default), loads, time, queue, errors or name' },
    kinds: { help: 'Split getOrSet by the first word of its keys' },
  },
  argumentCount: [1, 2],
  run: async ([url, filter = ''], flags) =>
    (await import('./command.js')).top(targetOf(url, flags), { ...flags, filter }),
})
