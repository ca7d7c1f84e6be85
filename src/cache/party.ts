/**
 * Whoever a load is for: one read, one `getMany` or one watch. A party runs jobs in the async context in which
 * it was made, however far from there they are handed in. A promise's continuation keeps that context, so this
 * needs no Node module.
 */
export class Party {
  readonly kind: 'caller' | 'preload' | 'watch'
  readonly #lasts: boolean
  #jobs: (() => void)[] | undefined
  #release!: () => void

  /** A party that will be handed only `one` job saves waiting for another. */
  constructor(kind: Party['kind'] = 'caller', jobs: 'one' | 'many' = 'many') {
    this.kind = kind
    this.#lasts = jobs === 'many'
    this.#await()
  }

  run(job: () => void): void {
    if (this.#jobs) return void this.#jobs.push(job)
    this.#jobs = [job]
    this.#release()
  }

  #await(): void {
    void new Promise<void>((release) => (this.#release = release)).then(() => {
      const jobs = this.#jobs ?? []
      this.#jobs = undefined
      if (this.#lasts) this.#await()
      for (const job of jobs) job()
    })
  }
}
