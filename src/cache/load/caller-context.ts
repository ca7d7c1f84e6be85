/**
 * The async context of whoever a load is for: one read, one `getMany` or one watch. It runs jobs in the context in
 * which it was made, wherever they are handed in. A promise's continuation keeps that, so this needs no Node module.
 */
export class CallerContext {
  readonly kind: 'caller' | 'preload' | 'watch'
  #jobs: (() => void)[] | undefined
  #resume!: () => void

  constructor(kind: CallerContext['kind'] = 'caller') {
    this.kind = kind
    this.#wait()
  }

  /** The job runs a microtask later. */
  run(job: () => void): void {
    if (this.#jobs) return void this.#jobs.push(job)
    this.#jobs = [job]
    this.#resume()
  }

  #wait(): void {
    void new Promise<void>((resume) => (this.#resume = resume)).then(() => {
      const jobs = this.#jobs ?? []
      this.#jobs = undefined
      this.#wait()
      for (const job of jobs) job()
    })
  }
}
