// Reads, decodes and authorizes the keys of a request.
import { CacheError } from '../machine/errors.js'
import type { Exposed, Target } from './expose.js'
import type { Refusal, RefusedKey, Wanted, WatchRequest } from './protocol.js'

/** Ends a request with a status and a JSON body. */
export class Refused extends Error {
  readonly status: number
  readonly body: Refusal

  constructor(status: number, body: Refusal) {
    super(body.message)
    this.status = status
    this.body = body
  }
}

/** What the handler needs from a request, whichever server it came through. */
export interface Incoming {
  readonly method: string
  readonly url: string
  /** The body, or the result of a body parser that has already read it. */
  readonly body: { readonly chunks: AsyncIterable<Uint8Array> | null } | { readonly parsed: unknown }
}

export interface Asked<Req> {
  readonly resource: string
  readonly target: Target<Req>
  readonly digest: string | undefined
}

const readText = async (chunks: AsyncIterable<Uint8Array> | null, maxBytes: number): Promise<string> => {
  const decoder = new TextDecoder()
  let text = ''
  let bytes = 0
  try {
    for await (const chunk of chunks ?? []) {
      bytes += chunk.byteLength
      if (bytes > maxBytes) break
      text += decoder.decode(chunk, { stream: true })
    }
  } catch {
    throw new Refused(400, { message: 'The request ended before its body was complete.' })
  }
  if (bytes > maxBytes)
    throw new Refused(413, { message: `The body is over the limit of ${maxBytes} bytes.` })
  return text + decoder.decode()
}

const isWanted = (entry: unknown): entry is Wanted =>
  Array.isArray(entry) && entry.length >= 2 && entry.every((part) => typeof part === 'string')

const fromBody = (body: unknown): WatchRequest => {
  try {
    const text = body instanceof Uint8Array ? new TextDecoder().decode(body) : body
    const { watch, poll } = (typeof text === 'string' ? JSON.parse(text) : text) as Record<string, unknown>
    if (Array.isArray(watch) && watch.every(isWanted)) return { watch, poll: poll === true }
  } catch {
    // It is refused below, like JSON of any other shape.
  }
  throw new Refused(400, { message: 'The body must be JSON like {"watch":[["product","7"]]}.' })
}

const fromQuery = (url: string): readonly Wanted[] =>
  new URLSearchParams(/\?(.*)/.exec(url)?.[1]).getAll('watch').map((entry) => {
    const [resource = '', ...key] = entry.split(':')
    return [resource, key.join(':')]
  })

/** Reads what a request asks for. Its keys are still text. */
export const readRequest = async (
  { method, url, body }: Incoming,
  maxKeys: number,
): Promise<WatchRequest> => {
  if (method !== 'GET' && method !== 'POST') throw new Refused(405, { message: 'Use GET or POST.' })
  const maxBytes = Math.max(maxKeys, 1024) * 1024
  const request =
    method === 'GET'
      ? { watch: fromQuery(url) }
      : fromBody('parsed' in body ? body.parsed : await readText(body.chunks, maxBytes))
  const wanted = request.watch
  if (wanted.length === 0)
    throw new Refused(400, { message: 'Name at least one key, as in ?watch=product:7.' })
  if (wanted.length > maxKeys) {
    throw new Refused(400, {
      message: `The request has ${wanted.length} keys, which is over the limit of ${maxKeys} (maxKeys).`,
      maxKeys,
    })
  }
  return request
}

const refuseIfAny = (status: number, keys: readonly RefusedKey[]): void => {
  if (keys[0]) throw new Refused(status, { message: keys[0].message, keys })
}

/** Checks every key, so that one answer lists all the bad ones. */
export const decodeKeys = <Req>(
  wanted: readonly Wanted[],
  resources: ReadonlyMap<string, Exposed<Req>>,
): Asked<Req>[] => {
  const asked: Asked<Req>[] = []
  const refused: RefusedKey[] = []
  wanted.forEach(([resource, text, digest], at) => {
    const refuse = (message: string) => refused.push({ at, reason: 'invalid', message })
    const exposed = resources.get(resource)
    if (exposed === undefined) {
      refuse(`No resource ${JSON.stringify(resource.slice(0, 100))} is exposed.`)
      return
    }
    try {
      asked.push({ resource, digest, target: exposed.target(text) })
    } catch (error) {
      // The codec is the application's code, so its message must not reach the browser.
      refuse(
        `Invalid key of "${resource}": ${error instanceof CacheError ? error.message : 'Its codec threw.'}`,
      )
    }
  })
  refuseIfAny(400, refused)
  return asked
}

/** Asks about all keys in one tick, so that a DataLoader or a cache can batch the checks. */
export const authorizeKeys = async <Req>(
  asked: readonly Asked<Req>[],
  request: Req,
  onError: (error: unknown) => void,
): Promise<void> => {
  const verdicts = await Promise.allSettled(asked.map(async ({ target }) => target.authorize(request)))
  const refused = verdicts.flatMap((verdict, at): RefusedKey[] => {
    const which = `this key of "${asked[at]?.resource}"`
    if (verdict.status === 'rejected') {
      return [{ at, reason: 'undecided', message: `The server could not check access to ${which}.` }]
    }
    return verdict.value === true
      ? []
      : [{ at, reason: 'forbidden', message: `Access to ${which} is denied.` }]
  })
  // Report one error for each request. When the database is down, every check fails in the same way.
  const thrown = verdicts.find((verdict) => verdict.status === 'rejected')
  if (thrown) onError(thrown.reason)
  refuseIfAny(thrown ? 500 : 403, refused)
}
