// The database's load over time: a panel for each stampede, each on its own linear scale from zero.
import { median } from '../measure.js'
import { STYLE, text } from '../report/chart.js'
import { meanQueries } from './figures.js'
import { CONTENDERS } from './settings.js'

const [WIDTH, MARGIN, PANEL_WIDTH, PANEL_HEIGHT] = [880, 24, 428, 210]
const [AXIS_WIDTH, PLOT_WIDTH, PLOT_HEIGHT, TOP] = [34, 364, 140, 72]
const STEP_MS = 200

/** The lines differ in dashes as well as colour. */
const LINES = `
  .line { fill: none; stroke-width: 1.75; stroke-linejoin: round }
  .of-freshet { stroke: #0a7ea4; stroke-width: 2.5 } .of-bentocache { stroke: #d4760a }
  .of-cache-manager { stroke: #8250df; stroke-dasharray: 6 3 }
  .grid { stroke: #8c959f; stroke-opacity: 0.25 } .width { stroke: #8c959f; stroke-dasharray: 2 3 }
  @media (prefers-color-scheme: dark) {
    .of-freshet { stroke: #39b7e0 } .of-bentocache { stroke: #f0a34a } .of-cache-manager { stroke: #b795f5 }
  }`

const path = (kind, points) =>
  `<path class="${kind}" d="M${points.map((point) => point.map((n) => n.toFixed(1)).join(' ')).join('L')}"/>`

/** For each step, the median over the runs of the queries that were running or waiting. */
export const loadOf = (runs, seconds, stepMs) =>
  Array.from({ length: (seconds * 1000) / stepMs }, (_, step) =>
    median(runs.map(({ queries }) => meanQueries(queries, 'askedMs', step * stepMs, (step + 1) * stepMs))),
  )

/** Round numbers from zero, of which the last is at least `most`. */
function ticksUpTo(most) {
  const unit = 10 ** Math.floor(Math.log10(most / 4))
  const step = unit * [1, 2, 5, 10].find((factor) => 4 * factor * unit >= most)
  return Array.from({ length: Math.ceil(most / step) + 1 }, (_, n) => n * step)
}

function panel({ title, seconds, atSecond, runs, fleet }, index) {
  const [left, top] = [MARGIN + (index % 2) * PANEL_WIDTH, TOP + Math.floor(index / 2) * PANEL_HEIGHT]
  const loads = Object.entries(runs).map(([id, seen]) => [id, loadOf(seen, seconds, STEP_MS)])
  const ticks = ticksUpTo(Math.max(fleet.database.width, ...loads.flatMap(([, load]) => load)))
  const x = (second) => left + AXIS_WIDTH + (PLOT_WIDTH * second) / seconds
  const y = (count) => top + 16 + PLOT_HEIGHT * (1 - count / ticks.at(-1))
  const level = (kind, count) =>
    path(
      kind,
      [0, seconds].map((second) => [x(second), y(count)]),
    )
  const line = ([id, load]) =>
    path(
      `line of-${id}`,
      load.map((count, step) => [x(((step + 0.5) * STEP_MS) / 1000), y(count)]),
    )
  return [
    text(left, top, 'strong', atSecond > 0 ? `${title}, at ${atSecond} s` : title),
    ...ticks.flatMap((count) => [
      level('grid', count),
      text(x(0) - 6, y(count) + 4, 'note', `${count}`, 'end'),
    ]),
    ...Array.from({ length: seconds + 1 }, (_, second) =>
      text(x(second), y(0) + 16, 'note', `${second} s`, 'middle'),
    ),
    level('width', fleet.database.width),
    // Freshet's line goes on top.
    ...loads.toReversed().map(line),
  ]
}

export function chart(stampedes, { hardware }) {
  const { fleet, runs } = stampedes[0]
  const height = TOP + Math.ceil(stampedes.length / 2) * PANEL_HEIGHT + 22
  const legend = Object.keys(runs).flatMap((id, n) => {
    const left = 470 + n * 128
    return [
      path(`line of-${id}`, [
        [left, 30],
        [left + 24, 30],
      ]),
      text(left + 30, 34, 'plain', CONTENDERS[id].name),
    ]
  })
  const notes = [
    `${fleet.processes} processes serve ${fleet.rate} requests a second. The database runs ${fleet.database.width} queries at once (dotted line), and the rest wait.`,
    `Medians of ${Object.values(runs)[0].length} runs on ${hardware}. Each panel has its own scale.`,
  ]
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${height}" width="${WIDTH}" height="${height}" role="img">`,
    "<title>The database's load in stampedes, with Freshet and other caches</title>",
    `<style>${STYLE}${LINES}\n</style>`,
    `<rect x="0.5" y="0.5" width="${WIDTH - 1}" height="${height - 1}" rx="8" class="page"/>`,
    text(MARGIN, 34, 'strong', 'Database queries running or waiting; lower is better'),
    ...legend,
    ...stampedes.flatMap(panel),
    ...notes.map((note, row) => text(MARGIN, height - 34 + 17 * row, 'note', note)),
    '</svg>\n',
  ].join('\n')
}
