// The replication connection: changes come in, in bounded batches, and confirmed positions go out.
//
// pg-logical-replication starts and decodes the stream. Its service class is not used: before 2.7 that confirms
// one byte more than it is told to, and PostgreSQL then skips a commit that begins at that byte.
import pg from 'pg'
import { type Pgoutput, PgoutputPlugin } from 'pg-logical-replication'
import { MARK_PREFIX } from './database.js'
import { decode, type RowMessage } from './decode.js'
import { PATIENCE_MS, type Settings } from './options.js'
import { removeQueryTimeout, WITHOUT_TIMEOUTS } from './timeouts.js'

export interface Change {
  readonly xid: number
  /** Each of its rows is a `TextRow`. */
  readonly message: RowMessage | Pgoutput.MessageTruncate
}

export interface Batch {
  readonly changes: Change[]
  /** The texts of `Database.writeMark`. */
  readonly marks: string[]
  /** The position that may be confirmed once this batch and all earlier ones are handled. */
  end: bigint
  bytes: number
}

/** The other end of the connection. */
export interface Peer {
  readonly pid: number
  /** The id that a server shares with its standbys. */
  readonly system: string
}

export interface Listener {
  /** The slot is now this connection's. */
  readonly started: () => void
  readonly failed: (cause: unknown) => void
}

const MOST_CHANGES = 500
const MOST_BYTES = 2 ** 20

// The messages of PostgreSQL's streaming replication protocol.
const DATA = 'w'.charCodeAt(0)
const DATA_HEADER_BYTES = 25
const KEEPALIVE = 'k'.charCodeAt(0)
const POSTGRES_EPOCH_MS = Date.UTC(2000, 0)

function statusMessage(position: bigint): Buffer {
  const message = Buffer.alloc(34)
  message.write('r')
  // Written, flushed and applied.
  for (const offset of [1, 9, 17]) message.writeBigUInt64BE(position, offset)
  message.writeBigInt64BE(BigInt(Date.now() - POSTGRES_EPOCH_MS) * 1000n, 25)
  return message
}

const positionOf = (lsn: string): bigint =>
  lsn.split('/').reduce((high, part) => (high << 32n) | BigInt(`0x${part}`), 0n)

/** Not in pg's types. Its own pg-copy-streams relies on it too. */
type CopyConnection = pg.Connection & { sendCopyFromChunk(chunk: Buffer): void }

export class Stream {
  readonly #client: pg.Client
  readonly #plugin: PgoutputPlugin
  readonly #slot: string
  readonly #listener: Listener
  readonly #batches: Batch[] = []
  #xid: number | undefined
  #confirmed = 0n
  #wake: (() => void) | undefined
  #closed = false

  constructor({ client, slot, publication }: Settings, listener: Listener) {
    const config = { ...client, replication: 'database' }
    // The plugin puts the name into a string literal as it is.
    const publicationNames = [pg.escapeIdentifier(publication).replaceAll("'", "''")]
    this.#client = new pg.Client(config).on('error', listener.failed)
    removeQueryTimeout(this.#client)
    this.#plugin = new PgoutputPlugin({ protoVersion: 1, publicationNames, messages: true })
    this.#slot = slot
    this.#listener = listener
  }

  async connect(): Promise<Peer> {
    await this.#client.connect()
    await this.#client.query(WITHOUT_TIMEOUTS)
    // The timeout frees the slot if this process freezes or its host vanishes.
    const { rows } = await this.#client.query<{ pid: unknown }>(
      `SELECT pg_backend_pid() AS pid, set_config('wal_sender_timeout', '${PATIENCE_MS}', false),
        set_config('DateStyle', 'ISO', false)`,
    )
    const system = await this.#client.query<{ systemid: unknown }>('IDENTIFY_SYSTEM')
    return { pid: Number(rows[0]?.pid), system: String(system.rows[0]?.systemid) }
  }

  start(): void {
    const { started, failed } = this.#listener
    this.#client.connection
      .once('replicationStart', started)
      .on('copyData', ({ chunk }: { chunk: Buffer }) => {
        try {
          if (!this.#closed) this.#receive(chunk)
        } catch (cause) {
          this.#closed = true
          failed(cause)
        }
      })
    this.#plugin
      .start(this.#client, this.#slot, '0/0')
      .then(() => failed(new Error('The stream ended.')), failed)
  }

  /** Gives the next batch, or `undefined` once the stream is closed. */
  async next(): Promise<Batch | undefined> {
    while (this.#batches.length === 0 && !this.#closed) await new Promise<void>((wake) => (this.#wake = wake))
    if (this.#closed) return undefined
    if (this.#batches.length <= 2) this.#client.connection.stream.resume()
    return this.#batches.shift()
  }

  /** Lets PostgreSQL forget the changes before `position`. */
  confirm(position: bigint): void {
    this.#confirmed = position
    this.report()
  }

  /** Shows that this process is alive. It repeats the position, since `pg_stat_replication` shows the last one sent. */
  report(): void {
    const connection = this.#client.connection as CopyConnection
    if (!this.#closed) connection.sendCopyFromChunk(statusMessage(this.#confirmed))
  }

  close(): void {
    this.#closed = true
    this.#wake?.()
    this.#client.connection.stream.destroy()
  }

  #receive(chunk: Buffer): void {
    // A keepalive moves the position past the changes of other tables.
    if (chunk[0] === KEEPALIVE && this.#xid === undefined) this.#reach(chunk.readBigUInt64BE(1))
    if (chunk[0] !== DATA) return
    const message = decode(this.#plugin, chunk.subarray(DATA_HEADER_BYTES))
    switch (message.tag) {
      case 'begin':
        this.#xid = message.xid
        return
      case 'commit':
        this.#xid = undefined
        return this.#reach(positionOf(message.commitEndLsn as string))
      case 'message':
        if (message.prefix === MARK_PREFIX)
          this.#openBatch().marks.push(Buffer.from(message.content).toString())
        return
      case 'insert':
      case 'update':
      case 'delete':
      case 'truncate': {
        const batch = this.#openBatch()
        batch.changes.push({ xid: this.#xid as number, message })
        batch.bytes += chunk.length
      }
    }
  }

  #reach(position: bigint): void {
    const batch = this.#openBatch()
    if (position > batch.end) batch.end = position
  }

  #openBatch(): Batch {
    const last = this.#batches.at(-1)
    if (last && last.changes.length < MOST_CHANGES && last.bytes < MOST_BYTES) return last
    // While the socket is not read, the rest waits in the WAL and not in this process.
    if (last) this.#client.connection.stream.pause()
    const batch = { changes: [], marks: [], end: 0n, bytes: 0 }
    this.#batches.push(batch)
    this.#wake?.()
    return batch
  }
}
