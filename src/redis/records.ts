// The port's tasks over records: what each script is sent, and what its reply means.
import type { CacheError } from '../machine/errors.js'
import type { Ask, Claim, Commit, Entry, Lease, Release, Reply, Space, Standing } from '../store/port.js'
import { runJob } from './batches.js'
import { foreignKey, refusal } from './errors.js'
import { Glance, type Seen } from './glance.js'
import type { Link } from './link.js'
import { writeNotice } from './notices.js'
import { metaTail, parseEntry } from './record.js'
import { ACQUIRE } from './scripts/acquire.js'
import { COMMIT } from './scripts/commit.js'
import { RELEASE, RENEW } from './scripts/lease.js'
import { FENCE, INVALIDATE } from './scripts/write.js'

type Results<A> = Promise<(A | CacheError)[]>
type Keyed = { readonly id: string }

const lines = (reply: unknown): string[] => (reply as string).split('\n')
const claimText = ({ lease }: Claim): string => `${lease.generation} ${lease.token}`

function askText({ take, known, after }: Ask): string {
  return take === 'miss' && known === 0 && after === undefined ? '' : `${take} ${known} ${after ?? ''}`
}

/** The records of one version of one resource. */
export class Records {
  /** What all their keys start with. */
  readonly stem: string
  readonly #link: Link
  readonly #space: Space
  readonly #glance: Glance
  readonly #keyOf = <I extends Keyed>({ id }: I): string => this.stem + id

  constructor(link: Link, space: Space) {
    this.stem = `${link.prefix}:${space.resource}:`
    this.#link = link
    this.#space = space
    this.#glance = new Glance(link.topology, this.stem, space.version)
  }

  async acquire(token: string, asks: readonly Ask[]): Results<Reply> {
    const glance = this.#glance.at(asks)
    const seen = glance ? await glance : []
    const replies = asks.every((_, index) => seen[index])
      ? (seen as Reply[])
      : await this.#acquire(token, asks, seen)
    this.#glance.noteReplies(replies)
    return replies
  }

