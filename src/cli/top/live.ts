import { afterKey } from './keys.js'
import type { Monitor } from './monitor.js'
import type { Sort } from './order.js'
import { type Position, screen } from './screens.js'
import { takeOver, type Terminal } from './terminal.js'
import { paint } from './text.js'

/** Shows the fleet until the user quits. */
export async function showLive(
  monitor: Monitor,
  terminal: Terminal,
  sort: Sort,
  colored: boolean,
): Promise<void> {
  let position: Position = { screen: 'overview', sort, selected: undefined, cursor: 0 }
  let onQuit!: () => void
  const quit = new Promise<void>((resolve) => (onQuit = resolve))

  function redraw(): void {
    // A terminal that nobody has given a size, as in some containers, reports 0.
    const size = { columns: terminal.stdout.columns || 80, rows: terminal.stdout.rows || 24 }
    takeover.draw(paint(screen(monitor, position, size), colored).split('\n'))
  }

  function onKey(name: string): void {
    position = afterKey(position, name, monitor.snapshot)
    redraw()
  }

  const takeover = takeOver(terminal, { onKey, onResize: redraw, onQuit })
  try {
    redraw()
    await Promise.race([quit, monitor.run(redraw)])
  } finally {
    monitor.stop()
    takeover.restore()
  }
}
