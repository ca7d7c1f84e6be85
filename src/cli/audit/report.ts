// The result of an audit, for people.
import type { Difference, Request, Tally } from '../../control/audit/question.js'
import { spelled } from '../keys/spelling.js'
import { counted, listed, span } from '../numbers.js'
import type { Outcome } from '../outcome.js'
import { printable, quoted, shellWord } from '../printable.js'
import { table } from '../table.js'
import { type Findings, totalOf } from './findings.js'

const processesText = (count: number): string => counted(count, 'process', 'processes')

function linesOf(resource: string, { key, ageMs, places, placeCount, repaired }: Difference): string[] {
  const paths = places.map(({ path, stored, loaded }) =>
    stored === undefined ? path : `${path}: cached ${stored}, loaded ${loaded}`,
  )
  if (placeCount > places.length) paths.push(`and ${placeCount - places.length} more`)
  return [
    `  ${printable(resource)} ${spelled(key)}, ${span(ageMs)} old${repaired ? ', invalidated' : ''}`,
    ...[...new Set(paths)].map((path) => `    ${printable(path)}`),
  ]
}

function section(title: string, resources: readonly Tally[], confirmed: boolean): string[] {
  const lines = resources.flatMap(({ resource, differences, differing, unconfirmed }) => {
    const shown = differences.filter((each) => each.confirmed === confirmed)
    const rest = (confirmed ? differing : unconfirmed) - shown.length
    const more = rest > 0 ? [`  and ${rest} more of ${printable(resource)}`] : []
    return [...shown.flatMap((each) => linesOf(resource, each)), ...more]
  })
  return lines.length > 0 ? [[title, ...lines].join('\n')] : []
}

/** A path that most differences share may hold something that depends on the process. */
function hintsOf({ resource, differences }: Tally): string[] {
  const paths = differences.flatMap(({ places }) => [...new Set(places.map(({ path }) => path))])
  const countOf = (path: string): number => paths.filter((other) => other === path).length
  const [usual] = paths.toSorted((a, b) => countOf(b) - countOf(a))
  if (usual === undefined || usual === 'value' || countOf(usual) < Math.max(3, differences.length / 2))
    return []
  return [
    `Many values of ${quoted(resource)} differ at ${printable(usual)}. If that is meant to differ, as a host's name is, add --ignore ${shellWord(usual)}`,
  ]
}

/** What was left out, or cannot be judged. */
function notesOf(request: Request, findings: Findings, disabled: string | undefined): string[] {
  const { resources, unable, lost, unfinished, refusing, defined } = findings
  const isWanted = (name: string): boolean => name === (request.resource ?? name)
  const unread = defined.filter(
    (name) =>
      isWanted(name) && !refusing.includes(name) && !resources.some(({ resource }) => resource === name),
  )
  const [replaced, failed] = [totalOf(findings, 'replaced'), totalOf(findings, 'failed')]
  const refused = refusing.filter(isWanted)
  return [
    ...resources.flatMap(({ resource, unstable }) =>
      unstable.length === 0
        ? []
        : `The loader of ${quoted(resource)} gives another result each time, at ${printable(unstable.join(', '))}. The rest of each value was compared.`,
    ),
    ...resources.flatMap(hintsOf),
    replaced > 0 &&
      `Skipped ${counted(replaced, 'value')} that expired or changed in Redis during the check.`,
    failed > 0 && `Skipped ${counted(failed, 'load')} that failed, or whose result would not be cached.`,
    unfinished > 0 && `${counted(unfinished, 'check')} did not finish.`,
    unread.length > 0 &&
      `Nothing was checked of ${listed(unread.map(quoted))}. An audit needs hits of fresh values, and a free load slot.`,
    unread.length > 0 &&
      request.resource !== null &&
      'If only other loaders read it, leave the name out. It is then checked through the values that are built from it.',
    disabled !== undefined &&
      `Caching is disabled for ${disabled}, and for what is built from it, so that was not checked.`,
    refused.length > 0 && `\`audit: false\` leaves out ${listed(refused.map(quoted))}.`,
    unable > 0 && `${processesText(unable)} could not take part.`,
    lost > 0 && `${processesText(lost)} stopped answering.`,
  ].filter((note) => note !== false)
}

function conclusionOf(request: Request, findings: Findings): string {
  const [checked, differing] = [totalOf(findings, 'checked'), totalOf(findings, 'differing')]
  const done = `Made ${counted(checked, 'check')} in ${processesText(findings.processes)}.`
  if (differing === 0)
    return `${done} ${totalOf(findings, 'unconfirmed') > 0 ? 'No difference is confirmed.' : 'No value differs.'}`
  const found = `${done} ${counted(differing, 'value')} ${differing === 1 ? 'differs' : 'differ'}.`
  if (!request.repair) return `${found} --repair invalidates what it finds.`
  const unrepaired = totalOf(findings, 'unrepaired')
  if (unrepaired > 0)
    return `${found} ${unrepaired} could not be invalidated, because Redis did not take the write.`
  const listings = findings.resources.flatMap(({ differences }) => differences)
  return listings.some(({ confirmed, repaired }) => confirmed && !repaired)
    ? `${found} The repair did not finish. Invalidate the keys that are not marked as invalidated.`
    : `${found} The repair is done, but keys that were not checked may have the same fault.`
}

/** Throws if nothing was checked, or no process stayed to the end, since that shows nothing. */
export function outcomeOf(request: Request, findings: Findings, disabled?: string): Outcome {
  const { processes, resources, unfinished } = findings
  if (processes === 0)
    throw new Error(
      'No process took part, so nothing was checked. A process answers once its cache has connected to this Redis, ' +
        'unless it runs Freshet 0.2.',
    )
  const details = [
    ...section('Values that differ from what their loaders give:', resources, true),
    ...section(
      'Not confirmed, because there was no second load. A timestamp would look the same:',
      resources,
      false,
    ),
    notesOf(request, findings, disabled).join('\n'),
  ].filter(Boolean)
  if (totalOf(findings, 'checked') === 0) {
    const isDefined = request.resource === null || findings.defined.includes(request.resource)
    const reason = isDefined ? '' : ` No running process has defined ${quoted(request.resource ?? '')}.`
    throw new Error([`No value was checked.${reason}`, ...details].join('\n\n'))
  }
  // An equal value has its verdict at once, so the checks that were lost are those that found a difference.
  if (totalOf(findings, 'differing') === 0 && findings.lost === processes)
    throw new Error(
      ['The audit was cut short, and may have missed a difference. Run it again.', ...details].join('\n\n'),
    )
  const rows = resources.map(({ resource, checked, differing }) => [
    printable(resource),
    String(checked),
    String(differing),
  ])
  return {
    ok: totalOf(findings, 'differing') === 0,
    data: { processes, unfinished, resources },
    text: [
      table([['Resource', 'Checked', 'Differ'], ...rows], 'right'),
      ...details,
      conclusionOf(request, findings),
    ].join('\n\n'),
  }
}
