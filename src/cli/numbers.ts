// Counts, lists and durations for people.

export const counted = (count: number, one: string, many = `${one}s`): string =>
  `${count.toLocaleString('en')} ${count === 1 ? one : many}`

export const listed = (names: readonly string[]): string => new Intl.ListFormat('en').format(names)

const UNITS = [
  ['d', 86_400_000],
  ['h', 3_600_000],
  ['min', 60_000],
  ['s', 1000],
] as const

export function span(ms: number): string {
  if (ms === Infinity) return 'unlimited'
  const [unit, unitMs] = UNITS.find(([, length]) => ms >= length) ?? ['ms', 1]
  return `${Number((Math.max(0, ms) / unitMs).toFixed(1))} ${unit}`
}
