/** The tasks that began between two calls of `settled`. */
export interface Cohort {
  running: number
  onSettled: (() => void) | undefined
}

/** Lets one wait for the tasks that are running now, and not for later ones. It makes no promise until someone waits. */
export class Barrier {
  #cohort: Cohort = { running: 0, onSettled: undefined }
  #earlier: Promise<void> | undefined

  enter(): Cohort {
    this.#cohort.running++
    return this.#cohort
  }

  leave(cohort: Cohort): void {
    if (--cohort.running === 0) cohort.onSettled?.()
  }

  /** Nothing, if no task is running. */
  settled(): Promise<void> | undefined {
    const cohort = this.#cohort
    if (cohort.running === 0) return this.#earlier
    this.#cohort = { running: 0, onSettled: undefined }
    const own = new Promise<void>((resolve) => (cohort.onSettled = resolve))
    const all = Promise.all([this.#earlier, own]).then(() => {
      if (this.#earlier === all) this.#earlier = undefined
    })
    return (this.#earlier = all)
  }
}
