import { CACHE_FLAGS, command } from '../command.js'

export const inspect = command({
  forms: [
    ['inspect <url> <resource> <key>', 'Show what a reader would get, and its parts'],
    ['inspect <url> [resource]', "List a resource's keys, or the resources"],
  ],
  flags: {
    ...CACHE_FLAGS,
    value: { help: 'Show the value too' },
    all: { help: 'List every key, not only the first 50' },
    'json-key': { value: '<json>', multiple: true, help: 'A key as JSON' },
  },
  argumentCount: [1, Infinity],
  async run([url, ...words], { prefix, 'key-prefix': keyPrefix, 'json-key': jsonKeys, value, all }) {
    return (await import('./command.js')).inspect(url, words, { prefix, keyPrefix, jsonKeys, value, all })
  },
})
