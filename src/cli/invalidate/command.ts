import { isName } from '../../cache/api/settings.js'
import { CacheError } from '../../index.js'
import { checkPrefix, durationOf } from '../flags.js'
import { withFleetIn } from '../fleet.js'
import { cacheOf } from '../keys/look-up.js'
import { isOnlyName } from '../keys/meanings.js'
import { type Keyspace, withKeyspace } from '../keyspace.js'
import type { CacheName } from '../names/census.js'
import { askResources, otherSplit, unknownName, unknownPrefix } from '../names/check.js'
import { type Outcome, UsageError } from '../outcome.js'
import { shellWord } from '../printable.js'
import { stemOf } from '../records.js'
import { Parts } from './find.js'
import { describeDone } from './report.js'
import { type Search, selectAll, type Selection, selectKeys, selectTags } from './selections.js'
import { Sender } from './sender.js'

const USAGE =
  'Usage: freshet-cache invalidate <url> <resource> (<key>... | --json-key <json> | --all)\n' +
  '       freshet-cache invalidate <url> --tag <tag>'

export interface Request {
  readonly prefix?: string | undefined
  readonly keyPrefix?: string | undefined
  readonly jsonKeys?: readonly string[] | undefined
  readonly tags?: readonly string[] | undefined
  readonly all?: boolean | undefined
  readonly deep?: boolean | undefined
  readonly originLag?: string | undefined
}

function checkForm(words: readonly string[], { jsonKeys = [], tags = [], all }: Request): void {
  const [first] = words
  if (tags.length > 0 && (first !== undefined || all || jsonKeys.length > 0)) throw new UsageError(USAGE)
  if (tags.length > 0) return
  const isAlone = words.length === 1 && jsonKeys.length === 0
  if (first === undefined || (all && !(isAlone && isName(first)))) throw new UsageError(USAGE)
  if (!all && isAlone && isOnlyName(first))
    throw new UsageError(
      `Give a key of that resource, or --all. For a key of getOrSet, write: getOrSet ${shellWord(first)}\n\n${USAGE}`,
    )
}

/** `words` are a resource and its keys, or keys that name their own resources. */
export async function invalidate(
  url: string,
  words: readonly string[],
  request: Request,
  progress: (step: string) => void = () => {},
): Promise<Outcome> {
  checkForm(words, request)
  checkPrefix(request.prefix)
  if (request.originLag !== undefined) durationOf('--origin-lag', request.originLag)
  try {
    return await withKeyspace(url, async (keyspace) => {
      const cache = await cacheOf(keyspace, request, words[0])
      const parts = request.deep ? new Parts(stemOf(cache)) : undefined
      const selection = await select({ keyspace, cache, parts, progress }, words, request)
      return send({ keyspace, cache, parts, progress }, selection, request)
    })
  } catch (error) {
    throw error instanceof CacheError && error._tag.startsWith('Invalid')
      ? new UsageError(error.message)
      : error
  }
}

function select(search: Search, words: readonly string[], { jsonKeys = [], tags = [], all }: Request) {
  if (tags.length > 0) return selectTags(search, tags)
  return all ? selectAll(search, words[0] as string) : selectKeys(search, words, jsonKeys)
}

async function send(search: Search, selection: Selection, request: Request): Promise<Outcome> {
  const { keyspace, cache } = search
  const parts = await search.parts?.read(keyspace)
  const partsToSend = parts ? [...parts.found, ...parts.absent] : []
  const resources = new Set([...selection.resources, ...partsToSend.map(({ resource }) => resource)])
  return withFleetIn(
    keyspace,
    cache,
    async (fleet) => {
      const reported = await askResources(fleet, [...resources])
      // The records would be deleted, and no process would hear of it.
      const meant = reported ? undefined : await otherSplit(keyspace, cache)
      if (meant) return unknownPrefix(cache, meant)

      const sender = new Sender(fleet, reported)
      // The parts go first, or a reader could build the value from them once more.
      await sender.keys(partsToSend)
      const sent = await selection.send(sender)
      const mistake = await firstMistake(keyspace, cache, sent.unconfirmed, reported)
      const lagUnknown = !reported && request.originLag === undefined && selection.resources.length > 0
      return describeDone({ cache, sent, parts, mistake, lagUnknown })
    },
    { originLag: request.originLag },
  )
}

async function firstMistake(
  keyspace: Keyspace,
  cache: CacheName,
  resources: readonly (string | undefined)[],
  reported: Parameters<typeof unknownName>[3],
): Promise<Outcome | undefined> {
  for (const resource of resources) {
    const mistake = await unknownName(keyspace, cache, resource, reported)
    if (mistake) return mistake
  }
  return undefined
}
