// The port's tasks over records: what each script is sent, and what its reply means.
import { CacheError } from '../machine/errors.js'
import type { Ask, Claim, Commit, Entry, Lease, Release, Reply, Space, Standing } from '../store/port.js'
import { type Announcement, runAnnounced } from './announce.js'
import { type Job, type Keyed, type Results, runJob } from './batches.js'
import { foreignKey, refusal } from './errors.js'
import { Glance, type Seen } from './glance.js'
import type { Link } from './link.js'
import { writeNotice } from './notices.js'
import { FORMAT, metaTail, parseEntry } from './record.js'
import { ACQUIRE } from './scripts/acquire.js'
import { COMMIT } from './scripts/commit.js'
import { RELEASE, RENEW } from './scripts/lease.js'
import { END, FENCE, MARK } from './scripts/write.js'

const lines = (reply: unknown): string[] => (reply as string).split('\n')
const claimText = ({ lease }: Claim): string => `${FORMAT} ${lease.generation} ${lease.token}`

function askText({ take, known, after }: Ask): string {
  return take === 'miss' && known === 0 && after === undefined ? '' : `${take} ${known} ${after ?? ''}`
}

/** Whether two commits differ only in their keys, values and freshness, as most of a batch do. */
const sameTerms = ({ lease, content: a }: Commit, { lease: other, content: b }: Commit): boolean =>
  lease === other &&
  a.staleMs === b.staleMs &&
  a.errorMs === b.errorMs &&
  a.loadMs === b.loadMs &&
  a.tagging === b.tagging

/** The records of one version of one resource. */
export class Records {
  /** What all their keys start with. */
  readonly stem: string
  readonly #link: Link
  readonly #space: Space
  readonly #leaseMs: string
  readonly #commitWithinMs: string
  readonly #glance: Glance

  constructor(link: Link, space: Space) {
    this.stem = `${link.prefix}:${space.resource}:`
    this.#link = link
    this.#space = space
    this.#leaseMs = String(space.leaseMs)
    this.#commitWithinMs = String(space.commitWithinMs)
    this.#glance = new Glance(link.topology, this.stem, space.version)
  }

  async acquire(token: string, asks: readonly Ask[]): Promise<Results<Reply>> {
    const glance = this.#glance.at(asks)
    const seen = glance && (await glance)
    const replies = seen?.every((reply) => reply !== undefined)
      ? seen
      : await this.#acquire(token, asks, seen)
    this.#glance.noteReplies(replies)
    return replies
  }

