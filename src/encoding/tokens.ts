// A value as it is stored. The first line has the shapes of its objects, with tabs between them. The rest is the value's
// tokens in the order of a walk. Text is never escaped, since its length comes first, so reading it is one slice.
//
//   @ to ~ <text>     text of 0 to 62 UTF-16 units    (<n>,<values>        an object of shape n, counted from 0
//   "<length>,<text>  longer text                     <<count>,<items>     an array
//   '<text>           the JSON of ill-formed text     :<count>,<items>     a Map, as keys and values in turn
//   <decimal>,        a number                        ;<count>,<items>     a Set
//   #<text>           NaN, an infinity or -0          %<number>            a Date
//   $<text>           a bigint                        &<text><text>        bytes: their class, and base64
//   + ! ? /           true, false, null, undefined    *<text><data>        a registered type, with its name
//   =<data>           a value that its codec encodes as null or undefined, and that is not missing

export const MAX_VALUE_BYTES = 16 * 1024 * 1024

/** Short text begins with the character whose code is this plus its length. */
export const SHORT_TEXT = 64
export const LONGEST_SHORT_TEXT = 62

/** Whether the stored value is `null` or `undefined`. */
export const isMissing = (text: string): boolean => text === '\n?' || text === '\n/'

/** Keeps data that is `null` or `undefined` from meaning that the value is missing. */
export const present = (text: string): string => (isMissing(text) ? `\n=${text[1]}` : text)
