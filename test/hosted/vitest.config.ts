import { defineConfig } from 'vitest/config'

// These tests mostly wait for failovers and timeouts, so two files run at a time.
export default defineConfig({
  test: {
    include: ['test/hosted/*.test.ts'],
    globalSetup: ['test/support/global-setup.ts'],
    setupFiles: ['test/support/setup.ts'],
    testTimeout: 60_000,
    hookTimeout: 60_000,
    maxWorkers: 2,
  },
})
