import { execFileSync } from 'node:child_process'
import { mkdtempSync, readFileSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { cleanUp } from './cleanup.js'

/** A self-signed certificate for `localhost` and perhaps an address, and the arguments of a server that takes only TLS. */
export function certificate(address?: string) {
  const folder = mkdtempSync(join(tmpdir(), 'freshet-tls-'))
  cleanUp(() => rmSync(folder, { recursive: true }))
  const [key, cert] = [join(folder, 'key.pem'), join(folder, 'cert.pem')]
  const request = 'req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -subj /CN=localhost'
  const names = address ? ['-addext', `subjectAltName=DNS:localhost,IP:${address}`] : []
  execFileSync('openssl', [...request.split(' '), ...names, '-keyout', key, '-out', cert], { stdio: 'pipe' })
  const files = ['--tls-key-file', key, '--tls-cert-file', cert]
  return {
    ca: readFileSync(cert),
    key: readFileSync(key),
    args: (port: number) => [...`--port 0 --tls-port ${port} --tls-auth-clients no`.split(' '), ...files],
  }
}
