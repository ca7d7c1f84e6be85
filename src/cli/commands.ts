import { audit } from './audit/index.js'
import type { Command } from './command.js'
import { disable } from './disable/index.js'
import { doctor } from './doctor/index.js'
import { enable } from './enable/index.js'
import { inspect } from './inspect/index.js'
import { invalidate } from './invalidate/index.js'
import { migrate } from './migrate/index.js'
import { rehearse } from './rehearse/index.js'
import { top } from './top/index.js'

/** In the order of the help. */
export const commands = new Map<string, Command>([
  ['rehearse', rehearse],
  ['doctor', doctor],
  ['top', top],
  ['audit', audit],
  ['inspect', inspect],
  ['invalidate', invalidate],
  ['disable', disable],
  ['enable', enable],
  ['migrate', migrate],
])
