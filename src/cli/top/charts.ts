// Six small charts over time, of the fleet or of one resource.
import type { Figures } from './figures.js'
import { amount, loadTime, percent, sparkline } from './format.js'
import type { Series } from './monitor.js'
import { type Line, padded, span, type Tone } from './text.js'

const LABEL_CELLS = 8
const FIGURE_CELLS = 6
const GAP = '  '
const LEAST_CHART_CELLS = 8

interface Chart {
  readonly label: string
  readonly of: keyof Figures
  readonly format: (figure: number | null) => string
  readonly top?: number
  /** The tone of a figure that should be 0. */
  readonly trouble?: Tone
}

const CHARTS: readonly Chart[] = [
  { label: 'reads/s', of: 'readsPerSecond', format: amount },
  { label: 'loads/s', of: 'loadsPerSecond', format: amount },
  { label: 'queue', of: 'queuedLoads', format: amount, trouble: 'warn' },
  { label: 'hits', of: 'hitRatio', format: percent, top: 1 },
  { label: 'load p95', of: 'loadP95Ms', format: loadTime },
  { label: 'errors/s', of: 'errorsPerSecond', format: amount, trouble: 'bad' },
]

function chartOf(
  { label, of, format, top, trouble }: Chart,
  now: Figures,
  series: Series,
  cells: number,
): Line {
  const figures = series.map((each) => each?.[of])
  const hasTrouble = figures.slice(-cells).some(Boolean)
  return [
    padded(span(label, 'dim'), LABEL_CELLS, 'left'),
    padded(span(format(now[of]), trouble && now[of] ? trouble : 'bold'), FIGURE_CELLS, 'right'),
    span(` ${sparkline(figures, cells, top)}`, !trouble ? 'chart' : hasTrouble ? trouble : 'dim'),
  ]
}

/** With at most `mostAcross` in a line. */
export function charts(now: Figures, series: Series, width: number, mostAcross: number): Line[] {
  const cellsAt = (across: number): number =>
    Math.floor((width + GAP.length) / across) - LABEL_CELLS - FIGURE_CELLS - 1 - GAP.length
  const across = [3, 2].find((count) => count <= mostAcross && cellsAt(count) >= LEAST_CHART_CELLS) ?? 1
  const all = CHARTS.map((chart) => chartOf(chart, now, series, Math.max(1, cellsAt(across))))
  return Array.from({ length: all.length / across }, (_, row) =>
    all
      .slice(row * across, (row + 1) * across)
      .flatMap((chart, index) => (index > 0 ? [span(GAP), ...chart] : chart)),
  )
}
