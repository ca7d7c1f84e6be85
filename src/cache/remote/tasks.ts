// Ways to combine the store's tasks. Those of fp-ts start a task a microtask after they are run. These start it at once,
// so that requests reach the socket in the order in which they are made, and in one write.
import * as E from 'fp-ts/lib/Either.js'
import type { StoreTask } from '../../store/port.js'

export const map =
  <A, B>(task: StoreTask<A>, transform: (result: A) => B): StoreTask<B> =>
  () =>
    task().then(E.map(transform))

export const flatMap =
  <A, B>(task: StoreTask<A>, next: (result: A) => StoreTask<B>): StoreTask<B> =>
  () =>
    task().then((result) => (E.isLeft(result) ? result : next(result.right)()))

/** Runs two tasks in one round trip. */
export const both =
  <A, B>(a: StoreTask<A>, b: StoreTask<B>): StoreTask<readonly [A, B]> =>
  async () => {
    const [runningA, runningB] = [a(), b()]
    const [first, second] = [await runningA, await runningB]
    if (E.isLeft(first)) return first
    return E.isLeft(second) ? second : E.right([first.right, second.right])
  }
