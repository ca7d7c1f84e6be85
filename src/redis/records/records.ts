// The port's tasks over records: what each script is sent, and what its reply means.
import { CacheError } from '../../machine/errors.js'
import { bytesOfParts } from '../../machine/parts.js'
import {
  type Ask,
  type Claim,
  type Commit,
  type CommitOutcome,
  type Entry,
  isReserved,
  type Lease,
  type LeaseStatus,
  type RecordScope,
  type Release,
  type Reply,
} from '../../store/port.js'
import { beginNotice } from '../connections/notices.js'
import type { Topology } from '../connections/topology.js'
import { foreignKey, refusal } from '../errors.js'
import { ACQUIRE } from '../scripts/acquire.js'
import { COMMIT } from '../scripts/commit.js'
import { RELEASE, RENEW } from '../scripts/lease.js'
import { EVEN_IF_FULL } from '../scripts/prelude.js'
import { END, MARK, RESERVE } from '../scripts/write.js'
import { type Keyed, type Results, runJob } from './batches.js'
import {
  creationOf,
  entryInReport,
  GENERATION_LENGTH,
  generationOf,
  nextNonce,
  recordTail,
} from './format.js'
import { PlainReader } from './plain-read.js'

/** The cache's own records are few and small, and an operator needs the off switch and `top` most when Redis is full. */
const RESERVED = { acquire: EVEN_IF_FULL + ACQUIRE, commit: EVEN_IF_FULL + COMMIT }

const lines = (reply: unknown): string[] => (reply as string).split('\n')
const leaseText = ({ generation, token, stamp }: Lease): string => `${generation} ${token} ${stamp}`

const commitOutcomeOf = (line: string): CommitOutcome => (line === 'R' ? 'refreshed' : line !== '0')

const askText = ({ take, known, after }: Ask): string =>
  take === 'miss' && known === 0 && after === undefined ? '' : `${take} ${known} ${after ?? ''}`

/** The records of one version of one resource. */
export class Records {
  /** What all their keys start with. */
  readonly stem: string
  readonly reader: PlainReader
  readonly #topology: Topology
  readonly #scope: RecordScope
  readonly #isReserved: boolean
  readonly #leaseMs: string
  readonly #commitWithinMs: string

  constructor(topology: Topology, scope: RecordScope) {
    this.stem = `${topology.prefix}:${scope.resource && `${scope.resource}:`}`
    this.reader = new PlainReader(topology, this.stem, scope.version)
    this.#topology = topology
    this.#scope = scope
    this.#isReserved = isReserved(scope.resource)
    this.#leaseMs = String(scope.leaseMs)
    this.#commitWithinMs = String(scope.commitWithinMs)
  }

