// What the core's checks ask of a store, answered without a write. Each thing is read once, so all verdicts agree.
import { isReply } from '../../redis/errors.js'
import { historyInHead, tagTableKey } from '../../redis/records/format.js'
import { CHECK_TAGS } from '../../redis/scripts/tags.js'
import type { History, Session, Tagging } from '../../store/port.js'
import { type Keyspace, pagesOf } from '../keyspace.js'
import { messageOf } from '../outcome.js'
import { type Address, keyAt, type Outline, outlinesOf } from '../records.js'

/** A tagging with one tag, or with none. Only its checkpoint can fail the second kind. */
type Question = readonly [checkpoint: string, tags: readonly string[]]

export type TagCheck =
  | { readonly status: 'valid' }
  | { readonly status: 'invalidated'; readonly tags: readonly string[] }
  /** The table that the value was loaded under is gone, or no longer reaches back to it. */
  | { readonly status: 'lost' }
  | { readonly status: 'unchecked'; readonly reason: string }

const questionsOf = ({ checkpoint, tags }: Tagging): Question[] => [
  [checkpoint, []],
  ...tags.map((tag): Question => [checkpoint, [tag]]),
]

export class Snapshot {
  /** Why tags cannot be checked, if Redis has refused. They then count as valid. */
  tagsRefused: string | undefined
  readonly #keyspace: Keyspace
  readonly #stem: string
  readonly #outlines = new Map<string, Outline | undefined>()
  /** By the JSON of the question. */
  readonly #validTags = new Map<string, boolean>()

  constructor(keyspace: Keyspace, stem: string) {
    this.#keyspace = keyspace
    this.#stem = stem
  }

  async readRecords(addresses: readonly Address[]): Promise<void> {
    const keys = new Set(addresses.map((address) => keyAt(this.#stem, address)))
    const unread = [...keys].filter((key) => !this.#outlines.has(key))
    const outlines = await outlinesOf(this.#keyspace, unread)
    unread.forEach((key, index) => this.#outlines.set(key, outlines[index]))
  }

  /** Of a record that has been read. */
  outlineAt(address: Address): Outline | undefined {
    return this.#outlines.get(keyAt(this.#stem, address))
  }

  async histories(keys: Parameters<Session['history']>[0]): Promise<History[]> {
    await this.readRecords(keys)
    return keys.map((key) => {
      const { head = '', nowMs = 0 } = this.outlineAt(key) ?? {}
      return historyInHead(head, key.version, nowMs * 1000)
    })
  }

  async tagChecks(taggings: readonly Tagging[]): Promise<TagCheck[]> {
    const questions = new Set(taggings.flatMap(questionsOf).map((question) => JSON.stringify(question)))
    for (const page of pagesOf([...questions].filter((question) => !this.#validTags.has(question)))) {
      const answers = this.tagsRefused === undefined ? await this.#askTable(page) : []
      answers.forEach((valid, index) => this.#validTags.set(page[index] as string, valid))
    }
    return taggings.map((tagging): TagCheck => {
      if (this.tagsRefused !== undefined) return { status: 'unchecked', reason: this.tagsRefused }
      const [ofCheckpoint, ...ofTags] = questionsOf(tagging).map((each) =>
        this.#validTags.get(JSON.stringify(each)),
      )
      if (!ofCheckpoint) return { status: 'lost' }
      const tags = tagging.tags.filter((_, index) => !ofTags[index])
      return tags.length === 0 ? { status: 'valid' } : { status: 'invalidated', tags }
    })
  }

  /** The store's own script judges. Without a table it would make one, which read-only mode stops. */
  async #askTable(questions: readonly string[]): Promise<boolean[]> {
    const table = tagTableKey(this.#stem.slice(0, -1))
    try {
      const reply = await this.#keyspace.at(table, (client) =>
        client.eval_ro(CHECK_TAGS, 1, table, '', 0, `[${questions.join(',')}]`),
      )
      return (reply as [string, string])[1].split(',').map((word) => word !== 'x')
    } catch (error) {
      if (/read-only script/.test(messageOf(error))) return questions.map(() => false)
      if (!isReply(error)) throw error
      this.tagsRefused = messageOf(error)
      return []
    }
  }
}
