// Finds each key's outcome in what `loadMany` returns.
import { keyId } from '../../encoding/key.js'
import { classOf } from '../../encoding/kinds.js'
import type { TypeRegistry } from '../../encoding/registry.js'
import { CacheError, inResource } from '../../machine/errors.js'

/** Sets a failure apart from any value that a loader can return. */
export class LoadFailure {
  readonly error: CacheError

  constructor(error: CacheError) {
    this.error = error
  }

  static thrown(resource: string, cause: unknown): LoadFailure {
    return new LoadFailure(new CacheError('LoadFailed', `The loader of "${resource}" failed.`, cause))
  }
}

const UNANSWERED = Symbol('unanswered')
const STRAY_KEY =
  'returned a key that it was not asked for, and no value for this key. Use the given keys as the keys of the Map'

/** A value or a `LoadFailure` for each of `wanted`. It never rejects. */
export async function outcomesOfMany<W extends { readonly id: string }>(
  wanted: readonly W[],
  loadMany: (wanted: readonly W[]) => Promise<unknown>,
  resource: string,
  types: TypeRegistry,
): Promise<unknown[]> {
  const refusal = (problem: string): LoadFailure =>
    new LoadFailure(inResource(resource, new CacheError('InvalidValue', `\`loadMany\` ${problem}.`)))
  const forAll = (failure: LoadFailure): unknown[] => wanted.map(() => failure)
  let result: unknown
  try {
    result = await loadMany(wanted)
  } catch (cause) {
    return forAll(LoadFailure.thrown(resource, cause))
  }
  if (Object.prototype.toString.call(result) !== '[object Map]')
    return forAll(refusal(`must return a Map from key to value, and returned ${describeResult(result)}`))

  const outcomes = new Map<string | undefined, unknown>()
  for (const { id } of wanted) outcomes.set(id, UNANSWERED)
  let strays = 0
  for (const [key, outcome] of result as Map<unknown, unknown>) {
    const id = idOrNothing(key, types)
    if (!outcomes.has(id)) strays++
    else outcomes.set(id, isError(outcome) ? LoadFailure.thrown(resource, outcome) : outcome)
  }

  // A stray key is probably some key's answer under another spelling, and that key must not be cached as missing.
  // If more keys are unanswered than are stray, some really are missing, so each half of them is asked for again.
  const unanswered = wanted.filter(({ id }) => outcomes.get(id) === UNANSWERED)
  if (strays > 0 && unanswered.length > strays) {
    const middle = unanswered.length >> 1
    for (const half of [unanswered.slice(0, middle), unanswered.slice(middle)]) {
      const answers = await outcomesOfMany(half, loadMany, resource, types)
      half.forEach(({ id }, index) => outcomes.set(id, answers[index]))
    }
  } else for (const { id } of unanswered) outcomes.set(id, strays > 0 ? refusal(STRAY_KEY) : undefined)
  return wanted.map(({ id }) => outcomes.get(id))
}

const isError = (outcome: unknown): boolean =>
  outcome instanceof Error || Object.prototype.toString.call(outcome) === '[object Error]'

const describeResult = (result: unknown): string =>
  result == null
    ? String(result)
    : `a value of type ${typeof result === 'object' ? classOf(result) : typeof result}`

function idOrNothing(key: unknown, types: TypeRegistry): string | undefined {
  try {
    return keyId(key, types)
  } catch {
    return undefined
  }
}