  acquire(token: string, asks: readonly Ask[]): Promise<Results<Reply>> {
    const nonce = nextNonce()
    return runJob<Ask, Reply>(this.#topology, {
      lua: this.#isReserved && asks.some(({ take }) => take !== 'never') ? RESERVED.acquire : ACQUIRE,
      stem: this.stem,
      items: asks,
      distinct: true,
      args: (chunk, serial) => {
        const args = this.#leasing(`${token}.${serial}`, nonce)
        return chunk.some(askText) ? args.concat(chunk.map(askText)) : args
      },
      parse: (reply, chunk, serial) =>
        this.#replies(reply as (string | null)[], chunk, `${token}.${serial}`, nonce),
      onUnclaimed: (replies, chunk) => this.#giveBack(chunk, replies),
    })
  }

  renew(claims: readonly Claim[]): Promise<Results<LeaseStatus>> {
    return runJob(this.#topology, {
      lua: RENEW,
      stem: this.stem,
      items: claims,
      args: (chunk) => [this.#scope.version, this.#leaseMs, ...chunk.map(({ lease }) => leaseText(lease))],
      parse: (reply) => lines(reply) as LeaseStatus[],
    })
  }

  async commit(commits: readonly Commit[]): Promise<Results<CommitOutcome>> {
    const outcomes = await runJob<Commit, string>(this.#topology, {
      lua: this.#isReserved ? RESERVED.commit : COMMIT,
      stem: this.stem,
      items: commits,
      always: true,
      notice: {
        start: this.#notice('committed'),
        required: false,
        quiet: 'Q',
        also: { start: this.#notice('refreshed'), result: 'R' },
      },
      bytesOf: ({ content }) => content.text.length + bytesOfParts(content.parts),
      args: (chunk) => {
        const args = [this.#scope.version, this.#commitWithinMs]
        let previous: Lease | undefined
        for (const { lease, content } of chunk) {
          // Until then, another holder may still commit, and a repeat of this commit must find it.
          const keepMs = Math.max(
            content.freshMs + content.staleMs + content.errorMs,
            this.#scope.commitWithinMs,
            this.#scope.lagMs ?? 0,
          )
          args.push(
            lease === previous ? '' : leaseText(lease),
            keepMs === Infinity ? '' : String(keepMs),
            recordTail(content),
          )
          previous = lease
        }
        return args
      },
      parse: (reply, chunk) =>
        lines(reply).map((line, at) => (line[0] === 'E' ? this.#error(line, chunk[at] as Keyed) : line)),
    })
    return outcomes.map((outcome) => (typeof outcome === 'string' ? commitOutcomeOf(outcome) : outcome))
  }

  release(releases: readonly Release[]): Promise<Results<LeaseStatus>> {
    const text = ({ lease, backoff, endsBackoff }: Release): string =>
      leaseText(lease) + (backoff ? ` ${backoff.failures} ${backoff.waitMs}` : '') + (endsBackoff ? '!' : '')
    return runJob(this.#topology, {
      lua: RELEASE,
      stem: this.stem,
      items: releases,
      always: true,
      notice: { start: this.#notice('released'), required: false },
      args: (chunk) => [this.#scope.version, this.#commitWithinMs, ...chunk.map(text)],
      parse: (reply) => lines(reply) as LeaseStatus[],
    })
  }

  async write(token: string, ids: readonly string[]): Promise<Results<Lease>> {
    const nonce = nextNonce()
    const { lagMs = 0, commitWithinMs } = this.#scope
    const keepMs = String(Math.max(lagMs, commitWithinMs))
    const replies = await runJob<Keyed, Reply>(this.#topology, {
      lua: RESERVE,
      stem: this.stem,
      items: ids.map((id) => ({ id })),
      distinct: true,
      notice: {
        start: this.#notice('ended'),
        required: true,
        timeOf: (reply) => (reply._tag === 'Granted' ? reply.lease.stamp : Infinity),
      },
      args: (_, serial) => [...this.#leasing(`${token}.${serial}`, nonce, keepMs), lagMs > 0 ? '1' : ''],
      parse: (reply, chunk, serial) => this.#replies([reply as string], chunk, `${token}.${serial}`, nonce),
      onUnclaimed: (late, chunk) => this.#giveBack(chunk, late),
    })
    return replies.map((reply) =>
      reply._tag === 'Granted' ? reply.lease : reply._tag === 'Denied' ? reply.error : (reply as CacheError),
    )
  }

  /** `quietly` is for a caller who will announce the whole resource. */
  invalidate(
    how: 'ended' | 'marked',
    ids: readonly string[],
    before: readonly number[] | undefined,
    quietly = false,
  ): Promise<Results<number>> {
    const { lagMs = 0, commitWithinMs } = this.#scope
    const nonce = nextNonce()
    const notice = {
      start: this.#notice(how),
      required: true,
      timeOf: (at: number) => at,
      eachAlone: !!before,
    }
    return runJob<Keyed & { readonly before: number | undefined }, number>(this.#topology, {
      lua: { ended: END, marked: MARK }[how],
      stem: this.stem,
      items: ids.map((id, index) => ({ id, before: before?.[index] })),
      ...(!quietly && { notice }),
      args(chunk) {
        const times = before ? JSON.stringify(chunk.map((item) => item.before)) : ''
        const args = [nonce, lagMs > 0 && !quietly ? String(lagMs) : '', times]
        return how === 'ended' ? args : [...args, String(Math.max(lagMs, commitWithinMs))]
      },
      parse: (at, chunk) => chunk.map(() => at as number),
    })
  }

  /** The first arguments of a script that grants leases. */
  #leasing(token: string, nonce: string, keepMs = this.#commitWithinMs): string[] {
    return [this.#scope.version, token, nonce, this.#leaseMs, keepMs]
  }

  /** Nobody will load under these leases, and the whole fleet would wait for them to end. */
  #giveBack(items: readonly Keyed[], replies: readonly (Reply | CacheError | undefined)[]): void {
    void this.release(
      replies.flatMap((reply, index) =>
        reply?._tag === 'Granted'
          ? { id: (items[index] as Keyed).id, lease: reply.lease, backoff: undefined }
          : [],
      ),
    )
  }

  /** A release has no sender, because a process may be waiting for its own lease. */
  #notice(what: 'committed' | 'released' | 'ended' | 'marked' | 'refreshed'): string {
    return beginNotice(
      what === 'released' ? '' : this.#topology.sender,
      what,
      this.#scope.resource,
      this.#scope.version,
    )
  }

  #replies(
    parts: readonly (string | null)[],
    items: readonly Keyed[],
    token: string,
    nonce: string,
  ): (Reply | undefined)[] {
    const report = lines(parts[0])
    const stamp = Number(report[0])
    // The new records of a batch share one lease, which lets their commits share one plan.
    const lease = { token, generation: generationOf(stamp, nonce), stamp, createdAt: stamp }
    const created: Reply = { _tag: 'Granted', entry: undefined, lease, failures: 0 }
    return items.map((item, index) => {
      const line = report[1 + index] as string
      if (line === 'N') return created
      if (line === '?') return undefined
      const tab = line.indexOf('\t')
      if (tab < 0) return this.#reply(line, undefined, token, item)
      const entry = entryInReport(line, tab + 1, parts[1 + index] ?? '', Math.floor(stamp / 1000))
      const known = 'known' in item && item.known === entry.stamp
      return this.#reply(line.slice(0, tab), known ? { ...entry, text: undefined } : entry, token, item)
    })
  }

  #reply(outcome: string, entry: Entry | undefined, token: string, item: Keyed): Reply {
    const [kind, first = '', second = '', third] = outcome.split(' ')
    switch (kind) {
      case 'H':
        return { _tag: 'Hit', entry }
      case 'G':
        return {
          _tag: 'Granted',
          entry,
          lease: {
            token,
            generation: first.slice(0, GENERATION_LENGTH),
            stamp: Number(second),
            createdAt: creationOf(first, 0),
          },
          failures: Number(third),
        }
      case 'W':
        return { _tag: 'Held', entry, stamp: Number(first), round: second, waitMs: Number(third) }
      case 'B':
        return { _tag: 'BackingOff', entry, waitMs: Number(first) }
      case 'F':
        return { _tag: 'Free', entry }
      default:
        return { _tag: 'Denied', entry, error: this.#error(outcome, item) }
    }
  }

  #error(outcome: string, { id }: Keyed): CacheError {
    const { prefix, keyPrefix } = this.#topology
    return outcome === 'E FOREIGN'
      ? foreignKey(keyPrefix + this.stem + id)
      : refusal(outcome.slice(2), prefix)
  }
}
