import type { Target } from '../cache.js'
import { withKeyspace } from '../keyspace.js'
import { commandLine } from '../names/check.js'
import { describeDisabled, readSwitch } from '../switch.js'
import { type Finding, ifAllowed, ok, skipped, warn } from './finding.js'

export async function offSwitch(target: Target): Promise<Finding> {
  const positions = await ifAllowed(withKeyspace(target.url, (keyspace) => readSwitch(keyspace, target)))
  if (!positions) return skipped('Redis refuses to show what is disabled')
  const disabled = describeDisabled(positions)
  if (disabled === undefined) return ok('nothing is disabled')
  const advice = `Each read of these calls the loader. Once the reason is gone, run: ${commandLine('enable', target)}`
  return warn(`disabled: ${disabled}`, advice)
}
