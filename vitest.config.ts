import { defaultExclude, defineConfig } from 'vitest/config'

/** These have a command and a configuration of their own. */
const elsewhere = ['test/{bench,browser,hosted,orms,postgres,releases,toolchains}/**']
/** These judge real servers by the real clock, so they run one at a time. */
const timed = ['test/{fleet,outages}/**/*.test.ts', 'test/cli/rehearse.test.ts']
/** These mostly wait for real servers. They can share the machine with each other, but not with the files that need the CPU. */
const redis = ['test/redis/**/*.test.ts']
const cli = ['test/cli/**/*.test.ts']
/** These need much CPU: very large inputs, and the proofs that the laws can fail. */
const large = ['test/core/large.test.ts', 'test/laws/{broken,broken-nested,mutants,real-fleet}.test.ts']

/** The projects run one after another. */
const project = (groupOrder, name, include, exclude, maxWorkers) => ({
  test: {
    name,
    include,
    exclude: [...defaultExclude, ...elsewhere, ...exclude],
    maxWorkers,
    sequence: { groupOrder },
    setupFiles: ['test/support/setup.ts'],
    testTimeout: 60_000,
    hookTimeout: 60_000,
  },
})

// `npm test` runs the first two, and `npm run test:slow` the others.
export default defineConfig({
  test: {
    globalSetup: ['test/support/global-setup.ts'],
    projects: [
      project(
        0,
        'logic',
        ['test/**/*.test.{ts,tsx}', 'laws/**/*.test.ts'],
        [...timed, ...redis, ...cli, ...large],
        '100%',
      ),
      project(1, 'redis', redis, [], 2),
      project(2, 'large', large, [], '100%'),
      project(3, 'timed', timed, [], 1),
      project(4, 'cli', cli, timed, 2),
    ],
  },
})
