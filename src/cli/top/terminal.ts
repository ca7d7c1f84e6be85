// Takes a terminal over, and gives it back as it was.
import { emitKeypressEvents, type Key } from 'node:readline'

export type Terminal = Pick<NodeJS.Process, 'stdin' | 'stdout' | 'env' | 'on' | 'off'>

/** The second screen, with no cursor and no wrapping of lines. */
const ENTER = '\x1b[?1049h\x1b[?25l\x1b[?7l'
const LEAVE = '\x1b[?7h\x1b[?25h\x1b[?1049l'
const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const

export const isInteractive = ({ stdout, env }: Terminal): boolean => stdout.isTTY && env.TERM !== 'dumb'

export interface Listener {
  onKey(name: string): void
  onResize(): void
  onQuit(): void
}

export interface Takeover {
  /** It sends only the lines that have changed. */
  draw(lines: readonly string[]): void
  restore(): void
}

export function takeOver(terminal: Terminal, listener: Listener): Takeover {
  const { stdin, stdout } = terminal
  let shown: readonly string[] = []
  const quit = (): void => listener.onQuit()

  function onKey(_: unknown, { name = '', ctrl }: Key): void {
    if (ctrl ? name === 'c' || name === 'd' : name === 'q') quit()
    else if (!ctrl) listener.onKey(name)
  }

  function onResize(): void {
    shown = []
    listener.onResize()
  }

  function restore(): void {
    for (const signal of SIGNALS) terminal.off(signal, quit)
    terminal.off('exit', restore)
    stdout.off('resize', onResize).write(LEAVE)
    if (stdin.isTTY) stdin.off('keypress', onKey).setRawMode(false).pause()
  }

  for (const signal of SIGNALS) terminal.on(signal, quit)
  // An uncaught error is printed after this, and so stays on the screen.
  terminal.on('exit', restore)
  stdout.on('resize', onResize).on('error', quit).write(ENTER)
  if (stdin.isTTY) {
    emitKeypressEvents(stdin)
    stdin.on('keypress', onKey).on('error', quit).setRawMode(true).resume()
  }
  return {
    restore,
    draw(lines) {
      const changes = lines.map((line, row) => (line === shown[row] ? '' : `\x1b[${row + 1}H\x1b[2K${line}`))
      shown = lines
      stdout.write(changes.join(''))
    },
  }
}
