// Figures in a few characters each.

type Figure = number | null | undefined

export const NOTHING = '–'
/** A full block would touch the chart above it. */
const LEVELS = '▁▂▃▄▅▆▇'
const EIGHTHS = ' ▏▎▍▌▋▊▉'

/** In the first unit that leaves it under 1,000. */
function inUnits(figure: number, units: readonly string[], step: number): string {
  const [unit = '', ...larger] = units
  if (figure >= 999.5 && larger.length > 0) return inUnits(figure / step, larger, step)
  return `${figure < 9.95 ? Number(figure.toFixed(1)) : Math.round(figure)}${unit}`
}

/** A rate that is above 0 never shows as 0. */
export const amount = (figure: Figure): string =>
  figure == null ? NOTHING : figure > 0 && figure < 0.05 ? '<0.1' : inUnits(figure, ['', 'k', 'M', 'G'], 1000)

export const size = (bytes: Figure): string =>
  bytes == null ? NOTHING : inUnits(bytes, [' B', ' KiB', ' MiB', ' GiB', ' TiB'], 1024)

export const loadTime = (ms: Figure): string => (ms == null ? NOTHING : inUnits(ms, ['ms', 's'], 1000))

/** Only all is 100%, and only none is 0%. */
export function percent(ratio: Figure): string {
  if (ratio == null) return NOTHING
  if (ratio > 0 && ratio < 0.005) return '<1%'
  if (ratio > 0.99 && ratio < 1) return `${Math.floor(ratio * 1000) / 10}%`
  return `${Math.round(ratio * 100)}%`
}

const AGES = [
  ['d', 86_400_000],
  ['h', 3_600_000],
  ['m', 60_000],
] as const

export function age(ms: Figure): string {
  if (ms == null) return NOTHING
  const [unit, unitMs] = AGES.find(([, length]) => ms >= 2 * length) ?? ['s', 1000]
  return `${Math.floor(ms / unitMs)}${unit}`
}

/** The latest figures, on a scale from 0 to `top` or their largest. Only 0 is the lowest level, and no figure is a gap. */
export function sparkline(figures: readonly Figure[], cells: number, top?: number): string {
  const shown = figures.slice(-cells)
  const largest = top ?? Math.max(...shown.map((figure) => figure ?? 0))
  const levelOf = (figure: number): number =>
    figure === 0 ? 0 : Math.max(1, Math.round((figure / largest) * (LEVELS.length - 1)))
  return shown
    .map((figure) => (figure == null ? ' ' : LEVELS.charAt(levelOf(figure))))
    .join('')
    .padStart(cells)
}

export function bar(ratio: number, cells: number): string {
  const eighths = Math.max(1, Math.round(ratio * cells * 8))
  return ('█'.repeat(Math.floor(eighths / 8)) + EIGHTHS.charAt(eighths % 8)).trimEnd()
}
