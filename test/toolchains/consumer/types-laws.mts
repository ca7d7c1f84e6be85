// Compiled against the installed package. fast-check has one set of types for `import` and another for `require`.
import * as fc from 'fast-check'
import { checkCodecLaws } from 'freshet-cache/laws'
import * as t from 'io-ts'

void checkCodecLaws(t.string, fc.string(), { equals: (a, b) => a.trim() === b.trim() })
// @ts-expect-error These are values, and not an arbitrary.
void checkCodecLaws(t.string, ['a', 'b'])
