// Cuts SQL into tokens. Nothing here parses it: PostgreSQL's own plan says what a query reads.

const LETTER = String.raw`A-Za-z_\u0080-\uffff`
const TOKEN = new RegExp(
  [
    String.raw`\s+|--[^\n\r]*|/\*[^]*?\*/`,
    String.raw`[eE]'[^'\\]*(?:(?:''|\\[^])[^'\\]*)*'`,
    String.raw`'[^']*(?:''[^']*)*'|"[^"]*(?:""[^"]*)*"`,
    String.raw`(\$(?:[${LETTER}][${LETTER}\d]*)?\$)[^]*?\1`,
    String.raw`\$\d+|[${LETTER}][${LETTER}\d$]*|\.?\d[\w.]*|::`,
    String.raw`(?:(?!--|/\*)[-+*/<>=~!@#%^&|${'`'}?])+`,
    '[^]',
  ].join('|'),
  'g',
)

/** Joined, they give the text again. */
export const tokensOf = (sql: string): string[] => sql.match(TOKEN) ?? []

export const isSpace = (token: string): boolean => /^(?:\s|--|\/\*)/.test(token)

/** A quote that is not closed, or a comment inside a comment. */
export const isDoubtful = (token: string): boolean =>
  /^['"$]$/.test(token) || (token.startsWith('/*') && token.includes('/*', 2))

export const isLiteral = (token: string): boolean => /^(?:[a-zA-Z]?'|\.?\d|\$\D)/.test(token)

/** The name that an identifier stands for, or the text of a plain string. */
export function unquoted(token: string): string {
  const quote = token.charAt(0)
  if (quote !== '"' && quote !== "'") return token.replace(/[A-Z]+/g, (letters) => letters.toLowerCase())
  return token.slice(1, -1).replaceAll(quote + quote, quote)
}

const isOperator = (token: string): boolean => /^[-+*/<>=~!@#%^&|`?]/.test(token)

/** The names of the functions, operators and casts that the SQL may call. */
export function callsIn(tokens: readonly string[]): string[] {
  const words = tokens.filter((token) => !isSpace(token))
  const isCast = (at: number): boolean =>
    words[at - 1] === '::' || (words[at - 1] === '.' && words[at - 3] === '::')
  return words.filter((word, at) => words[at + 1] === '(' || isOperator(word) || isCast(at)).map(unquoted)
}
