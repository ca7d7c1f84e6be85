import { defineConfig } from 'vitest/config'

export default defineConfig({
  test: {
    include: ['test/releases/*.test.ts'],
    globalSetup: ['test/support/global-setup.ts', 'test/releases/release.ts'],
    setupFiles: ['test/support/setup.ts'],
    testTimeout: 60_000,
    hookTimeout: 60_000,
  },
})
