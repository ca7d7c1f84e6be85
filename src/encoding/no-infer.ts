/** TypeScript has its own only from 5.4. */
export type NoInfer<T> = [T][T extends unknown ? 0 : never]
