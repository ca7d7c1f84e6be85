/** What went wrong in following a database. */
export type FeedErrorTag =
  'SetupNeeded' | 'DatabaseUnavailable' | 'StoreUnavailable' | 'HandlerFailed' | 'ColumnMissing' | 'Closed'

/** A failure of `follow` or of a feed. Switch on `_tag`. */
export class FeedError extends Error {
  override readonly name = 'FeedError'
  readonly _tag: FeedErrorTag
  /** The statements that correct it, if SQL can. Run them one at a time, outside a transaction. */
  readonly sql: readonly string[]

  constructor(
    tag: FeedErrorTag,
    message: string,
    { sql = [], cause }: { readonly sql?: readonly string[]; readonly cause?: unknown } = {},
  ) {
    super(sql.length > 0 ? `${message} Run:\n\n${sql.join('\n')}\n` : message, { cause })
    this._tag = tag
    this.sql = sql
  }
}

const outages = new WeakSet<FeedError>()

/** Marks an error that can befall an application whose options and setup were right. It must still be able to start. */
export function asOutage(error: FeedError): FeedError {
  outages.add(error)
  return error
}

export const isOutage = (error: FeedError): boolean => outages.has(error)

/** A malformed URL, and PostgreSQL's codes for a wrong role, password or database. */
const WRONG_CONNECTION = /^(ERR_INVALID_URL|28...|3D000)$/

export function databaseError(cause: unknown): FeedError {
  // When every address of a host refuses the connection, Node's error has a code and no message.
  const { message, code } = cause as NodeJS.ErrnoException
  const error = new FeedError('DatabaseUnavailable', `A request to PostgreSQL failed: ${message || code}`, {
    cause,
  })
  return WRONG_CONNECTION.test(code ?? '') ? error : asOutage(error)
}

export const storeError = (cause?: unknown): FeedError =>
  asOutage(
    new FeedError(
      'StoreUnavailable',
      'The store has not taken some invalidations. PostgreSQL keeps the changes until it has.',
      { cause },
    ),
  )
