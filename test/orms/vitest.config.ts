import { fileURLToPath } from 'node:url'
import { defineConfig } from 'vitest/config'

export default defineConfig({
  // An application has one copy of pg, and Prisma's adapter knows a pool by its class.
  resolve: {
    alias: [
      { find: /^pg$/, replacement: fileURLToPath(new URL('node_modules/pg/esm/index.mjs', import.meta.url)) },
    ],
  },
  test: {
    include: ['test/orms/*.test.ts'],
    globalSetup: ['test/support/global-setup.ts', 'test/orms/generate.ts'],
    setupFiles: ['test/support/setup.ts'],
    testTimeout: 60_000,
    hookTimeout: 60_000,
  },
})