  #acquire(token: string, asks: readonly Ask[], seen: readonly Seen[]): Results<Reply> {
    const sentAt = performance.now()
    const { version, leaseMs, commitWithinMs } = this.#space
    return runJob<Ask, Reply>(this.#link.topology, {
      lua: ACQUIRE,
      items: asks,
      settled: seen,
      keyOf: this.#keyOf,
      args(chunk, first) {
        const texts = chunk.map(askText)
        while (texts.at(-1) === '') texts.pop()
        return [version, token, String(first), String(leaseMs), String(commitWithinMs), ...texts]
      },
      parse: (reply, chunk, first) => {
        const parts = reply as (string | null)[]
        const now = Number(parts[0])
        const metas = lines(parts[2])
        this.#glance.noteTime(sentAt, now)
        return lines(parts[1]).map((outcome, index) => {
          const meta = metas[index]
          const entry = meta ? parseEntry(meta, parts[3 + index] ?? undefined, now) : undefined
          if (outcome === 'H') return { _tag: 'Hit', entry }
          return this.#reply(outcome, entry, `${token}.${first + index}`, chunk[index] as Ask)
        })
      },
      // Nobody will load under these leases, and the whole fleet would wait for them to end.
      onLate: (replies, chunk) => {
        const granted = replies.flatMap((reply, index) =>
          reply._tag === 'Granted'
            ? { id: (chunk[index] as Ask).id, lease: reply.lease, backoff: undefined }
            : [],
        )
        void this.release(granted)
      },
    })
  }

  renew(claims: readonly Claim[]): Results<Standing> {
    const { version, leaseMs } = this.#space
    return runJob(this.#link.topology, {
      lua: RENEW,
      items: claims,
      keyOf: this.#keyOf,
      args: (chunk) => [version, String(leaseMs), ...chunk.map(claimText)],
      parse: (reply) => lines(reply) as Standing[],
    })
  }

  commit(commits: readonly Commit[]): Results<boolean> {
    return runJob(this.#link.topology, {
      lua: COMMIT,
      items: commits,
      always: true,
      keyOf: this.#keyOf,
      bytesOf: ({ content }) => content.text.length,
      args: (chunk) => {
        const args = [...this.#header('committed', chunk), String(this.#space.commitWithinMs)]
        for (const commit of chunk) {
          const { content, lease } = commit
          const lifeMs = content.freshMs + content.staleMs + content.errorMs
          args.push(
            `${claimText(commit)} ${lease.stamp} ${content.freshMs} ${lifeMs} ${metaTail(content, lease.stamp)}`,
            content.text,
          )
        }
        return args
      },
      parse: (reply, chunk) =>
        lines(reply).map((outcome, index) =>
          outcome[0] === 'E' ? this.#error(outcome, chunk[index] as Keyed) : outcome === '1',
        ),
    })
  }

  release(releases: readonly Release[]): Results<Standing> {
    return runJob(this.#link.topology, {
      lua: RELEASE,
      items: releases,
      always: true,
      keyOf: this.#keyOf,
      args: (chunk) => [
        ...this.#header('released', chunk),
        String(this.#space.commitWithinMs),
        ...chunk.map(
          (each) =>
            claimText(each) + (each.backoff ? ` ${each.backoff.failures} ${each.backoff.waitMs}` : ''),
        ),
      ],
      parse: (reply) => lines(reply) as Standing[],
    })
  }

  write(token: string, ids: readonly string[]): Results<Lease> {
    const { leaseMs, commitWithinMs } = this.#space
    return runJob<Keyed, Lease>(this.#link.topology, {
      lua: FENCE,
      items: ids.map((id) => ({ id })),
      keyOf: this.#keyOf,
      args: (chunk, first) => [
        ...this.#header('ended', chunk),
        token,
        String(first),
        String(leaseMs),
        String(commitWithinMs),
      ],
      parse: (reply, chunk, first) =>
        lines(reply).map((outcome, index) => {
          const [kind, generation = '', stamp] = outcome.split(' ')
          if (kind === 'E') return this.#error(outcome, chunk[index] as Keyed)
          return { token: `${token}.${first + index}`, generation, stamp: Number(stamp) }
        }),
    })
  }

  /** `quietly` is for a caller who will announce the whole resource. */
  invalidate(how: 'ended' | 'marked', ids: readonly string[], quietly = false): Results<true> {
    const { version, commitWithinMs } = this.#space
    return runJob<Keyed, true>(this.#link.topology, {
      lua: INVALIDATE,
      items: ids.map((id) => ({ id })),
      keyOf: this.#keyOf,
      args: (chunk) => [
        ...(quietly ? [version, '', ''] : this.#header(how, chunk)),
        how,
        String(commitWithinMs),
      ],
      parse: (_, chunk) => chunk.map(() => true),
    })
  }

  /** Version, channel and notice. A release has no sender, because a process may be waiting for its own lease. */
  #header(what: 'committed' | 'released' | 'ended' | 'marked', chunk: readonly Keyed[]): string[] {
    const { resource, version } = this.#space
    const { sender, channel } = this.#link
    const ids = chunk.map(({ id }) => id)
    return [version, channel, writeNotice(what === 'released' ? '' : sender, what, resource, version, ids)]
  }

  #reply(outcome: string, entry: Entry | undefined, token: string, ask: Ask): Reply {
    const [kind, first = '', second = '', third] = outcome.split(' ')
    switch (kind) {
      case 'G':
        return {
          _tag: 'Granted',
          entry,
          lease: { token, generation: first, stamp: Number(second) },
          failures: Number(third),
        }
      case 'W':
        return { _tag: 'Held', entry, stamp: Number(first), round: second, waitMs: Number(third) }
      case 'B':
        return { _tag: 'BackingOff', entry, waitMs: Number(first) }
      case 'F':
        return { _tag: 'Free', entry }
      default:
        return { _tag: 'Denied', entry, error: this.#error(outcome, ask) }
    }
  }

  #error(outcome: string, item: Keyed): CacheError {
    const { prefix, topology } = this.#link
    return outcome === 'E FOREIGN'
      ? foreignKey(topology.keyPrefix + this.#keyOf(item))
      : refusal(outcome.slice(2), prefix)
  }
}
