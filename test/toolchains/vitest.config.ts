import { defineConfig } from 'vitest/config'

export default defineConfig({
  test: {
    include: ['test/toolchains/*.test.ts'],
    globalSetup: ['test/support/global-setup.ts', 'test/toolchains/global-setup.ts'],
    setupFiles: ['test/support/setup.ts'],
    testTimeout: 300_000,
    hookTimeout: 300_000,
    maxWorkers: '100%',
  },
})
