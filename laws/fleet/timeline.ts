import type { Fact, History } from './history.js'
import type { Verdict } from './judge.js'
import { partsOf } from './keys.js'
import type { Network } from './scenario.js'
import { ms, nameOf, stateName, valueName } from './wording.js'

const MAX_LINES = 120

type Line = readonly [at: number, text: string]

function linesOf(fact: Fact): Line[] {
  const { start, end } = fact
  switch (fact._tag) {
    case 'Read': {
      const outcome = fact.error
        ? `rejects with ${fact.error}`
        : `gives ${fact.values?.map(valueName).join(', ') || 'up its turn'}`
      const name = nameOf(fact)
      return [
        [start, name],
        [fact.abortedAt ?? Infinity, `${name} is aborted`],
        [end, `${name} ${fact.mode === 'warm' && !fact.error ? 'completes' : outcome}`],
      ]
    }
    case 'Load': {
      const name = nameOf(fact)
      const result = fact.result === 'value' ? `value #${fact.id}, tag ${fact.tag}` : fact.result
      return [
        [start, `${name} begins`],
        [fact.abortedAt ?? Infinity, `${name} is aborted`],
        [end, `${name} ends with ${result}`],
      ]
    }
    case 'Write':
      return [
        [start, nameOf(fact)],
        [end, `${nameOf(fact)} ${fact.error ? `rejects with ${fact.error}` : 'resolves'}`],
      ]
    case 'Watch': {
      const name = nameOf(fact)
      const states = fact.emissions.map((emission): Line => [
        emission.at,
        `${name} gives ${stateName(emission)}`,
      ])
      return fact.stream === 'peek' ? states : [[start, name], ...states, [end, `${name} is ${fact.ending}`]]
    }
    case 'StoreStep':
      return [
        [
          end,
          `  store${fact.primary ? ` ${fact.primary + 1}` : ''}: ${fact.op}(${fact.key ?? fact.resource ?? ''}) ${fact.answer}${fact.commit?.empty ? ', empty' : ''}`,
        ],
      ]
    case 'Circle':
      return [
        [start, `circle #${fact.id}`],
        [end, `circle #${fact.id} ends with ${fact.error}`],
      ]
    case 'Hearing':
      return [[start, `  hears of ${fact.op}(${fact.keys?.join() ?? ''})`]]
    case 'Fault': {
      const losing = fact.since === undefined ? '' : `, back to ${ms(fact.since)}`
      const lasting = end > start && end < Infinity ? ` for ${ms(end - start)}` : ''
      return [[start, `! ${fact.kind}${fact.key === undefined ? '' : `(${fact.key})`}${lasting}${losing}`]]
    }
    case 'Finding':
      return [[start, `! ${fact.message}`]]
  }
}

function concerns(fact: Fact, key: number): boolean {
  const related = (other: number | undefined): boolean =>
    other === undefined || other === key || partsOf(key).includes(other)
  if (fact._tag === 'Read' || fact._tag === 'Hearing') return fact.keys?.some(related) ?? true
  if (fact._tag === 'Write' && (fact.kind === 'invalidateAll' || fact.kind === 'invalidateTag')) return true
  return !('key' in fact) || related(fact.key)
}

const fields = (record: object): string =>
  Object.entries(record)
    .filter(([, value]) => value !== undefined && value !== false)
    .map(([name, value]) => `${name}: ${typeof value === 'object' ? JSON.stringify(value) : String(value)}`)
    .join(', ')

/** The breach, the options, and what happened up to it. */
export function timeline(
  { facts, settings, processes, network = {} as Network }: History,
  { at, message, key }: Verdict,
): string {
  const lines = facts
    .filter((fact) => key === undefined || concerns(fact, key))
    .flatMap((fact) => linesOf(fact).map(([time, text]) => ({ time, text, process: fact.process })))
    .filter(({ time }) => time <= at && time < Infinity)
    .sort((a, b) => a.time - b.time)
    // Of a run of equal lines, such as renewals, the first and the last say it all.
    .filter(
      (line, index, all) =>
        ![all[index - 1], all[index + 1]].every(
          (other) => other?.text === line.text && other.process === line.process,
        ),
    )
  const shown = lines.slice(-MAX_LINES)
  const acting = new Set(shown.map(({ process }) => process))
  return [
    message,
    '',
    fields({ ...settings, ...network }),
    ...processes.flatMap((member, process) => (acting.has(process) ? `p${process}: ${fields(member)}` : [])),
    '',
    ...(lines.length > shown.length ? [`(${lines.length - shown.length} earlier lines)`] : []),
    ...shown.map(
      ({ time, process, text }) =>
        `${ms(time).padStart(9)}  ${(process < 0 ? '' : `p${process}`).padEnd(3)} ${text}`,
    ),
  ].join('\n')
}
