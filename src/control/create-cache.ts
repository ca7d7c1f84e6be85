import type { Cache, CacheOptions } from '../cache/api/cache.js'
import { createCore } from '../cache/create-core.js'
import { CORE } from '../cache/core.js'
import { auditing } from './audit/auditing.js'
import { Auditor } from './audit/auditor.js'
import { answerQuestions } from './channel/answering.js'
import { reporting } from './report/reporting.js'
import { Switch } from './switch/switch.js'

/** Creates a cache. Without a `store` it runs on one of its own, inside this process. */
export function createCache(options?: CacheOptions): Cache {
  return buildCache(options, 'application')
}

/** The cache of a `command` is no process of the fleet, so it answers no question. */
export function buildCache(options: CacheOptions | undefined, owner: 'application' | 'command'): Cache {
  const { cache, core } = createCore(options)
  const offSwitch = new Switch(core)
  if (owner === 'application') answerQuestions(core, [reporting(core), auditing(core, new Auditor(core))])
  const whole: Cache = {
    ...cache,
    disable: (resource) => offSwitch.disable(resource),
    enable: (resource) => offSwitch.enable(resource),
    stats: () => ({ ...cache.stats(), disabled: offSwitch.state }),
  }
  return Object.assign(whole, { [CORE]: core })
}
