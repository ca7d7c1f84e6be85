import type { RestartLog } from './restart-log.js'

export interface CatchUpHost {
  /** Replaces the node's subscriber, which may not have noticed that its server is gone. It says whether all listen now. */
  resubscribe(address: string): Promise<boolean>
  deliver(message: string): void
  onCaughtUp(): void
}

/** After a restart of Redis, passes on the writes that other sessions have made, so that older copies can be kept. */
export class CatchUp {
  /** Requests wait for this. */
  running: Promise<void> | undefined
  /** Whether the session has been told of every write since the restart. */
  isComplete = false
  readonly #log: RestartLog
  readonly #host: CatchUpHost
  #losses = 0

  constructor(log: RestartLog, host: CatchUpHost) {
    this.#log = log
    this.#host = host
  }

  /** Notices or records may have been lost. */
  noteLoss(): void {
    this.#losses++
    this.isComplete = false
  }

  /** Without `lostBeatAt`, the session keeps no copies, and only logs its writes for the others. */
  start(address: string, lostBeatAt: number | undefined): void {
    const joining = this.#log.join(true)
    const work = lostBeatAt === undefined ? joining : this.#readLog(joining, address, lostBeatAt)
    const running = work.then(() => {
      if (this.running === running) this.running = undefined
    })
    this.running = running
  }

  async #readLog(joining: Promise<void>, address: string, lostBeatAt: number): Promise<void> {
    const [listens] = await Promise.all([this.#host.resubscribe(address), joining])
    const losses = this.#losses
    const missed = listens ? await this.#log.read(lostBeatAt) : undefined
    for (const message of missed ?? []) this.#host.deliver(message)
    this.isComplete = missed !== undefined && losses === this.#losses
    if (this.isComplete) this.#host.onCaughtUp()
  }
}
