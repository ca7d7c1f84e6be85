import type { Commands } from './commands.js'

/** What `INFO` says about a server. Some services forbid that command, and nothing is then known. */
export class ServerInfo {
  readonly text: string

  constructor(text: string) {
    this.text = text
  }

  static async of(commands: Commands): Promise<ServerInfo> {
    return new ServerInfo(String(await commands.send('info', ['all']).catch(() => '')))
  }

  /** It changes when the server restarts. */
  get runId(): string | undefined {
    return this.#field('run_id')
  }

  /** The least time for which it has run. */
  get uptimeMs(): number {
    return 1000 * (Number(this.#field('uptime_in_seconds') ?? Infinity) - 1)
  }

  /** Whether it has taken no data from a file or from another server. */
  get startedEmpty(): boolean {
    const wasReplica = /[^0]/.test(this.#field('master_replid2') ?? '?')
    return (
      !wasReplica && this.#field('rdb_last_load_keys_loaded') === '0' && this.#field('aof_enabled') === '0'
    )
  }

  /** Whether it has evicted keys, or been flushed, since it started. */
  get hasDroppedKeys(): boolean {
    return Number(this.#field('evicted_keys')) > 0 || /^cmdstat_flush/m.test(this.text)
  }

  #field(name: string): string | undefined {
    return new RegExp(`^${name}:(\\S+)`, 'm').exec(this.text)?.[1]
  }
}