  #acquire(token: string, asks: readonly Ask[], seen: readonly Seen[] | undefined): Promise<Results<Reply>> {
    return runJob<Ask, Reply>(this.#link.topology, {
      lua: ACQUIRE,
      stem: this.stem,
      items: asks,
      settled: seen,
      distinct: true,
      args: (chunk, serial) => {
        const args = this.#leasing(`${token}.${serial}`)
        return chunk.some(askText) ? args.concat(chunk.map(askText)) : args
      },
      parse: (reply, chunk, serial) => this.#replies(reply as (string | null)[], chunk, `${token}.${serial}`),
      onUnclaimed: (replies, chunk) =>
        this.#giveBack(
          chunk,
          replies.map((reply) => (reply._tag === 'Granted' ? reply.lease : undefined)),
        ),
    })
  }

  renew(claims: readonly Claim[]): Promise<Results<Standing>> {
    return runJob(this.#link.topology, {
      lua: RENEW,
      stem: this.stem,
      items: claims,
      args: (chunk) => [this.#space.version, this.#leaseMs, ...chunk.map(claimText)],
      parse: (reply) => lines(reply) as Standing[],
    })
  }

  commit(commits: readonly Commit[]): Promise<Results<boolean>> {
    const job: Job<Commit, boolean> = {
      lua: COMMIT,
      stem: this.stem,
      items: commits,
      always: true,
      bytesOf: ({ content }) => content.text.length,
      args: (chunk) => {
        const args = [this.#space.version, this.#commitWithinMs]
        let previous: Commit | undefined
        for (const commit of chunk) {
          const { content, lease } = commit
          const terms =
            previous && sameTerms(previous, commit)
              ? ''
              : `${claimText(commit)} ${metaTail(content, lease.stamp)}`
          args.push(terms, String(content.freshMs), content.text)
          previous = commit
        }
        return args
      },
      parse: (reply, chunk) =>
        lines(reply).map((outcome, index) =>
          outcome[0] === 'E' ? this.#error(outcome, chunk[index] as Keyed) : outcome === '1',
        ),
    }
    return runAnnounced(this.#link.topology, job, this.#announcement('committed'))
  }

  release(releases: readonly Release[]): Promise<Results<Standing>> {
    const job: Job<Release, Standing> = {
      lua: RELEASE,
      stem: this.stem,
      items: releases,
      always: true,
      args: (chunk) => [
        this.#space.version,
        this.#commitWithinMs,
        ...chunk.map(
          (each) =>
            claimText(each) + (each.backoff ? ` ${each.backoff.failures} ${each.backoff.waitMs}` : ''),
        ),
      ],
      parse: (reply) => lines(reply) as Standing[],
    }
    return runAnnounced(this.#link.topology, job, this.#announcement('released'))
  }

  write(token: string, ids: readonly string[]): Promise<Results<Lease>> {
    const job: Job<Keyed, Lease> = {
      lua: FENCE,
      stem: this.stem,
      items: ids.map((id) => ({ id })),
      distinct: true,
      args: (_, serial) => this.#leasing(`${token}.${serial}`),
      parse: (reply, chunk, serial) => {
        const [generation = '', stamp, ...outcomes] = lines(reply)
        const lease = { token: `${token}.${serial}`, generation, stamp: Number(stamp) }
        return outcomes.map((outcome, index) =>
          outcome === '1' ? lease : this.#error(outcome, chunk[index] as Keyed),
        )
      },
      onUnclaimed: (leases, chunk) =>
        this.#giveBack(
          chunk,
          leases.map((lease) => (lease instanceof CacheError ? undefined : lease)),
        ),
    }
    return runAnnounced(this.#link.topology, job, this.#announcement('ended'))
  }

  /** `quietly` is for a caller who will announce the whole resource. */
  invalidate(how: 'ended' | 'marked', ids: readonly string[], quietly = false): Promise<Results<true>> {
    const job: Job<Keyed, true> = {
      lua: how === 'ended' ? END : MARK,
      stem: this.stem,
      items: ids.map((id) => ({ id })),
      args: () => (how === 'ended' ? [] : [this.#space.version, this.#commitWithinMs]),
      parse: (_, chunk) => chunk.map(() => true),
    }
    const { topology } = this.#link
    return quietly ? runJob(topology, job) : runAnnounced(topology, job, this.#announcement(how))
  }

  /** The first arguments of a script that grants leases. */
  #leasing(token: string): string[] {
    return [this.#space.version, token, this.#leaseMs, this.#commitWithinMs]
  }

  /** Nobody will load under these leases, and the whole fleet would wait for them to end. */
  #giveBack(items: readonly Keyed[], leases: readonly (Lease | undefined)[]): void {
    void this.release(
      leases.flatMap((lease, index) =>
        lease ? { id: (items[index] as Keyed).id, lease, backoff: undefined } : [],
      ),
    )
  }

  #announcement(what: 'committed' | 'released' | 'ended' | 'marked'): Announcement {
    const { resource, version } = this.#space
    // A release has no sender, because a process may be waiting for its own lease.
    const sender = what === 'released' ? '' : this.#link.sender
    return {
      about: (items) => [
        this.#link.channel,
        writeNotice(
          sender,
          what,
          resource,
          version,
          items.map(({ id }) => id),
        ),
      ],
      required: what === 'ended' || what === 'marked',
    }
  }

  #replies(parts: readonly (string | null)[], asks: readonly Ask[], token: string): Reply[] {
    const report = lines(parts[0])
    const now = Number(report[0])
    const replies: Reply[] = []
    for (let index = 0, line = 1; line < report.length; index++, line += 2) {
      const outcome = report[line] as string
      const meta = report[line + 1]
      const entry = meta ? parseEntry(meta, parts[1 + index] ?? undefined, now) : undefined
      const previous = replies[index - 1]
      if (outcome === 'H') replies.push({ _tag: 'Hit', entry })
      // The keys of a cold batch share one lease, which lets their commits share their terms.
      else if (previous?._tag === 'Granted' && outcome === report[line - 2])
        replies.push({ _tag: 'Granted', entry, lease: previous.lease, failures: previous.failures })
      else replies.push(this.#reply(outcome, entry, token, asks[index] as Ask))
    }
    return replies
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
      ? foreignKey(topology.keyPrefix + this.stem + item.id)
      : refusal(outcome.slice(2), prefix)
  }
}
