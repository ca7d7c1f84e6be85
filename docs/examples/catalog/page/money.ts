export const MAX_CENTS = 1_000_000

const euros = new Intl.NumberFormat('en', { style: 'currency', currency: 'EUR' })

export const formatCents = (cents: number) => euros.format(cents / 100)

/**
 * Reads "12.50", "12,50", "12€50", "€1,250.00" or "1 250,00". It refuses "1,250" and "1.250", which mean different prices
 * in different countries. An `<input type="number">` is not used, because it may silently drop a comma.
 */
export function parseCents(text: string): number | undefined {
  const plain = text
    .trim()
    // The sign stands before the number, after it, or in place of the decimal point.
    .replace(/^€\s*|\s*€$|\s?€\s?(?=(\d\d)$)/, (_sign, decimals) => (decimals ? '.' : ''))
    // A space can only separate thousands. A comma or a point does so if the other one follows.
    .replace(/^(\d{1,3})(?:\s(?=\d{3}\b)|,(?=\d{3}\.)|\.(?=\d{3},))/, '$1')
  const [, whole = '', part = ''] = /^(\d*)(?:[.,](\d{0,2}))?$/.exec(plain) ?? []
  if (whole + part === '') return undefined
  const cents = Number(whole + part.padEnd(2, '0'))
  return cents <= MAX_CENTS ? cents : undefined
}
