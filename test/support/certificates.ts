import { isIP } from 'node:net';
import { generate } from 'selfsigned';

export interface Certificate {
  readonly key: string;
  readonly cert: string;
}

const KEY = { keyType: 'ec', algorithm: 'sha256' } as const;
const DAY_MS = 86_400_000;

// The name is unique, because OpenSSL selects among trusted CAs by name.
const authority = await generate([{ name: 'commonName', value: `Webhook test CA ${process.pid}` }], {
  ...KEY,
  notBeforeDate: new Date(Date.now() - 30 * DAY_MS),
  extensions: [
    { name: 'basicConstraints', cA: true, critical: true },
    { name: 'keyUsage', keyCertSign: true, critical: true },
  ],
});

/** The CA certificate that signs every test certificate, for `egress.ca`. Each test file generates its own. */
export const ca: string = authority.cert;

/** Creates a server certificate that is valid only for `hosts`. */
export async function createCertificate(
  hosts: readonly string[],
  { expired = false } = {},
): Promise<Certificate> {
  const generated = await generate([{ name: 'commonName', value: 'Webhook test receiver' }], {
    ...KEY,
    ca: { key: authority.private, cert: authority.cert },
    notBeforeDate: new Date(Date.now() - 2 * DAY_MS),
    notAfterDate: new Date(Date.now() + (expired ? -1 : 300) * DAY_MS),
    extensions: [
      { name: 'basicConstraints', cA: false },
      {
        name: 'subjectAltName',
        altNames: hosts.map((host) => (isIP(host) ? { type: 7, ip: host } : { type: 2, value: host })),
      },
    ],
  });
  return { key: generated.private, cert: generated.cert };
}

/** Valid for localhost, 127.0.0.1 and ::1. */
export const loopbackCertificate: Certificate = await createCertificate(['localhost', '127.0.0.1', '::1']);
