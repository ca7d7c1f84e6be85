// What each query reads. It is planned once, and again when a definition that it rests on has changed.
import { AsyncSubject, defaultIfEmpty, EMPTY, type Observable, timeout } from 'rxjs'
import { BoundedMap } from './bounded-map.js'
import { isIgnored, type Source } from './catalog.js'
import { inOwnContext } from './connection.js'
import type { Contexts, KnownContext } from './contexts.js'
import { ANY_DEFINITION } from './names.js'
import { type Reads, readsOf } from './reads.js'
import type { Taken } from './records.js'
import { explain, type Session, unpublishedTables } from './session.js'
import type { Statement, Template } from './statement.js'

/** The classes of SQLSTATE that are due to the text of a statement, and would be the same at the next try. */
const LASTING_ERROR = /^(?:42|0A|22|23)/
const REFUSAL_MS = 60_000
/** A load waits this long for the plan that another is making, whose connection may be dead. */
const MOST_WAIT_MS = 500

export const isLasting = (error: unknown): boolean =>
  LASTING_ERROR.test(String((error as { code?: unknown }).code))

export interface Plan extends Reads {
  /** The count of definitions that had been seen when planning began. */
  readonly madeAt: number
}

/** It resolves in the waiting load's own context, or that load would take the parts of the one that planned. */
const waitFor = (plan$: Observable<Plan>): Promise<Plan | undefined> =>
  new Promise((resolve) =>
    plan$
      .pipe(timeout({ first: MOST_WAIT_MS, with: () => EMPTY }), defaultIfEmpty(undefined))
      .subscribe(inOwnContext(resolve)),
  )

export class Plans {
  readonly #source: Source
  readonly #contexts: Contexts
  readonly #plans = new BoundedMap<Plan>()
  /** The plans that are being made, by their `madeAt` and key. One that fails completes with no value. */
  readonly #pending = new Map<string, Observable<Plan>>()
  readonly #refusedUntil = new BoundedMap<number>()
  /** The latest stamp of each definition's record, and its number in the order in which they were first seen. */
  readonly #definitions = new BoundedMap<{ readonly stamp: number; readonly seenAt: number }>()
  #seen = 0

  constructor(source: Source, contexts: Contexts) {
    this.#source = source
    this.#contexts = contexts
  }

  /** Gives the plan with the template that it is for. Rejects if PostgreSQL cannot plan it just now. */
  async of(
    { templates, calls }: Statement,
    session: Session,
    context: KnownContext,
  ): Promise<{ plan: Plan; template: Template } | undefined> {
    for (const template of templates) {
      const key = `${context.key}${template.text}`
      if (performance.now() < (this.#refusedUntil.get(key) ?? 0)) continue
      try {
        const plan = await this.#known(key, async () => {
          const explained = await explain(session, template, this.#source)
          this.#contexts.noteFunctions(explained.opaqueCalls)
          return readsOf(explained, calls, context, this.#source)
        })
        return { plan, template }
      } catch (error) {
        if (!isLasting(error)) throw error
        this.#refusedUntil.set(key, performance.now() + REFUSAL_MS)
      }
    }
    return undefined
  }

  /** What a query may read whose plan does not show it. */
  ofAnything(session: Session, { database }: KnownContext): Promise<Plan> {
    return this.#known(database, async () => ({
      tables: [],
      definitions: [ANY_DEFINITION],
      isOpaque: true,
      unpublished: (await unpublishedTables(session, this.#source)).filter(
        (table) => !isIgnored(this.#source, table),
      ),
    }))
  }

  noteDefinition({ part: { id, stamp }, lagsUntil }: Taken): void {
    // A replica that lags may still have the old definition, so no plan that it gives is kept.
    if (stamp > 0 && (this.#definitions.get(id)?.stamp !== stamp || lagsUntil < Infinity))
      this.#definitions.set(id, { stamp, seenAt: ++this.#seen })
  }

  /**
   * Whether each of its definitions had the record that it has now before planning began. Any later change then deletes
   * that record. A table's first query is planned twice, since only the plan says which records to look at.
   */
  isCurrent({ definitions, madeAt }: Plan): boolean {
    return definitions.every((id) => (this.#definitions.get(id)?.seenAt ?? Infinity) <= madeAt)
  }

  async #known(key: string, make: () => Promise<Reads>): Promise<Plan> {
    const known = this.#plans.get(key)
    if (known && this.isCurrent(known)) return known
    const pending = this.#pending.get(this.#pendingKey(key))
    return (pending && (await waitFor(pending))) ?? this.#make(key, make)
  }

  async #make(key: string, make: () => Promise<Reads>): Promise<Plan> {
    const [madeAt, pendingKey, plan$] = [this.#seen, this.#pendingKey(key), new AsyncSubject<Plan>()]
    this.#pending.set(pendingKey, plan$)
    try {
      const plan = this.#plans.set(key, { ...(await make()), madeAt })
      plan$.next(plan)
      return plan
    } finally {
      this.#pending.delete(pendingKey)
      plan$.complete()
    }
  }

  #pendingKey(key: string): string {
    return `${this.#seen} ${key}`
  }
}
