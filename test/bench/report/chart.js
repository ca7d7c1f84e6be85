// The README's chart: a panel of bars for each of four cells, each on its own linear scale from zero.
import { PEERS } from '../roster.js'
import { figureOf, verdictsOf } from './judge.js'
import { METRICS } from './metrics.js'

/** Each cell, and the one contender without Freshet's guarantees that is drawn beside the peers. */
const PANELS = { 'local-hit': 'lru-fetch', 'redis-hit': 'ioredis', 'cold-fill': 'ioredis', zipf: 'dedupe' }

const [WIDTH, MARGIN, PANEL_WIDTH, PANEL_HEIGHT] = [880, 24, 428, 172]
const [LABEL_WIDTH, BAR_WIDTH, ROW_HEIGHT] = [146, 190, 23]

export const STYLE = `
  text { font: 13px system-ui, -apple-system, 'Segoe UI', Helvetica, Arial, sans-serif; fill: #424a53 }
  .strong { font-weight: 600; fill: #1f2328 } .note { font-size: 12px; fill: #656d76 }
  .page { fill: #fff; stroke: #d0d7de } .freshet { fill: #0a7ea4 } .peer { fill: #8c959f }
  .limit { fill: none; stroke: #8c959f }
  @media (prefers-color-scheme: dark) {
    text { fill: #c9d1d9 } .strong { fill: #f0f6fc } .note { fill: #9198a1 }
    .page { fill: #0d1117; stroke: #30363d } .freshet { fill: #39b7e0 } .peer { fill: #6e7681 }
  }`

export const text = (x, y, kind, content, anchor = 'start') =>
  `<text x="${x}" y="${y}" class="${kind}" text-anchor="${anchor}">${content.replace(/[<&]/g, (c) => `&#${c.charCodeAt(0)};`)}</text>`

function panel(cell, index) {
  const [left, top] = [MARGIN + (index % 2) * PANEL_WIDTH, 36 + Math.floor(index / 2) * PANEL_HEIGHT]
  const peers = PEERS.toSorted((a, b) => figureOf(cell, b) - figureOf(cell, a))
  const names = ['freshet', ...peers, PANELS[cell.id]]
  const most = Math.max(...names.map((name) => figureOf(cell, name)))
  const bars = names.flatMap((name, row) => {
    const [x, y] = [left + LABEL_WIDTH, top + 14 + row * ROW_HEIGHT]
    const width = Math.max(1, Math.round((BAR_WIDTH * figureOf(cell, name)) / most))
    const kind = name === 'freshet' ? name : PEERS.includes(name) ? 'peer' : 'limit'
    const weight = name === 'freshet' ? 'strong' : 'plain'
    return [
      text(x - 8, y + 12, weight, cell.results[name].label, 'end'),
      `<rect x="${x}" y="${y}" width="${width}" height="15" rx="2" class="${kind}"/>`,
      text(x + width + 6, y + 12, weight, METRICS.rate.format(figureOf(cell, name))),
    ]
  })
  return [text(left, top, 'strong', `${cell.title}: ${verdictsOf(cell)[0].text}`), ...bars]
}

export function chart({ cells, hardware, versions }) {
  const height = 2 * PANEL_HEIGHT + 56
  const panels = Object.keys(PANELS).map((id) => cells.find((cell) => cell.id === id))
  const notes = [
    `Reads a second of 1 KB rows; longer is better. Medians of one run on ${hardware}, Node ${versions.Node}.`,
    'Hollow bars are not peers: they have one tier only.',
  ]
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${height}" width="${WIDTH}" height="${height}" role="img">`,
    '<title>Reads a second of Freshet and other caches</title>',
    `<style>${STYLE}\n</style>`,
    `<rect x="0.5" y="0.5" width="${WIDTH - 1}" height="${height - 1}" rx="8" class="page"/>`,
    ...panels.flatMap(panel),
    ...notes.map((note, line) => text(MARGIN, height - 34 + 17 * line, 'note', note)),
    '</svg>\n',
  ].join('\n')
}
