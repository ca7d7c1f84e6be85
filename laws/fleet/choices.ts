import fc from 'fast-check'

// A choice that is listed twice is twice as likely.
export const among = fc.constantFrom
export const rarely = <A>(arbitrary: fc.Arbitrary<A>, oneIn: number): fc.Arbitrary<A | undefined> =>
  fc.oneof({ arbitrary: fc.constant(undefined), weight: oneIn - 1 }, { arbitrary, weight: 1 })
export const weighted = <A>(...choices: readonly (readonly [number, fc.Arbitrary<A>])[]): fc.Arbitrary<A> =>
  fc.oneof(...choices.map(([weight, arbitrary]) => ({ weight, arbitrary })))
