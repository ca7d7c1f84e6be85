import type {
  Ask,
  Backoff,
  Entry,
  History,
  Lease,
  Reply,
  Session,
  RecordScope,
  Take,
} from '../../src/index.js'
import { type Bench, BRIEF_MS, contentOf, HOUR_MS, succeed, succeedAll } from './bench.js'

/** A task of the port. It names leases, checkpoints and earlier commands by how recent they are, so it suits any store. */
export type Command =
  | {
      readonly op: 'acquire'
      readonly version: string
      readonly leaseMs: number
      readonly ids: readonly number[]
      readonly take: Take
      readonly known: number | undefined
      readonly after: number | 'none' | 'all' | undefined
    }
  | {
      readonly op: 'commit'
      readonly leases: readonly number[]
      readonly text: string
      readonly freshMs: number
      readonly staleMs: number
      readonly errorMs: number
      readonly loadMs: number
      readonly computedMs: number
      readonly tags: readonly string[] | undefined
    }
  | { readonly op: 'renew'; readonly leases: readonly number[]; readonly leaseMs: number }
  | { readonly op: 'release'; readonly leases: readonly number[]; readonly backoff: Backoff | undefined }
  | {
      readonly op: 'write'
      readonly lagMs?: number
      readonly version: string
      readonly leaseMs: number
      readonly ids: readonly number[]
    }
  | { readonly op: 'read'; readonly version: string; readonly ids: readonly number[] }
  | {
      readonly op: 'ended' | 'marked' | 'history'
      readonly version: string
      readonly lagMs?: number
      readonly ids: readonly number[]
      readonly before?: Before
    }
  | { readonly op: 'invalidateAll'; readonly version: string; readonly before?: Before }
  | { readonly op: 'checkTags'; readonly entries: readonly { checkpoint: number; tags: readonly string[] }[] }
  | { readonly op: 'invalidateTags'; readonly tags: readonly string[]; readonly before?: Before }
  /** Sends an earlier command again, exactly as it was. */
  | { readonly op: 'resend'; readonly command: number }

/** Makes an invalidation a repeat, of one that had the time of an earlier command. */
type Before = number | undefined

interface Grant {
  readonly id: string
  readonly version: string
  readonly lease: Lease
}

type Prepared = () => Promise<unknown>

const back = <A>(items: readonly A[], count: number): A | undefined => items.at(-1 - (count % items.length))
const hours = (ms: number): number => Math.round(ms / HOUR_MS) + 0

/** Runs commands on one store, and gives its answers in a form that two correct stores agree on. */
export class Interpreter {
  readonly resource: string
  readonly #bench: Bench
  readonly #session: Session
  readonly #grants: Grant[] = []
  readonly #checkpoints: string[] = []
  readonly #times: number[] = []
  readonly #sent: Prepared[] = []
  readonly #names = new Map<string, unknown[]>()

  constructor(bench: Bench) {
    this.#bench = bench
    this.#session = bench.sessions[0]
    this.resource = bench.unique()
  }

