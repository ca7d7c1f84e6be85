import { CACHE_FLAGS, command } from '../command.js'

export const invalidate = command({
  forms: [
    ['invalidate <url> <resource> <key>...', 'Invalidate keys in every process'],
    ['invalidate <url> <resource> --all', 'Invalidate a whole resource'],
    ['invalidate <url> --tag <tag>', 'Invalidate the values that have a tag'],
  ],
  flags: {
    ...CACHE_FLAGS,
    all: { help: 'Every key of the resource' },
    tag: { value: '<tag>', multiple: true, help: 'Every value that has the tag' },
    deep: { help: 'Also the cached values that they were built from' },
    'json-key': { value: '<json>', multiple: true, help: 'A key as JSON' },
    'origin-lag': { value: '<duration>', help: "The resource's originLag, if no process is running" },
  },
  argumentCount: [1, Infinity],
  async run([url, ...words], flags, progress) {
    const { prefix, 'key-prefix': keyPrefix, 'json-key': jsonKeys, 'origin-lag': originLag } = flags
    const { tag: tags, all, deep } = flags
    const request = { prefix, keyPrefix, jsonKeys, originLag, tags, all, deep }
    return (await import('./command.js')).invalidate(url, words, request, progress)
  },
})
