// Keys, names and values are other people's text, which must not steer the operator's terminal.

const UNPRINTABLE = /[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]/gu

const escaped = (char: string): string =>
  char.replace(/[^]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`)

/** The text on one line, with control codes and invisible characters as escapes. */
export const printable = (text: string): string => text.replace(UNPRINTABLE, escaped)

export const quoted = (text: string): string => printable(JSON.stringify(text))

/** The text as one argument of a command that can be pasted into a shell. */
export const shellWord = (text: string): string =>
  /^[\w.:/@%+=,-]+$/.test(text) ? text : `'${printable(text).replaceAll("'", `'\\''`)}'`
