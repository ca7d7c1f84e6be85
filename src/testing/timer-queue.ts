export interface Timer {
  readonly dueMs: number
  /** Breaks ties, so that timers due together run in the order they were set. */
  readonly order: number
  /** Absent once the timer has run or was cancelled. */
  action: (() => void) | undefined
}

const before = (a: Timer, b: Timer): boolean =>
  a.dueMs < b.dueMs || (a.dueMs === b.dueMs && a.order < b.order)

/** A binary heap of timers. Cancelled ones are dropped when they reach the top. */
export class TimerQueue {
  readonly #heap: Timer[] = []

  add(timer: Timer): void {
    const heap = this.#heap
    let index = heap.length
    while (index > 0) {
      const parent = heap[(index - 1) >> 1]!
      if (!before(timer, parent)) break
      heap[index] = parent
      index = (index - 1) >> 1
    }
    heap[index] = timer
  }

  /** The earliest timer that is still to run. */
  next(): Timer | undefined {
    while (this.#heap[0] && !this.#heap[0].action) this.#dropFirst()
    return this.#heap[0]
  }

  #dropFirst(): void {
    const heap = this.#heap
    const last = heap.pop()!
    if (heap.length === 0) return
    let index = 0
    for (let child = 1; child < heap.length; child = 2 * index + 1) {
      if (child + 1 < heap.length && before(heap[child + 1]!, heap[child]!)) child++
      if (!before(heap[child]!, last)) break
      heap[index] = heap[child]!
      index = child
    }
    heap[index] = last
  }
}
