import { command } from '../command.js'
import { scenarios } from './scenarios.js'

export const rehearse = command({
  forms: [
    ['rehearse [scenario]', 'Compare Freshet with cache-aside and lock-and-poll, on a store of its own'],
  ],
  flags: { redis: { help: 'Use four processes and a redis-server that it starts' } },
  argumentCount: [0, 1],
  run: async (args, { redis = false }, progress) =>
    (await import('./command.js')).rehearse(args.at(0) ?? scenarios[0].name, { redis, progress }),
})
