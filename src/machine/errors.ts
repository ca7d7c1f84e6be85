/** Why a cache operation failed. `LoadFailed` carries the loader's own error as its `cause`. */
export type CacheErrorTag =
  | 'LoadFailed'
  | 'LoadTimedOut'
  | 'CircularLoad'
  | 'DeadlineExceeded'
  | 'Aborted'
  | 'InvalidKey'
  | 'InvalidValue'
  | 'InvalidOption'
  | 'StoreUnavailable'
  | 'StoreRefused'
  | 'Closed'

/** The same symbol in every copy of the package. It is left out of the type, so that their types agree too. */
const BRAND = Symbol.for('freshet-cache.CacheError')

/** Every failure that is not the loader's own. Switch on `_tag`. */
export class CacheError extends Error {
  override readonly name = 'CacheError'
  readonly _tag: CacheErrorTag
  // `Error` has it only in projects whose `lib` is ES2022 or later.
  declare readonly cause: unknown

  static {
    Object.defineProperty(this.prototype, BRAND, { value: true })
  }

  /** `instanceof` also holds for an error from another copy of the package, such as one in another bundle. */
  static override [Symbol.hasInstance](value: unknown): boolean {
    if (this !== CacheError) return super[Symbol.hasInstance](value)
    return typeof value === 'object' && value !== null && BRAND in value
  }

  constructor(tag: CacheErrorTag, message: string, cause?: unknown) {
    super(message, { cause })
    this._tag = tag
  }
}

/** What a Promise or a value stream fails with: the loader's error as it was thrown, or else the `CacheError`. */
export const thrownFor = (error: CacheError): unknown => (error._tag === 'LoadFailed' ? error.cause : error)

/** Names the resource in an error from code that does not know it. */
export const inResource = (name: string, { _tag, message, cause }: CacheError): CacheError =>
  new CacheError(_tag, `Resource "${name}": ${message}`, cause)

export const orphanedError = (): CacheError =>
  new CacheError('Aborted', 'The read that gave the loader has returned.')

export const closedError = (): CacheError => new CacheError('Closed', 'The cache is closed.')

export const timedOut = (resource: string, loadTimeoutMs: number): CacheError =>
  new CacheError('LoadTimedOut', `A load of "${resource}" outlasted its loadTimeout of ${loadTimeoutMs} ms.`)

export const nestedTooDeeply = (key: string, levels: number): CacheError =>
  new CacheError(
    'InvalidValue',
    `Loading ${key} would nest loads more than ${levels} levels deep. Read the innermost values first, or with \`tracked: false\`.`,
  )

const SHOWN_KEYS = 8

/** `keys` begins and ends with the same key, and the loader of each reads the next. */
export function circularLoad(keys: readonly string[]): CacheError {
  const shown = keys.length > SHOWN_KEYS ? [...keys.slice(0, SHOWN_KEYS - 1), '…', keys.at(-1)] : keys
  const path = shown.map((key) => key?.slice(0, 200)).join(' → ')
  return new CacheError('CircularLoad', `Loaders read each other in a circle, so none could finish: ${path}.`)
}
