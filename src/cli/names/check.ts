// Catches a mistyped prefix or resource, on which a command would do nothing and report success.
import { REPORT, type ResourceReport } from '../../control/report/report.js'
import { CacheError } from '../../index.js'
import type { Fleet } from '../fleet.js'
import { isForbidden, type Keyspace } from '../keyspace.js'
import { listed } from '../numbers.js'
import type { Outcome } from '../outcome.js'
import { quoted, shellWord } from '../printable.js'
import { stemOf } from '../records.js'
import { type CacheName, cachesIn, listeningCaches, resourcesIn } from './census.js'
import { nearestFirst } from './nearest.js'

const SHOWN_NAMES = 8

export const meansAll = (word: string): boolean => /^(all|\*)$/i.test(word)

/** The resources of the running processes, or nothing if none answers. It waits only until all of `wanted` are known. */
export async function askResources(
  fleet: Fleet,
  wanted: readonly string[],
): Promise<ResourceReport[] | undefined> {
  try {
    const answers = await fleet.ask(
      REPORT,
      {},
      {
        until: (soFar) =>
          wanted.every((name) =>
            soFar.some(({ answer }) => answer?.resources.some((each) => each.name === name)),
          ),
      },
    )
    return answers.length > 0 ? answers.flatMap(({ answer }) => answer?.resources ?? []) : undefined
  } catch (error) {
    // Redis may still take the command itself, as for a user who may not subscribe.
    if (error instanceof CacheError) return undefined
    throw error
  }
}

/**
 * For a command whose resource is optional. The `mistake` is its outcome if neither Redis nor a running process knows the
 * prefix, or the resource.
 */
export async function checkNames(
  fleet: Fleet,
  cache: CacheName,
  resource?: string,
): Promise<{ mistake: Outcome | undefined; answered: boolean }> {
  const reported = await askResources(fleet, resource === undefined ? [] : [resource])
  const mistake = await unknownName(
    fleet.keyspace,
    cache,
    resource,
    reported,
    'For every resource, leave the name out.',
  )
  return { mistake, answered: reported !== undefined }
}

/** That outcome, given what the processes have reported, if any has. `forAll` is the advice for a name that means all. */
export async function unknownName(
  keyspace: Keyspace,
  cache: CacheName,
  resource: string | undefined,
  reported: readonly { readonly name: string }[] | undefined,
  forAll?: string,
): Promise<Outcome | undefined> {
  const known = new Set(reported?.map(({ name }) => name))
  if (reported && (resource === undefined || known.has(resource))) return undefined
  const meant = reported ? undefined : await otherSplit(keyspace, cache)
  if (meant) return unknownPrefix(cache, meant)
  try {
    for await (const name of resourcesIn(keyspace, stemOf(cache))) {
      if (resource === undefined || name === resource) return undefined
      known.add(name)
    }
  } catch (error) {
    if (!isForbidden(error)) throw error
    // Without SCAN, only the processes can tell.
    if (!reported) return undefined
  }
  if (resource !== undefined && (reported || known.size > 0))
    return unknownResource(
      cache,
      resource,
      known,
      reported !== undefined,
      meansAll(resource) ? forAll : undefined,
    )
  return unknownPrefix(cache, await nearestCache(keyspace, cache, resource))
}

/** The prefix `eushop` has the records of `shop` under the `keyPrefix` `eu`, but its notices reach nobody. */
export async function otherSplit(keyspace: Keyspace, cache: CacheName): Promise<CacheName | undefined> {
  const listening = await listeningCaches(keyspace)
  return listening.find((other) => stemOf(other) === stemOf(cache) && other.prefix !== cache.prefix)
}

/** Of the other caches that are in use, the nearest that has the resource, or else the nearest. */
async function nearestCache(
  keyspace: Keyspace,
  cache: CacheName,
  resource: string | undefined,
): Promise<CacheName | undefined> {
  const isOther = (other: CacheName): boolean => stemOf(other) !== stemOf(cache)
  const nearest = (caches: CacheName[]) =>
    nearestFirst(cache.prefix, caches.filter(isOther), ({ prefix }) => prefix)
  let inUse: CacheName | undefined
  for (const other of nearest(await cachesIn(keyspace)).slice(0, SHOWN_NAMES))
    for await (const name of resourcesIn(keyspace, stemOf(other))) {
      if (resource === undefined || name === resource) return other
      inUse ??= other
    }
  return inUse ?? nearest(await listeningCaches(keyspace))[0]
}

export const flagsOf = ({ prefix, keyPrefix }: CacheName): string =>
  `--prefix ${shellWord(prefix)}${keyPrefix ? ` --key-prefix ${shellWord(keyPrefix)}` : ''}`

/** The URL is left out, since it may hold a password. */
export const commandLine = (command: string, cache: CacheName, resource?: string): string =>
  `freshet-cache ${command} <url> ${resource === undefined ? '' : `${shellWord(resource)} `}${flagsOf(cache)}`

export const spellingAdvice = (cache: CacheName, resource: string): string =>
  `To check the spelling, list the keys: ${commandLine('inspect', cache, resource)}`

export function unknownPrefix({ prefix, keyPrefix }: CacheName, meant: CacheName | undefined): Outcome {
  const under = keyPrefix ? ` and the key prefix ${quoted(keyPrefix)}` : ''
  const advice = meant
    ? `Did you mean ${flagsOf(meant)}?`
    : 'Check --prefix, and the host and database in the URL.'
  const error = `Found no cache with the prefix ${quoted(prefix)}${under}. ${advice}`
  return { ok: false, data: { error, unknown: 'prefix', suggestion: meant ?? null }, text: error }
}

function unknownResource(
  { prefix }: CacheName,
  resource: string,
  known: ReadonlySet<string>,
  answered: boolean,
  advice: string | undefined,
): Outcome {
  const [nearest, ...others] = nearestFirst(resource, known)
  const shown = others.slice(0, SHOWN_NAMES).map(quoted)
  if (others.length > SHOWN_NAMES) shown.push(`${others.length - SHOWN_NAMES} more`)
  const unknown = `Found no ${answered ? '' : 'record of a '}resource ${quoted(resource)} under the prefix ${quoted(prefix)}.`
  if (advice) {
    const error = `${unknown} ${advice}`
    return { ok: false, data: { error, unknown: 'resource', suggestion: null }, text: error }
  }
  const error = unknown + (nearest === undefined ? '' : ` Did you mean ${quoted(nearest)}?`)
  const rest = shown.length > 0 ? `\nIt also has ${listed(shown)}.` : ''
  return { ok: false, data: { error, unknown: 'resource', suggestion: nearest ?? null }, text: error + rest }
}
