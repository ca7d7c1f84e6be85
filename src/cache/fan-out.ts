import { type Observable, type Observer, shareReplay, type Subscription } from 'rxjs'

const WIDTH = 256

const shared = <A>(source: Observable<A>): Observable<A> =>
  shareReplay<A>({ bufferSize: 1, refCount: true })(source)

/**
 * One subscription to `source` for any number of observers, under `shareReplay`. A Subject searches an array to
 * remove an observer, so a crowd is split over branches, and leaving takes linear time for all of it.
 */
export class FanOut<A> {
  readonly #root: Observable<A>
  #branch: Observable<A>
  #onBranch = 0

  constructor(source: Observable<A>) {
    this.#root = this.#branch = shared(source)
  }

  subscribe(observer: Partial<Observer<A>>): Subscription {
    if (++this.#onBranch > WIDTH) {
      this.#branch = shared(this.#root)
      this.#onBranch = 1
    }
    return this.#branch.subscribe(observer)
  }
}
