// Bytes as text, in Node and in a browser.
import { BYTES, classOf } from './kinds.js'

export type Bytes = ArrayBuffer | Uint8Array

/** A browser has none. */
const { Buffer } = globalThis as Partial<typeof globalThis>

/** The size of text in UTF-8. */
export const byteLength = (text: string): number => Buffer?.byteLength(text) ?? new Blob([text]).size

/** `Buffer`'s own `slice` shares memory, so the typed arrays' is used. It keeps the class. */
export const copyBytes = (bytes: Bytes): Bytes =>
  ArrayBuffer.isView(bytes) ? Uint8Array.prototype.slice.call(bytes) : bytes.slice(0)

/** The name of the class, and the bytes in base64. */
export function bytesToText(bytes: Bytes): [name: string, base64: string] {
  const { buffer, byteOffset } = ArrayBuffer.isView(bytes) ? bytes : { buffer: bytes, byteOffset: 0 }
  const base64 =
    Buffer?.from(buffer, byteOffset, bytes.byteLength).toString('base64') ??
    btoa(
      Array.from(new Uint8Array(buffer, byteOffset, bytes.byteLength), (n) => String.fromCharCode(n)).join(
        '',
      ),
    )
  return [classOf(bytes), base64]
}

/** In a browser, a Buffer comes back as a Uint8Array. */
export function bytesFromText(name: string, base64: string): Bytes {
  if (!BYTES.test(name)) throw new TypeError('Bytes are of an unknown class.')
  const bytes = Buffer?.from(base64, 'base64') ?? Uint8Array.from(atob(base64), (char) => char.charCodeAt(0))
  if (name === 'Buffer') return bytes
  const { buffer } = new Uint8Array(bytes)
  return name === 'ArrayBuffer' ? buffer : new (Reflect.get(globalThis, name) as typeof Uint8Array)(buffer)
}
