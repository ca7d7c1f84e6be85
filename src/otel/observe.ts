// Observable instruments, whose values are read from a `stats()` when the SDK collects.
import type { Attributes, BatchObservableResult, Meter, Observable } from '@opentelemetry/api'

type Kind = 'createObservableCounter' | 'createObservableUpDownCounter' | 'createObservableGauge'

export interface Metric<Stats> {
  readonly name: string
  readonly kind: Kind
  readonly unit: string
  readonly description: string
  readonly read: (stats: Stats) => (readonly [value: number, attributes?: Attributes])[]
}

export const COUNTER = 'createObservableCounter'
export const LEVEL = 'createObservableUpDownCounter'
export const GAUGE = 'createObservableGauge'

export const metric = <Stats>(
  name: string,
  kind: Kind,
  unit: string,
  description: string,
  read: Metric<Stats>['read'],
): Metric<Stats> => ({
  name: `freshet.${name}`,
  kind,
  unit,
  description,
  read,
})

/** Returns the function that stops observing. */
export const observeStats = <Stats>(
  source: { stats(): Stats },
  metrics: readonly Metric<Stats>[],
  meter: Meter,
  common: Attributes,
): (() => void) => {
  const instruments = new Map<Observable, Metric<Stats>['read']>(
    metrics.map(({ name, kind, unit, description, read }) => [
      meter[kind](name, { unit, description }),
      read,
    ]),
  )
  const collect = (result: BatchObservableResult): void => {
    const stats = source.stats()
    for (const [instrument, read] of instruments) {
      for (const [value, attributes] of read(stats))
        result.observe(instrument, value, { ...common, ...attributes })
    }
  }
  meter.addBatchObservableCallback(collect, [...instruments.keys()])
  return () => meter.removeBatchObservableCallback(collect, [...instruments.keys()])
}
