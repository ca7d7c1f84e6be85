/** First in, first out, for items that may lose interest while they wait. */
export class Queue<A> {
  readonly #isWaiting: (item: A) => boolean
  #items: A[] = []
  #head = 0

  constructor(isWaiting: (item: A) => boolean) {
    this.#isWaiting = isWaiting
  }

  push(item: A): void {
    this.#items.push(item)
  }

  clear(): void {
    this.#items = []
    this.#head = 0
  }

  /** The oldest item that is still waiting. */
  shift(): A | undefined {
    let found: A | undefined
    while (this.#head < this.#items.length && !found) {
      const item = this.#items[this.#head++] as A
      if (this.#isWaiting(item)) found = item
    }
    if (this.#head * 2 >= this.#items.length) {
      this.#items = this.#items.slice(this.#head)
      this.#head = 0
    }
    return found
  }
}
