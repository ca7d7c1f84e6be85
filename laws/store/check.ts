import { randomBytes } from 'node:crypto'
import { inspect } from 'node:util'
import { CacheError, memoryStore, type Notice, type RecordScope, type Store } from '../../src/index.js'
import { systemClock } from '../../src/time/clock.js'
import { type VirtualClock, virtualClock } from '../../src/testing/index.js'
import { type Failure, planOf, search, type SearchOptions } from '../search.js'
import type { StoreLaw } from '../violation.js'
import { examples, sequences } from './arbitraries.js'
import { type Bench, BRIEF_MS, expectSame, Handle, HOUR_MS, Mismatch, succeed } from './bench.js'
import { type Command, Interpreter } from './commands.js'
import { predicates } from './predicates.js'

export interface StoreLawOptions extends SearchOptions {
  /** The virtual clock that the store takes its time from, if it does. Default: the check waits in real time. */
  readonly clock?: VirtualClock | undefined
}

const NOTICE_WITHIN_MS = 5000
/** The laws with a script of their own vary only in their text, so they need fewer runs than the sequences. */
const SEQUENCES_PER_EXAMPLE = 10

/** Opens sessions under prefixes that nothing else uses. */
function openBench(store: Store, virtual: VirtualClock | undefined) {
  const clock = virtual ?? systemClock
  const prefix = `laws-${randomBytes(6).toString('hex')}`
  const open = (name: string) => store.open({ prefix: name, clock })
  const sessions = [open(prefix), open(prefix), open(`${prefix}x`)] as const
  const heard: Notice[] = []
  const listening = sessions[1].notices$.subscribe((notice) => heard.push(notice))
  const pass = (ms: number): Promise<void> =>
    virtual?.advance(ms) ?? new Promise((resolve) => clock.timer(resolve, ms))
  let names = 0
  let patienceMs = NOTICE_WITHIN_MS

  const listen = async (matches: (notice: Notice) => boolean, withinMs: number): Promise<boolean> => {
    for (const end = clock.now() + withinMs; !heard.some(matches) && clock.now() < end;)
      await pass(virtual ? 100 : 1)
    return heard.splice(0).some(matches)
  }
  const bench: Bench = {
    sessions,
    unique: () => `n${names++}`,
    outwait: () => pass(BRIEF_MS + 3),
    async hears(matches) {
      const found = await listen(matches, patienceMs)
      // The law is broken by now, and shrinking would wait as long for every smaller example.
      if (!found) patienceMs = 100
      return found
    },
  }
  return {
    bench,
    /** A session may take a moment to start listening. If it never does, the law `notices` says so. */
    ready: async (): Promise<void> => {
      for (let turn = 0; turn < NOTICE_WITHIN_MS / 100; turn++) {
        await succeed(sessions[0].invalidate(scopeOf('ready'), 'ended', ['ready']))
        if (await listen(({ _tag }) => _tag === 'Keys', 100)) return
      }
    },
    close: (): void => {
      listening.unsubscribe()
      for (const session of sessions) session.close()
    },
  }
}

const scopeOf = (resource: string): RecordScope => ({
  resource,
  version: '1',
  leaseMs: HOUR_MS,
  commitWithinMs: HOUR_MS,
})

async function attempt(
  law: StoreLaw,
  run: () => Promise<void>,
  context: () => string,
): Promise<Failure | undefined> {
  try {
    await run()
    return undefined
  } catch (error) {
    if (error instanceof Mismatch) return { law, explain: () => `${error.message}\n\n${context()}` }
    throw error
  }
}

const show = (value: unknown): string => inspect(value, { depth: 4, breakLength: Infinity })

async function compare(commands: readonly Command[], bench: Bench): Promise<Failure | undefined> {
  const clock = virtualClock()
  const reference = openBench(memoryStore({ clock }), clock)
  const [actual, expected] = [new Interpreter(bench), new Interpreter(reference.bench)]
  const log: string[] = []
  // The commit of a first value may be silent. The memory store announces only those that must be heard.
  const unheard = new Set<string>()
  const committed = (notice: Notice, { resource }: Interpreter): readonly string[] =>
    notice._tag === 'Keys' && notice.what === 'committed' && notice.resource === resource ? notice.ids : []
  reference.bench.sessions[1].notices$.subscribe((notice) => {
    for (const id of committed(notice, expected)) unheard.add(id)
  })
  const completes = (notice: Notice): boolean => {
    for (const id of committed(notice, actual)) unheard.delete(id)
    return unheard.size === 0
  }
  const run = async (): Promise<void> => {
    for (const command of commands) {
      log.push(show(command))
      expectSame(
        await actual.run(command),
        await expected.run(command),
        "the last answer, against the memory store's",
      )
      if (unheard.size > 0) await bench.hears(completes)
      expectSame([...unheard], [], 'the keys whose commit only the memory store announced')
    }
  }
  try {
    return await attempt('matches-model', run, () => log.join('\n'))
  } finally {
    await actual.run({ op: 'invalidateAll', version: '1' })
    reference.close()
  }
}

/**
 * Holds a store to the contract of the store port: each law by itself, and then `runs` (100) generated sequences
 * of commands, which must get the memory store's answers. It works under a random prefix. Rejects with a
 * `LawViolation`.
 */
export async function checkStoreLaws(store: Store, options: StoreLawOptions = {}): Promise<void> {
  if (typeof (store as Partial<Store> | undefined)?.open !== 'function')
    throw new CacheError(
      'InvalidOption',
      'checkStoreLaws takes a store, such as memoryStore() or redisStore(client).',
    )
  const plan = planOf(options, 100, ['clock'])
  const { bench, ready, close } = openBench(store, options.clock)
  try {
    await ready()
    for (const [law, predicate] of Object.entries(predicates)) {
      await search(
        examples,
        async (example) => {
          const scope = scopeOf(bench.unique())
          const on = (session: 0 | 1 | 2): Handle =>
            new Handle(bench, bench.sessions[session], scope, example.ids[0])
          const given = { ...example, bench, mine: on(0), theirs: on(1), foreign: on(2) }
          const failure = await attempt(
            law as StoreLaw,
            () => predicate(given),
            () => show(example),
          )
          await given.mine.end('all')
          return failure
        },
        plan,
        { share: 1 / SEQUENCES_PER_EXAMPLE },
      )
    }
    await search(sequences, (commands) => compare(commands, bench), plan)
  } finally {
    close()
  }
}
