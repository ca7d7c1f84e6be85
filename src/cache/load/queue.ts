/** Items in the order they came. They may lose interest while they wait, and are then skipped. */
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

  get oldest(): A | undefined {
    while (this.#head < this.#items.length && !this.#isWaiting(this.#items[this.#head] as A)) this.#head++
    if (this.#head * 2 >= this.#items.length) {
      this.#items = this.#items.slice(this.#head)
      this.#head = 0
    }
    return this.#items[this.#head]
  }

  /** Takes the oldest item. */
  shift(): A | undefined {
    const item = this.oldest
    if (item !== undefined) this.#head++
    return item
  }

  /** Takes the newest item. */
  pop(): A | undefined {
    while (this.#head < this.#items.length) {
      const item = this.#items.pop() as A
      if (this.#isWaiting(item)) return item
    }
    return undefined
  }
}
