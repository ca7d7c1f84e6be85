// Lines of coloured text that fit a terminal's cells.
import { printable } from '../printable.js'

const CODES = { plain: '', bold: '1', dim: '2', bad: '31', good: '32', warn: '33', chart: '36' }
export type Tone = keyof typeof CODES

export interface Span {
  readonly text: string
  readonly tone: Tone
}
export type Line = readonly Span[]

const WIDE =
  /\p{Emoji_Presentation}|\uFE0F|[\u1100-\u115F\u2E80-\u303E\u3041-\uA4CF\uAC00-\uD7A3\uF900-\uFAFF\uFE30-\uFE6F\uFF00-\uFF60\uFFE0-\uFFE6\u{20000}-\u{3FFFD}]/u
/** ASCII and the signs that the screens use, each of which takes one cell. */
const NARROW = /^[ -~·–…›↑↓▁-▏]*$/

const segmenter = new Intl.Segmenter()

/** Names come from other processes, so every text is made safe here. */
export const span = (text: string, tone: Tone = 'plain'): Span => ({ text: printable(text), tone })

const signsOf = (text: string): string[] => Array.from(segmenter.segment(text), ({ segment }) => segment)

export const widthOf = (text: string): number =>
  NARROW.test(text)
    ? text.length
    : signsOf(text).reduce((cells, sign) => cells + (WIDE.test(sign) ? 2 : 1), 0)

export const widthOfLine = (line: Line): number => line.reduce((cells, { text }) => cells + widthOf(text), 0)

/** As many of the first signs as fit. */
function within(signs: readonly string[], cells: number): string[] {
  let left = cells
  return signs.filter((sign) => (left -= widthOf(sign)) >= 0)
}

/** Cuts out the middle, since long names tend to differ at their ends. */
export function shortened(text: string, cells: number): string {
  if (widthOf(text) <= cells) return text
  const signs = signsOf(text)
  const start = within(signs, Math.floor((cells - 1) / 2)).join('')
  const end = within(signs.reverse(), cells - 1 - widthOf(start)).reverse()
  return `${start}…${end.join('')}`
}

export function padded({ text, tone }: Span, cells: number, align: 'left' | 'right'): Span {
  const shown = shortened(text, cells)
  const padding = ' '.repeat(Math.max(0, cells - widthOf(shown)))
  return { text: align === 'left' ? shown + padding : padding + shown, tone }
}

/** Cuts off the end of a line that is too wide. */
export function clipped(line: Line, cells: number): Line {
  if (widthOfLine(line) <= cells) return line
  let left = cells - 1
  const kept = line.map(({ text, tone }) => {
    const part = within(signsOf(text), left).join('')
    left -= widthOf(text)
    return { text: part, tone }
  })
  return [...kept, span('…', 'dim')]
}

/** Breaks a text between its words. Later lines are indented. */
export function wrapped({ text, tone }: Span, cells: number): Line[] {
  const lines: string[] = []
  for (const word of text.split(' ')) {
    const longer = `${lines.at(-1)} ${word}`
    if (lines.length === 0) lines.push(word)
    else if (widthOf(longer) <= cells) lines[lines.length - 1] = longer
    else lines.push(`  ${word}`)
  }
  return lines.map((line) => [{ text: line, tone }])
}

export function paint(lines: readonly Line[], colored: boolean): string {
  const painted = ({ text, tone }: Span): string =>
    colored && tone !== 'plain' && text.trim() !== '' ? `\x1b[${CODES[tone]}m${text}\x1b[0m` : text
  return lines.map((line) => line.map(painted).join('').trimEnd()).join('\n')
}
