// The text of a path in a value. A Map's key is data, and so is a property's name if the object is used as a map.
import type { Step } from './compare.js'

const MOST_STEPS = 12
const LONGEST_TEXT = 200
/** What a programmer would name a field. An id, a token or an e-mail address does not match. */
const FIELD_NAME = /^(?:[a-z_$]|(?<![A-Z]{3})[A-Z]|(?<=[a-z])-(?=[A-Za-z])){1,32}\d{0,2}$|^[A-Z_]{1,20}$/

export const shortened = (text: string): string =>
  text.length > LONGEST_TEXT ? `${text.slice(0, LONGEST_TEXT)}…` : text

/** `pattern` hides indexes too, so that it is the same for all the rows of a list. */
export type Detail = 'pattern' | 'names' | 'data'

function textOfStep(step: Step, detail: Detail): string {
  if (typeof step === 'number') return detail === 'pattern' ? '[*]' : `[${step}]`
  if (typeof step === 'string' && FIELD_NAME.test(step)) return `.${step}`
  if (detail !== 'data') return '[*]'
  return `[${shortened(typeof step === 'string' ? JSON.stringify(step) : step.mapKey)}]`
}

/** Such as `value.items[2].price`. */
export function textOfPath(path: readonly Step[], detail: Detail): string {
  const steps = path.slice(0, MOST_STEPS).map((step) => textOfStep(step, detail))
  return `value${steps.join('')}${path.length > MOST_STEPS ? '…' : ''}`
}

/** Tests for the paths that an operator has named. An index stands for every index, and `value.` may be left out. */
export function isAmong(named: readonly string[]): ((path: readonly Step[]) => boolean) | undefined {
  if (named.length === 0) return undefined
  const patterns = new Set(
    named.flatMap((text) => {
      const pattern = text.replaceAll(/\[\d+\]/g, '[*]')
      return [pattern, pattern.startsWith('[') ? `value${pattern}` : `value.${pattern}`]
    }),
  )
  return (path) => path.length > 0 && patterns.has(textOfPath(path, 'pattern'))
}
