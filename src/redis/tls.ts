import { isIP } from 'node:net'
import { checkServerIdentity, type ConnectionOptions } from 'node:tls'

const isName = (host: string): boolean => host !== '' && isIP(host.replace(/^\[|\]$/g, '')) === 0

/** Some services choose the server by the name in the TLS handshake (SNI), and Node does not send one by itself. */
export const tlsTo = (host: string): ConnectionOptions => (isName(host) ? { servername: host } : {})

/** Some Clusters name their nodes by address. They then route by, and certify, the name that clients start from. */
export const tlsToNode = (node: string, start: string): ConnectionOptions => ({
  ...tlsTo(isName(node) ? node : start),
  checkServerIdentity: (name, certificate) =>
    checkServerIdentity(name, certificate) &&
    checkServerIdentity(node, certificate) &&
    checkServerIdentity(start, certificate),
})
