/** A key's id, or the number that the id spells if that is small. A number needs no text to be made, hashed or kept. */
export type Handle = string | number

const HANDLE_DIGITS = 9
const MOST_HANDLE = 10 ** HANDLE_DIGITS - 1
const ZERO = '0'.charCodeAt(0)

export const isOwnHandle = (key: unknown): key is number =>
  typeof key === 'number' && (key | 0) === key && key >= 0 && key <= MOST_HANDLE

const isDigit = (code: number): boolean => code >= ZERO && code <= ZERO + 9

export const handleOf = (id: string): Handle => (isDigit(id.charCodeAt(0)) ? numberOrText(id) : id)

function numberOrText(id: string): Handle {
  const { length } = id
  if (length > HANDLE_DIGITS || (length > 1 && id.charCodeAt(0) === ZERO)) return id
  let number = 0
  for (let index = 0; index < length; index++) {
    const code = id.charCodeAt(index)
    if (!isDigit(code)) return id
    number = 10 * number + code - ZERO
  }
  return number
}
