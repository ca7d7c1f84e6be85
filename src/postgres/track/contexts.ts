// Remembers each connection's role and search path, so that a known query needs no round trip to learn them.
import type { Connection } from './connection.js'
import { type Context, contextOf } from './session.js'
import type { Statement } from './statement.js'

export interface KnownContext extends Context {
  /** The same for all sessions in which a text has the same plan. */
  readonly key: string
}

export class Contexts {
  readonly #statementOf: (text: string) => Statement
  #known = new WeakMap<Connection, KnownContext>()
  /** The users' functions, any of which may change a setting. */
  #functions = new Set<string>()

  constructor(statementOf: (text: string) => Statement) {
    this.#statementOf = statementOf
  }

  /** Earlier statements may have called a function that was not known then. */
  noteFunctions(names: readonly string[]): void {
    if (names.some((name) => !this.#functions.has(name))) this.#known = new WeakMap()
    this.#functions = new Set(names)
  }

  /** Nothing, if a statement since the last look may have changed it. */
  known(connection: Connection): KnownContext | undefined {
    const texts = connection.takeTexts(this)
    if (!texts || [...texts].some((text) => this.#mayChange(text))) this.#known.delete(connection)
    return this.#known.get(connection)
  }

  async ask(connection: Connection): Promise<KnownContext> {
    const context = await contextOf(connection)
    const known = { ...context, key: JSON.stringify(context) }
    // What was set in a transaction can end with it.
    if (!connection.inTransaction) this.#known.set(connection, known)
    return known
  }

  #mayChange(text: string): boolean {
    const { changesContext, calls } = this.#statementOf(text)
    return changesContext || calls.some((name) => this.#functions.has(name))
  }
}
