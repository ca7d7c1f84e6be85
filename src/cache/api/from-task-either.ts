import type { TaskEither } from 'fp-ts/lib/TaskEither.js'
import type { LoadContext } from './loader.js'

/** Makes a loader of a function that returns a typed task. A `Left` is the loader's error, unchanged. */
export const fromTaskEither =
  <K, A, C = LoadContext>(load: (key: K, context: C) => TaskEither<unknown, A>) =>
  async (key: K, context: C): Promise<A> => {
    const result = await load(key, context)()
    if (result._tag === 'Left') throw result.left
    return result.right
  }
