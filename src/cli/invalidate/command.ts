import { CacheError } from '../../index.js'
import { type Target, withCache } from '../cache.js'
import { isClusterNode } from '../connection.js'
import { messageOf, type Outcome, UsageError } from '../outcome.js'

export const USAGE =
  'Usage: freshet-cache invalidate <url> <resource> (<key>... | --json-key <json> | --all)\n' +
  '       freshet-cache invalidate <url> --tag <tag>'

export interface Request {
  readonly resource: string | undefined
  readonly keys: readonly string[]
  readonly jsonKeys: readonly string[]
  readonly tags: readonly string[]
  readonly all: boolean
  readonly originLag: string | undefined
}

function parseKey(json: string): unknown {
  try {
    return JSON.parse(json)
  } catch (error) {
    throw new UsageError(`--json-key is not JSON: ${messageOf(error)}`)
  }
}

const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? '' : 's'}`

/** Invalidates through a real cache, so that every process hears of it. */
export async function invalidate(target: Omit<Target, 'cluster'>, request: Request): Promise<Outcome> {
  const { resource, tags, all, originLag } = request
  const keys = [...request.keys, ...request.jsonKeys.map(parseKey)]
  const ways = [keys.length > 0, all, tags.length > 0].filter(Boolean).length
  if (ways !== 1 || (resource === undefined) !== tags.length > 0) throw new UsageError(USAGE)

  return withCache({ ...target, cluster: await isClusterNode(target.url) }, { originLag }, async (cache) => {
    try {
      if (resource === undefined) await cache.invalidateTag(tags)
      else {
        const values = cache.define(resource, { load: (key: unknown) => key, freshFor: 0 })
        await (all ? values.invalidateAll() : values.invalidateMany(keys))
      }
    } catch (error) {
      throw error instanceof CacheError && error._tag.startsWith('Invalid')
        ? new UsageError(error.message)
        : error
    }
    const which = all ? 'every key' : counted(keys.length, 'key')
    const what = resource === undefined ? counted(tags.length, 'tag') : `${which} of "${resource}"`
    return {
      ok: true,
      data: { prefix: target.prefix, resource, keys, tags, all },
      text: `Invalidated ${what} under the prefix "${target.prefix}".`,
    }
  })
}
