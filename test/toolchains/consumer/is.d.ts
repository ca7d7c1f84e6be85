// `is<T>()(value)` compiles only if the value has exactly that type. It is global, so it needs no import in any module mode.
type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false
declare function is<Expected>(): <Actual>(
  actual: Actual,
  ...mismatch: Same<Actual, Expected> extends true ? [] : [never]
) => void
