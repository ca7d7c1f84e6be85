import { Observable, type Subscriber, type Subscription } from 'rxjs'
import type { Answer } from '../machine/model.js'
import { FanOut } from './fan-out.js'

export interface Listener {
  /** Its share of the flight's subscription, once it is not alone. */
  seat: Subscription | undefined
  next(answer: Answer): void
}

interface Flight {
  abandoned(): void
}

/**
 * The readers of one flight. This is single-flight: they share one subscription to its answers, under `shareReplay`,
 * and the flight is abandoned when the last of them leaves. Most flights have one reader, who has nobody to share
 * with, so the Observable is only built when a second comes.
 */
export class Audience {
  readonly #flight: Flight
  #only: Listener | undefined
  #answers: FanOut<Answer> | undefined
  #out: Subscriber<Answer> | undefined

  constructor(flight: Flight) {
    this.#flight = flight
  }

  join(reader: Listener): void {
    const first = this.#only
    if (!first && !this.#answers) return void (this.#only = reader)
    this.#only = undefined
    this.#answers ??= new FanOut(this.#source())
    if (first) first.seat = this.#answers.subscribe(first)
    reader.seat = this.#answers.subscribe(reader)
  }

  leave(reader: Listener): void {
    if (this.#only !== reader) return reader.seat?.unsubscribe()
    this.#only = undefined
    this.#flight.abandoned()
  }

  /** After a final answer, nobody's leaving abandons anything. */
  tell(answer: Answer): void {
    const listener = this.#only ?? this.#out
    if (answer.final) this.#only = this.#out = undefined
    listener?.next(answer)
  }

  #source(): Observable<Answer> {
    return new Observable((subscriber) => {
      this.#out = subscriber
      return () => {
        if (this.#out !== subscriber) return
        this.#out = undefined
        this.#flight.abandoned()
      }
    })
  }
}
