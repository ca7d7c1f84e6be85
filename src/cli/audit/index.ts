import { CACHE_FLAGS, command, targetOf } from '../command.js'

export const audit = command({
  forms: [['audit <url> [resource]', 'Compare the values that are being served with new loads']],
  flags: {
    ...CACHE_FLAGS,
    for: { value: '<duration>', help: 'How long to take samples (default: 30s)' },
    rate: { value: '<loads>', help: 'The most loads a second in each process (default: 5)' },
    ignore: { value: '<path>', multiple: true, help: 'A path that may differ, such as value.host' },
    values: { help: 'Show the values that differ' },
    repair: { help: 'Invalidate the values that differ' },
  },
  argumentCount: [1, 2],
  run: async ([url, resource], flags, progress) =>
    (await import('./command.js')).audit(targetOf(url, flags), resource, flags, progress),
})
