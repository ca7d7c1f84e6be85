import assert from 'node:assert/strict'
import { readFile, writeFile } from 'node:fs/promises'
import { fileURLToPath } from 'node:url'
import { format, resolveConfig } from 'prettier'
import { chart } from './chart.js'
import { failuresOf } from './judge.js'
import { mainTable, slowerTable, soakResult, stockRatios } from './tables.js'

export const inDocs = (name) => fileURLToPath(new URL(`../../../docs/${name}`, import.meta.url))

export async function replaceBlock(name, markdown) {
  const filepath = inDocs('benchmarks.md')
  const block = new RegExp(`(<!-- ${name} -->)[^]*(<!-- /${name} -->)`)
  const page = await readFile(filepath, 'utf8')
  assert.match(page, block, `docs/benchmarks.md has no ${name} block.`)
  const filled = page.replace(block, (_, open, close) => `${open}\n\n${markdown}\n\n${close}`)
  await writeFile(filepath, await format(filled, { ...(await resolveConfig(filepath)), filepath }))
  console.log(`Wrote the ${name} in ${filepath}`)
}

/** Why a run's results are not fit for the docs, if they are not. */
export function objectionTo(run) {
  if (!run.complete) return 'Only a run without filters or overrides can be published.'
  // A peer that fails is named above the tables, and has no figure in that cell.
  const own = run.cells.filter(({ results }) => results.freshet.error ?? results.baseline?.error)
  return own.flatMap(failuresOf).map((failure) => `A check failed: ${failure}`)[0]
}

/** Writes the tables and the chart from one full run, or the table of a stock run or a soak. */
export async function publish(run) {
  if (run.cells[0].id === 'soak') return replaceBlock('soak', soakResult(run))
  if (run.stock) return replaceBlock('stock', stockRatios(run))
  await writeFile(inDocs('benchmarks.svg'), chart(run))
  await replaceBlock('slower', slowerTable(run))
  return replaceBlock('results', mainTable(run))
}
