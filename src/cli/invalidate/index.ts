import { CACHE_FLAGS, command, targetOf } from '../command.js'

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
    'json-key': { value: '<json>', multiple: true, help: 'A key that is an array or an object' },
    'origin-lag': { value: '<duration>', help: "The resource's originLag, if it has one" },
  },
  argumentCount: [1, Infinity],
  async run([url, resource, ...keys], flags) {
    const { tag: tags = [], 'json-key': jsonKeys = [], all = false, 'origin-lag': originLag } = flags
    const request = { resource, keys, jsonKeys, tags, all, originLag }
    return (await import('./command.js')).invalidate(targetOf(url, flags), request)
  },
})
