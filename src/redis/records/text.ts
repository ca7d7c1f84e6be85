import { isAscii, isUtf8, transcode } from 'node:buffer'

const LARGE_BYTES = 2048

/**
 * The same as `bytes.toString()`. That decodes byte by byte from the first character that is not ASCII, and on a large
 * value takes several times as long as `transcode`.
 */
export const textOf = (bytes: Buffer): string =>
  bytes.length < LARGE_BYTES || isAscii(bytes) || !isUtf8(bytes)
    ? bytes.toString()
    : transcode(bytes, 'utf8', 'utf16le').toString('utf16le')
