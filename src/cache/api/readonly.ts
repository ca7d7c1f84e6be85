// The types of values as readers get them.

type Callable = (...args: never) => unknown

type Opaque = string | number | bigint | boolean | Date | ArrayBuffer | ArrayBufferView | Callable

/** The names of the methods of `A`. `unknown extends` keeps out a property of type `any`, which is data. */
type MethodName<A> = keyof {
  [
    P in keyof A as unknown extends A[P]
      ? never
      : [A[P]] extends [never]
        ? never
        : A[P] extends Callable
          ? P
          : never
  ]: 0
}

/**
 * TypeScript has no test for "is a class". But a function cannot be cached, so a type with a method is a class,
 * and so is one that its public properties do not satisfy, since it has private ones.
 */
type ReadonlyObject<A> = [MethodName<A>] extends [never]
  ? { [P in keyof A]: A[P] } extends A
    ? { readonly [P in keyof A]: DeepReadonly<A[P]> }
    : A
  : A

/** The names of what an array type has besides its elements, such as the `count` of a query's result. */
type ExtraName<A> = Exclude<keyof A, keyof unknown[] | `${number}`>

/** Not written in place: where `A` is known to be an array, TypeScript takes each of its properties for an element. */
type ReadonlyTuple<A> = { readonly [P in keyof A]: DeepReadonly<A[P]> }

/** Only a tuple is mapped: TypeScript would expand a recursive array type, such as that of JSON, without end. */
type ReadonlyList<A extends readonly unknown[]> = A[number][] extends A
  ? readonly DeepReadonly<A[number]>[]
  : [ExtraName<A>] extends [never]
    ? ReadonlyTuple<A>
    : [MethodName<Pick<A, ExtraName<A>>>] extends [never]
      ? readonly DeepReadonly<A[number]>[] & ReadonlyObject<Pick<A, ExtraName<A>>>
      : A

/** `A` with its plain objects, arrays, Maps and Sets readonly at every depth. Class instances keep their type. */
export type DeepReadonly<A> = A extends Opaque
  ? A
  : A extends readonly unknown[]
    ? ReadonlyList<A>
    : A extends ReadonlyMap<infer K, infer V>
      ? Map<K, V> extends A
        ? ReadonlyMap<DeepReadonly<K>, DeepReadonly<V>>
        : A
      : A extends ReadonlySet<infer V>
        ? Set<V> extends A
          ? ReadonlySet<DeepReadonly<V>>
          : A
        : A extends object
          ? ReadonlyObject<A>
          : A

/** What readers get of a value `A`, when the `frozen` option is `F`. */
export type Served<A, F> = [F] extends [false] ? A : DeepReadonly<A>
