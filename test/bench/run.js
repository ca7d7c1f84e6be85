import { startChild } from './child.js'
import { labelOf, ROSTER } from './roster.js'
import { emptyServers } from './servers.js'

export const contendersOf = (cell) => ['freshet', ...(cell.baseline ? ['baseline'] : []), ...cell.others]

/**
 * Runs a cell with a new process for each contender. They prepare together, then work one at a time: a
 * round to warm up, and the rounds that count, each in a different order. One that fails a check drops out.
 */
export async function runCell(cell, names, { stock, profile }) {
  const servers = await emptyServers(cell.store)
  const entrants = names.map((name, index) => {
    const settings = { ...cell, ...ROSTER[name], ...(name === 'baseline' && cell.baseline) }
    const job = {
      ...settings,
      stock,
      // Of one length, as it is part of what a key takes.
      prefix: `shop${index}`,
      ports: servers.length > 0 ? servers.map(({ port }) => port) : undefined,
      // Pipelining holds a lone command back until the end of the tick.
      pipelined: !stock && settings.callers > 1,
    }
    return { name, job, child: startChild(), result: { label: labelOf(name, cell), rounds: [] } }
  })

  async function ask({ child, result }, method, argument) {
    if (result.error !== undefined) return undefined
    return child.call(method, argument).catch((error) => {
      result.error = error.message
      return child.stop()
    })
  }

  try {
    await Promise.all(entrants.map((entrant) => ask(entrant, 'start', entrant.job)))
    for (const entrant of entrants) if (cell.warmUpMs > 0) await ask(entrant, 'round', { ms: cell.warmUpMs })
    for (let round = 0; round < cell.rounds; round++)
      for (let turn = 0; turn < entrants.length; turn++) {
        const entrant = entrants[(round + turn) % entrants.length]
        if (profile) await ask(entrant, 'profileNext', profile)
        const figures = await ask(entrant, 'round', { ms: entrant.job.roundMs })
        if (figures) entrant.result.rounds.push(figures)
      }
  } finally {
    await Promise.all(entrants.map(({ child }) => child.stop()))
  }
  return Object.fromEntries(entrants.map(({ name, result }) => [name, result]))
}
