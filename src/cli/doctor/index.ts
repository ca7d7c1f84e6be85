import { CACHE_FLAGS, command, targetOf } from '../command.js'

export const doctor = command({
  forms: [['doctor <url>', 'Check that a Redis server suits Freshet']],
  flags: { ...CACHE_FLAGS, cluster: { help: 'Connect to the whole Cluster, as your application does' } },
  argumentCount: [1, 1],
  run: async ([url], flags) =>
    (await import('./command.js')).doctor({ ...targetOf(url, flags), cluster: flags.cluster ?? false }),
})
