import { CACHE_FLAGS, command, targetOf } from '../command.js'
import { UsageError } from '../outcome.js'

const TIMES = ['before-first-start', 'after-rolling-deploy'] as const

export const migrate = command({
  forms: [['migrate <url>', 'Convert the records of release 0.1.0 to the current format']],
  flags: {
    ...CACHE_FLAGS,
    'before-first-start': { help: 'This release has not run yet, so keys with bigints can be renamed' },
    'after-rolling-deploy': {
      help: '0.1.0 ran beside this release, so first delete the records of format 2',
    },
  },
  argumentCount: [1, 1],
  async run([url], flags, progress) {
    const [when, ...otherTimes] = TIMES.filter((name) => flags[name])
    if (otherTimes.length > 0)
      throw new UsageError(
        'Usage: freshet-cache migrate <url> [--before-first-start | --after-rolling-deploy]',
      )
    const { prefix, keyPrefix } = targetOf(url, flags)
    return (await import('./command.js')).migrate(url, { prefix, keyPrefix, when, progress })
  },
})
