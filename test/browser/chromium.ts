import { existsSync } from 'node:fs'
import { delimiter, join } from 'node:path'
import { chromium } from 'playwright-core'

const NAMES = ['chromium', 'chromium-browser', 'google-chrome', 'google-chrome-stable']

/** A name for the loopback address. Unlike 127.0.0.1, it is not a secure context, so it has no Web Locks. */
export const INSECURE_HOST = 'shop.test'

/** Starts the browser that CHROMIUM_PATH names, or else the first on PATH. */
export function launchChromium() {
  const folders = (process.env.PATH ?? '').split(delimiter)
  const executablePath =
    process.env.CHROMIUM_PATH ??
    NAMES.flatMap((name) => folders.map((folder) => join(folder, name))).find((path) => existsSync(path))
  if (!executablePath)
    throw new Error('No Chromium on PATH. Install it (apt-get install chromium) or set CHROMIUM_PATH.')
  const loopback = ['--no-proxy-server', `--host-resolver-rules=MAP ${INSECURE_HOST} 127.0.0.1`]
  return chromium.launch({ executablePath, args: ['--disable-gpu', '--disable-quic', ...loopback] })
}