  async run(command: Command): Promise<unknown> {
    if (command.op === 'resend') return back(this.#sent, command.command)?.()
    const task = this.#prepare(command)
    const send: Prepared = async () => {
      const answer = await task()
      if ('leaseMs' in command && command.leaseMs === BRIEF_MS) await this.#bench.outwait()
      return answer
    }
    this.#sent.push(send)
    return send()
  }

  #prepare(command: Exclude<Command, { op: 'resend' }>): Prepared {
    const session = this.#session
    const token = this.#bench.unique()
    const grants = 'leases' in command ? this.#claims(command.leases) : []
    const version = 'version' in command ? command.version : (grants[0]?.version ?? '1')
    const leaseMs = 'leaseMs' in command ? command.leaseMs : HOUR_MS
    const scope: RecordScope = {
      resource: this.resource,
      version,
      leaseMs,
      commitWithinMs: HOUR_MS,
      lagMs: 'lagMs' in command ? command.lagMs : 0,
    }
    const ids = 'ids' in command ? command.ids.map(String) : []
    const recency = 'before' in command ? command.before : undefined
    const before = recency === undefined ? undefined : back(this.#times, recency)
    const forEach = (names: readonly string[]) => (before === undefined ? undefined : names.map(() => before))
    const noteTime = (time: number): string => {
      this.#times.push(time)
      return typeof time
    }
    if ('leases' in command && grants.length === 0) return async () => []
    switch (command.op) {
      case 'read':
        return async () =>
          (await succeed(session.read(scope, ids))).map(
            (entry, index) => entry && this.#entry(entry, ids[index]!, version),
          )
      case 'acquire': {
        const asks = ids.map((id) => this.#ask(command, id))
        return async () =>
          (await succeedAll(session.acquire(scope, token, asks), ids.length)).map((reply, index) =>
            this.#reply(reply, ids[index]!, version),
          )
      }
      case 'commit': {
        const { text, freshMs, staleMs, errorMs, loadMs, computedMs, tags } = command
        const content = {
          ...contentOf(text),
          freshMs,
          staleMs,
          errorMs,
          loadMs,
          computedMs,
          tagging: tags && { checkpoint: 'checkpoint', tags },
        }
        const commits = grants.map(({ id, lease }, index) => ({
          id,
          lease,
          content: index === 0 ? content : { ...content, text: text + index, loadMs: index },
        }))
        return () => succeedAll(session.commit(scope, commits), grants.length)
      }
      case 'renew':
        return () => succeedAll(session.renew(scope, grants), grants.length)
      case 'release': {
        const releases = grants.map(({ id, lease }) => ({ id, lease, backoff: command.backoff }))
        return () => succeedAll(session.release(scope, releases), grants.length)
      }
      case 'write':
        return async () =>
          (await succeedAll(session.write(scope, token, ids), ids.length)).map((lease, index) =>
            this.#granted({ id: ids[index]!, version, lease }),
          )
      case 'ended':
      case 'marked': {
        const task = session.invalidate(scope, command.op, ids, forEach(ids))
        return async () => noteTime((await succeedAll(task, ids.length)).reduce((a, b) => Math.min(a, b)))
      }
      case 'history':
        return async () =>
          (
            await succeedAll(
              session.history(
                ids.map((id) => ({ ...scope, id })),
                HOUR_MS,
              ),
              ids.length,
            )
          ).map((history, index) => this.#history(history, ids[index]!, version))
      case 'invalidateAll':
        return async () => noteTime(await succeed(session.invalidateAll(scope, before)))
      case 'invalidateTags': {
        const tags = command.tags.map((tag) => this.#tag(tag))
        return async () => noteTime(await succeed(session.invalidateTags(tags, forEach(tags))))
      }
      case 'checkTags': {
        const entries = command.entries.flatMap(({ checkpoint: recency, tags }) => {
          const checkpoint = back(this.#checkpoints, recency)
          return checkpoint === undefined ? [] : { checkpoint, tags: tags.map((tag) => this.#tag(tag)) }
        })
        return async () => {
          const { checkpoint, valid, sinceMs } = await succeed(session.checkTags(token, HOUR_MS, entries))
          this.#checkpoints.push(checkpoint)
          return valid.map((stands, index) => stands && hours(sinceMs[index]!))
        }
      }
    }
  }

  #tag(tag: string): string {
    return `${this.resource}-${tag}`
  }

  /** A batch is of one version, and names a key once. */
  #claims(recencies: readonly number[]): Grant[] {
    const picked = recencies.flatMap((recency) => back(this.#grants, recency) ?? [])
    return picked.filter(
      ({ id, version }, index) =>
        version === picked[0]!.version && picked.findIndex((other) => other.id === id) === index,
    )
  }

  #ask({ take, known, after, version }: Command & { op: 'acquire' }, id: string): Ask {
    const own = this.#grants.filter((grant) => grant.id === id && grant.version === version)
    const stamp = (recency: number): number => back(own, recency)?.lease.stamp ?? 0
    const bound = typeof after === 'number' ? stamp(after) : after && { none: 0, all: Infinity }[after]
    return { id, take, known: known === undefined ? 0 : stamp(known), after: bound }
  }

  /** Stores mint their own stamps and generations, so each is named by the order in which it first appeared. */
  #name(kind: string, value: unknown): number {
    const seen = this.#names.get(kind) ?? []
    this.#names.set(kind, seen)
    return seen.includes(value) ? seen.indexOf(value) : seen.push(value) - 1
  }

  #granted(grant: Grant) {
    const { id, version, lease } = grant
    this.#grants.push(grant)
    return {
      generation: this.#name(`generation ${id}`, lease.generation),
      stamp: this.#stamp(id, version, lease.stamp),
    }
  }

  #stamp(id: string, version: string, stamp: number): number {
    return this.#name(`stamp ${id} ${version}`, stamp)
  }

  #stampsOf(id: string, version: string): number[] {
    return this.#grants
      .filter((grant) => grant.id === id && grant.version === version)
      .map(({ lease }) => lease.stamp)
  }

  /** Which of the times each value that the key has had came before. */
  #history({ createdAt, writtenAt, markedBeforeAt, refreshedAt }: History, id: string, version: string) {
    const stamps = this.#stampsOf(id, version)
    return [createdAt, writtenAt, markedBeforeAt, refreshedAt].map((time) =>
      time === 0 || time === Infinity ? time : stamps.map((stamp) => stamp < time),
    )
  }

  #entry(
    { text, stamp, marked, ageMs, freshMs, staleMs, errorMs, loadMs, computedMs, tagging }: Entry,
    id: string,
    version: string,
  ) {
    const tags = tagging && { checkpoint: tagging.checkpoint, tags: tagging.tags }
    return {
      text,
      ageHours: hours(ageMs),
      computedMs,
      stamp: this.#stamp(id, version, stamp),
      marked,
      freshHours: hours(freshMs),
      staleMs,
      errorMs,
      loadMs,
      tags,
    }
  }

  #reply(reply: Reply, id: string, version: string) {
    const common = { _tag: reply._tag, entry: reply.entry && this.#entry(reply.entry, id, version) }
    if (reply._tag === 'Granted')
      return { ...common, failures: reply.failures, ...this.#granted({ id, version, lease: reply.lease }) }
    if (reply._tag === 'BackingOff') return { ...common, waitHours: hours(reply.waitMs) }
    if (reply._tag !== 'Held') return common
    const round = this.#name(`round ${id} ${version}`, reply.round)
    const later = this.#stampsOf(id, version).filter((stamp) => stamp > reply.stamp).length
    return { ...common, round, later, waitHours: hours(reply.waitMs) }
  }
}
