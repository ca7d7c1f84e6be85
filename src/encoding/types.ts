/** Says how to store the instances of a class that its own properties do not describe, such as a `Decimal`. */
export interface TypeCodec {
  // These are methods so that `encode` and `decode` may declare narrower parameters than `unknown`.
  /** Whether the value is of this type. */
  is(value: unknown): boolean
  /** Turns an instance into data that the cache can store. */
  encode(value: unknown): unknown
  /** Makes a new instance from what `encode` returned. */
  decode(data: unknown): unknown
}

/** A construct signature would refuse a class whose constructor is private or protected. */
export interface Class extends NewableFunction {
  readonly prototype: object
}

/** The classes whose instances may be in keys and values, by the name under which they are stored. */
export type Types = Readonly<Record<string, Class | TypeCodec>>
