export class Timer<A> {
  readonly at: number
  /** Breaks ties, so that timers which are due together run in the order they were set. */
  readonly order: number
  readonly item: A
  /** Its place in the heap, or -1 once it has left. */
  index: number

  constructor(at: number, order: number, item: A, index: number) {
    this.at = at
    this.order = order
    this.item = item
    this.index = index
  }
}

const precedes = <A>(a: Timer<A>, b: Timer<A>): boolean => a.at < b.at || (a.at === b.at && a.order < b.order)

/** A binary heap of timers, any of which can be removed. */
export class TimerQueue<A> {
  /** How many timers it has ever had. */
  added = 0
  readonly #heap: Timer<A>[] = []

  get size(): number {
    return this.#heap.length
  }

  get first(): Timer<A> | undefined {
    return this.#heap[0]
  }

  add(at: number, item: A): Timer<A> {
    const timer = new Timer(at, this.added++, item, this.#heap.length)
    this.#settle(timer, timer.index)
    return timer
  }

  remove(timer: Timer<A>): void {
    if (timer.index < 0) return
    const last = this.#heap.pop() as Timer<A>
    if (last !== timer) this.#settle(last, timer.index)
    timer.index = -1
  }

  /** Puts the timer in the gap at `index`, once that has moved up or down to where the timer belongs. */
  #settle(timer: Timer<A>, index: number): void {
    const heap = this.#heap
    for (;;) {
      let other = index > 0 ? heap[(index - 1) >> 1] : undefined
      if (!other || !precedes(timer, other)) {
        const left = heap[2 * index + 1]
        const right = heap[2 * index + 2]
        other = left && right && precedes(right, left) ? right : left
        if (!other || !precedes(other, timer)) break
      }
      const gap = other.index
      heap[(other.index = index)] = other
      index = gap
    }
    heap[(timer.index = index)] = timer
  }
}
