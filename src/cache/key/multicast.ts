import { type Observable, type Observer, shareReplay, type Subscription } from 'rxjs'

const BRANCH_WIDTH = 256

const replayLatest = shareReplay({ bufferSize: 1, refCount: true }) as <A>(
  source: Observable<A>,
) => Observable<A>

/**
 * Fans `source` out under `shareReplay`: a late observer gets the latest item, and `source` is unsubscribed when the
 * last observer leaves. A Subject searches an array to remove an observer, so observers are split into groups of 256.
 * Removing n of them then takes O(n), not O(n²).
 */
export class Multicast<A> {
  readonly #root: Observable<A>
  #branch: Observable<A>
  #onBranch = 0

  constructor(source: Observable<A>) {
    this.#root = this.#branch = replayLatest(source)
  }

  subscribe(observer: Partial<Observer<A>>): Subscription {
    if (++this.#onBranch > BRANCH_WIDTH) {
      this.#branch = replayLatest(this.#root)
      this.#onBranch = 1
    }
    return this.#branch.subscribe(observer)
  }
}
