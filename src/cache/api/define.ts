// How `define` infers the type of a resource from its options.
import type { StandardSchemaV1 } from '@standard-schema/spec'
import type { Decoder } from 'io-ts'
import type { ValueSchema } from '../../encoding/schema.js'
import type { LoadContext, Loaded, LoadManyContext } from './loader.js'
import type { DeepReadonly, Served } from './readonly.js'
import type { CommonOptions } from './resource-options.js'
import type { Resource } from './resource.js'

/** What a loader gives to the schema `S`. */
type Input<S> =
  S extends Decoder<unknown, infer A>
    ? A | DeepReadonly<A> | null | undefined
    : S extends StandardSchemaV1<infer I, unknown>
      ? I | DeepReadonly<I> | null | undefined
      : unknown

/** What readers get when a loader gives `L` to the schema `S`. */
type Output<S, L> =
  S extends Decoder<unknown, infer A>
    ? A | Extract<L, null | undefined>
    : S extends StandardSchemaV1<unknown, infer O>
      ? O | Extract<L, null | undefined>
      : L

/** What `previous` holds, unless the loader says. */
type Previous<S> =
  S extends Decoder<unknown, infer A> ? A : S extends StandardSchemaV1<infer I, unknown> ? I : unknown

/** The output of a Standard Schema that can turn it back into its input, as those of zod 4 can. */
type Encodable<S> = S extends StandardSchemaV1<unknown, infer O> & { readonly safeEncode: unknown }
  ? O
  : never

/** What `set` takes. */
type Settable<S, L> = S extends ValueSchema
  ? NonNullable<Input<S> | Encodable<S>> | Extract<L, null | undefined>
  : L

/** The key of a loader that declares none: any value, or no argument. `unknown` would require an argument. */
export type OptionalKey = {} | null | undefined | void

/**
 * What a loader returns, until TypeScript has looked at it. Functions with a parameter that has no type are
 * checked last, from top to bottom, so a callback above such a loader gets this type, and its error shows the cure.
 */
type NotInferred =
  | { readonly 'Move the loader above this option, or write out the types of the loader': never }
  | null
  | undefined

/** What a loader may return. As a plain union, it would leak `NotInferred` into a loader that ends in `.then()`. */
type Loadable<S> = [S] extends [undefined] ? unknown : Input<S> | NotInferred

/**
 * `T` until `L` is inferred. TypeScript checks the options once before that, and without this it would refuse a
 * callback whose parameters have types, and blame the loader for a wrong or missing option.
 */
type UntilInferred<L, T> = [L, NotInferred] extends [NotInferred, L] ? T : never

/** Like `NoInfer<T>`, which TypeScript 5.0 lacks, and which stays around a union and stops `DeepReadonly`. */
type Hidden<T, F> = [T][F extends unknown ? 0 : never]

type Options<K, A, F extends boolean, L> = CommonOptions<
  Hidden<K, F>,
  Hidden<A, F>,
  F,
  Hidden<UntilInferred<L, CallableFunction>, F>
>

/** Without `Hidden`, an expected resource type would make TypeScript infer that the loader returns readonly values. */
type Result<A, F> = Hidden<Served<A, F>, F>

type Load<K, L, P, F> = (key: K, context: LoadContext<P, Served<P, F>>) => Loaded<L>

/**
 * Defines a resource. `K` is the key, `L` what the loader returns, `S` the schema, `P` the type of `previous` and `F`
 * that of `frozen`. Callbacks take `CK` and `CV`, copies of the key and value types, since typing a callback's
 * parameter ends the inference of each type that it names.
 */
export interface Define {
  /** Defines a resource. The types of its keys and values follow from the loader and the codec. */
  <
    K = OptionalKey,
    L extends Loadable<S> = NotInferred,
    S extends ValueSchema | undefined = undefined,
    P = Previous<S>,
    F extends boolean = true,
    CK = K,
    CV = Output<S, L>,
  >(
    name: string,
    options: {
      /** An io-ts codec or a synchronous Standard Schema, which checks each value. */
      readonly value?: S
      /** Loads the value of a key. Write it above the options that are functions of the value. */
      readonly load: Load<K, L, P, Hidden<F, F>> | UntilInferred<L, CallableFunction>
      readonly loadMany?: undefined
    } & Options<CK, CV, F, L>,
  ): Resource<K, Output<S, L>, Settable<S, L>, Result<Output<S, L>, F>>

  // TypeScript reports the errors of the last signature, so this one accepts either loader.
  /** Defines a resource whose loader takes many keys at once. A key that it leaves out is `undefined`. */
  <
    K = OptionalKey,
    L extends Loadable<S> = NotInferred,
    S extends ValueSchema | undefined = undefined,
    P = Previous<S>,
    F extends boolean = true,
    CK = K,
    CV = Output<S, Exclude<L, Error>> | undefined,
  >(
    name: string,
    options: {
      /** An io-ts codec or a synchronous Standard Schema, which checks each value. */
      readonly value?: S
      // A method, so that its `keys` are not blamed either while `K` is not inferred.
      /** Loads many keys, as a Map to values or errors. Write it above the options that are functions of the value. */
      loadMany?(
        keys: K[],
        context: LoadManyContext<K, P, Served<P, Hidden<F, F>>>,
      ): Loaded<ReadonlyMap<unknown, L | Error | UntilInferred<L, unknown>>>
      /** Loads a key that is read alone. */
      readonly load?: Load<K, L | undefined, P, Hidden<F, F>> | UntilInferred<L, CallableFunction>
    } & Options<CK, CV, F, L> &
      ({ readonly loadMany: unknown } | { readonly load: unknown }),
  ): Resource<
    K,
    Output<S, Exclude<L, Error>> | undefined,
    Settable<S, Exclude<L, Error>> | undefined,
    Result<Output<S, Exclude<L, Error>> | undefined, F>
  >
}
