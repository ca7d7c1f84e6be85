// Decodes the messages of `pgoutput`, and leaves every column as PostgreSQL's own text.
import type { Pgoutput, PgoutputPlugin } from 'pg-logical-replication'

export type RowMessage = Pgoutput.MessageInsert | Pgoutput.MessageUpdate | Pgoutput.MessageDelete

/** A column is `null` for NULL, and `undefined` if it was not sent. */
export type TextRow = Record<string, string | null | undefined>

const ROW_TAGS = Buffer.from('IUD')
const TEXT = 't'.charCodeAt(0)
const BINARY = 'b'.charCodeAt(0)
/** A message has a tag and a table's id before its rows. A row has a tag and a count before its columns. */
const MESSAGE_HEADER_BYTES = 5
const ROW_HEADER_BYTES = 3

/** The plugin parses a text column and drops a byte-order mark at its start, but leaves a binary one as it is. */
function markAsBinary(bytes: Buffer): void {
  for (let at = MESSAGE_HEADER_BYTES; at < bytes.length;) {
    const columns = bytes.readUInt16BE(at + 1)
    at += ROW_HEADER_BYTES
    for (let column = 0; column < columns; column++, at++) {
      if (bytes[at] !== TEXT) continue
      bytes[at] = BINARY
      at += 4 + bytes.readUInt32BE(at + 1)
    }
  }
}

/** It changes `bytes`. */
export function decode(plugin: PgoutputPlugin, bytes: Buffer): Pgoutput.Message {
  if (!ROW_TAGS.includes(bytes.readUInt8())) return plugin.parse(bytes)
  markAsBinary(bytes)
  const message = plugin.parse(bytes)
  const { key, old, new: next } = message as Partial<Pgoutput.MessageUpdate>
  for (const row of [key, old, next])
    for (const name in row) if (Buffer.isBuffer(row[name])) row[name] = row[name].toString()
  return message
}
