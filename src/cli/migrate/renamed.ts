// Deals with the records whose keys have new names.
//
// This release invalidates a key by deleting its new name, which leaves no trace and does not touch the old name. So
// Redis cannot tell whether such a record is still right, and it is moved only on the user's word that this release has
// not run yet. The key that each cache writes as it starts disproves that word. Its absence proves nothing, since it expires.
import { Batches } from './batches.js'
import { convert, newRecordStart } from './convert.js'
import { type Hash, isFormat1 } from './format-1.js'
import { DROP, FILL, fingerprintOf, REPLACE } from './scripts.js'
import type { Server, Servers } from './servers.js'
import type { Result, Tally } from './tally.js'

/** How long an interrupted move leaves its placeholder, which is a record without a value. */
const PLACEHOLDER_MS = 10_000

/** What to do with a record that nothing speaks against. */
export type Policy = 'move' | 'leave' | 'drop'

/** A key's new name, and the old names that have become it. */
export type Renaming = readonly [name: string, oldNames: ReadonlySet<string>]

interface Claim {
  readonly oldName: string
  readonly hash: Hash
  readonly name: string
  /** It is in Redis only if the policy is `move`. */
  readonly placeholder: string
}

export class Renamer {
  readonly #servers: Servers
  readonly #policy: Policy
  readonly #tally: Tally
  readonly #startedKey: string
  readonly #batches = new Batches()
  /** For the current batch. */
  readonly #clocks = new Map<Server, Promise<number>>()

  /** `stem` is what the cache's keys start with, up to the resource. */
  constructor(servers: Servers, stem: string, policy: Policy, tally: Tally) {
    this.#servers = servers
    this.#policy = policy
    this.#tally = tally
    this.#startedKey = `${stem}:started`
  }

  async rename(renamings: readonly Renaming[], onProgress: (done: number) => void): Promise<void> {
    let done = 0
    for (const batch of this.#batches.of(renamings)) {
      this.#clocks.clear()
      const claims = (await Promise.all(batch.map((renaming) => this.#claim(renaming)))).flat()
      // After the claims: a process that this misses makes its first write later, and that changes the placeholder.
      const started = await this.#hasStarted()
      await Promise.all(
        claims.map(async (claim) => this.#tally.add(await this.#settle(claim, started), claim.oldName)),
      )
      onProgress((done += batch.length))
    }
  }

  /** Puts a placeholder under the new name. If several records lay claim to it, those of format 1 are all deleted. */
  async #claim([name, oldNames]: Renaming): Promise<Claim[]> {
    const found = await Promise.all(
      [...oldNames].map(async (oldName) => ({
        oldName,
        hash: await this.#servers.of(oldName).hash(oldName),
      })),
    )
    for (const { hash } of found) this.#batches.weigh(hash)
    const [record, ...rivals] = found.filter(({ hash }) => isFormat1(hash))
    if (!record) return []

    const server = this.#servers.of(name)
    const placeholder = `${newRecordStart(await this.#nowMs(server))}}`
    const free =
      rivals.length === 0 &&
      (this.#policy === 'move'
        ? (await server.send('set', name, placeholder, 'NX', 'PX', String(PLACEHOLDER_MS))) !== null
        : (await server.send('exists', name)) === 0)
    if (free) return [{ ...record, name, placeholder }]

    // The new name goes first, so that a second run after an interruption still finds the old one that disputes it.
    for (const key of [name, ...[record, ...rivals].map(({ oldName }) => oldName)])
      if (await this.#servers.of(key).run(DROP, key, '1')) this.#tally.add('dropped', key)
    return []
  }

  async #settle({ oldName, hash, name, placeholder }: Claim, started: boolean): Promise<Result> {
    const [from, to] = [this.#servers.of(oldName), this.#servers.of(name)]
    const giveUp = async (result: Result): Promise<Result> => {
      if (this.#policy === 'move') await to.run(FILL, name, placeholder, '0')
      return result
    }
    if (started || this.#policy === 'drop') {
      await from.run(DROP, oldName, '1')
      return giveUp('dropped')
    }
    if (this.#policy === 'leave') return 'unmoved'

    const conversion = convert(hash, placeholder.slice(0, -1), await this.#nowMs(from))
    if (conversion._tag !== 'Converted') return giveUp(conversion._tag === 'Leased' ? 'busy' : 'unreadable')
    // The names may be on different nodes. Deleting first makes an interruption cost a miss, and no wrong value.
    const ttl = (await from.run(REPLACE, oldName, fingerprintOf(hash))) as number | null
    if (ttl === null) return giveUp('busy')
    const filled = await to.run(FILL, name, placeholder, String(ttl), ...conversion.parts)
    return conversion.parts.length === 0 ? 'expired' : filled ? 'moved' : 'dropped'
  }

  async #hasStarted(): Promise<boolean> {
    return (await this.#servers.of(this.#startedKey).send('exists', this.#startedKey)) === 1
  }

  #nowMs(server: Server): Promise<number> {
    const nowMs = this.#clocks.get(server) ?? server.nowMs()
    this.#clocks.set(server, nowMs)
    return nowMs
  }
}
