import { defaultExclude, defineConfig } from 'vitest/config'

/** These judge real servers by the real clock, so they run one at a time, after the files that need the CPU. */
const timed = ['test/{fleet,outages}/**/*.test.ts', 'test/cli/rehearse.test.ts']
/** These mostly wait for real servers. They can share the machine with each other, but not with the files that need the CPU. */
const waiting = ['test/{redis,cli}/**/*.test.ts']

const shared = { setupFiles: ['test/support/setup.ts'], testTimeout: 60_000, hookTimeout: 60_000 }

export default defineConfig({
  test: {
    globalSetup: ['test/support/global-setup.ts'],
    projects: [
      {
        test: {
          ...shared,
          name: 'logic',
          include: ['test/**/*.test.{ts,tsx}', 'laws/**/*.test.ts'],
          exclude: [
            ...defaultExclude,
            'test/{bench,browser,hosted,orms,postgres,releases,toolchains}/**',
            ...timed,
            ...waiting,
          ],
          maxWorkers: '100%',
          sequence: { groupOrder: 0 },
        },
      },
      {
        test: {
          ...shared,
          name: 'waiting',
          include: waiting,
          exclude: timed,
          maxWorkers: 2,
          sequence: { groupOrder: 2 },
        },
      },
      { test: { ...shared, name: 'timed', include: timed, maxWorkers: 1, sequence: { groupOrder: 1 } } },
    ],
  },
})
