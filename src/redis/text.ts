import buffer, { isAscii, isUtf8 } from 'node:buffer'

/**
 * The same as `bytes.toString()`. That decodes byte by byte from the first character that is not ASCII, and on a large
 * value takes several times as long as `transcode`, which a Node built without ICU lacks.
 */
export const textOf = (bytes: Buffer): string =>
  isAscii(bytes) || !isUtf8(bytes) || !('transcode' in buffer)
    ? bytes.toString()
    : buffer.transcode(bytes, 'utf8', 'utf16le').toString('utf16le')
