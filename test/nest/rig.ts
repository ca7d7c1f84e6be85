import type { ModuleMetadata } from '@nestjs/common'
import { Test } from '@nestjs/testing'
import { FreshetModule, type FreshetModuleOptions } from '../../src/nest/index.js'
import { cleanUp } from '../support/index.js'

export const MINUTE = { freshFor: '1m' } as const

/** An application that has not begun its hooks, and what it logs. */
export async function build({ imports = [], ...rest }: ModuleMetadata, options?: FreshetModuleOptions) {
  const logged: string[] = []
  const log = (message: unknown) => void logged.push(String(message))
  const app = await Test.createTestingModule({
    imports: [...imports, FreshetModule.forRoot(options)],
    ...rest,
  })
    .setLogger({ log() {}, warn: log, error: log })
    .compile()
  cleanUp(() => app.close().catch(() => {}))
  return Object.assign(app, { logged })
}

export async function start(metadata: ModuleMetadata, options?: FreshetModuleOptions) {
  return (await build(metadata, options)).init()
}

/** The instance of an application's only provider. */
export async function provide<A>(type: new () => A, options?: FreshetModuleOptions) {
  return (await start({ providers: [type] }, options)).get<A, A>(type)
}
