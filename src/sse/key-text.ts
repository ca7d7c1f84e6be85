// A key on its way to the server: JSON, with Dates and bigints as marked strings. The format of values is not
// used, because it can share references and so lets a short request from a stranger stand for a huge key.

const MARK = '~'

/** Takes a key that `keyId` has accepted. */
export const keyToText = (key: unknown): string =>
  JSON.stringify(key, function (this: Record<string, unknown>, name, json: unknown) {
    const part = this[name]
    if (typeof part === 'bigint') return `${MARK}n${part}`
    if (typeof json !== 'string') return json
    // A Date has been through its `toJSON` by now.
    if (typeof part === 'object') return `${MARK}d${json}`
    return json.startsWith(MARK) ? MARK + json : json
  })

/** Throws if the text is not JSON. */
export const keyFromText = (text: string): unknown =>
  JSON.parse(text, (_name, json: unknown) => {
    if (typeof json !== 'string' || !json.startsWith(MARK)) return json
    if (json[1] === 'n') return BigInt(json.slice(2))
    return json[1] === 'd' ? new Date(json.slice(2)) : json.slice(1)
  })
