import { fileURLToPath } from 'node:url'
import { defineConfig } from 'vitest/config'

const installed = (path: string) => fileURLToPath(new URL(`node_modules/${path}`, import.meta.url))

export default defineConfig({
  // An application has one copy of each. Prisma's adapter knows a pool by its class, and Nest a provider.
  resolve: {
    alias: [
      { find: /^pg$/, replacement: installed('pg/esm/index.mjs') },
      { find: /^@nestjs\/(common|core)$/, replacement: installed('@nestjs/$1/index.js') },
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
