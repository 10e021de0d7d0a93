import type { Format } from '../api/types.js';

type Signature = Format['signatures'][number];
type Scheme = Exclude<Signature['scheme'], 'custom'>;

/** JavaScript expressions that read the scheme's headers. */
type HeaderExpressions = Record<'signature' | 'timestamp' | 'id', string>;

const AGE_CHECK = '  if (!(Math.abs(Date.now() / 1000 - timestamp) <= 300)) return false;';

const COMPARISON = `
function isEqual(received, expected) {
  const [first, second] = [Buffer.from(received), Buffer.from(expected)];
  return first.length === second.length && timingSafeEqual(first, second);
}
`;

const FUNCTION_BODIES: Record<Scheme, (headers: HeaderExpressions) => string> = {
  nextpdf: ({ signature, timestamp }) => `  const timestamp = ${timestamp};
${AGE_CHECK}
  const hmac = createHmac('sha256', secret).update(timestamp + '.').update(body);
  return isEqual(${signature}, 'sha256=' + hmac.digest('hex'));`,

  github: ({ signature }) => `  const hmac = createHmac('sha256', secret).update(body);
  return isEqual(${signature}, 'sha256=' + hmac.digest('hex'));`,

  stripe: ({ signature }) => `  const items = (${signature}).split(',');
  const timestamp = items.find((item) => item.startsWith('t='))?.slice(2);
${AGE_CHECK}
  const hmac = createHmac('sha256', secret).update(timestamp + '.').update(body);
  const expected = 'v1=' + hmac.digest('hex');
  return items.some((item) => isEqual(item, expected));`,

  standard: ({ signature, timestamp, id }) => `  const id = ${id};
  const timestamp = ${timestamp};
${AGE_CHECK}
  const key = secret.startsWith('whsec_') ? Buffer.from(secret.slice(6), 'base64') : secret;
  const hmac = createHmac('sha256', key).update(id + '.' + timestamp + '.').update(body);
  const expected = 'v1,' + hmac.digest('base64');
  return (${signature}).split(' ').some((item) => isEqual(item, expected));`,

  ed25519: ({ signature, timestamp, id }) => `  const id = ${id};
  const timestamp = ${timestamp};
${AGE_CHECK}
  const x = Buffer.from(publicKey.slice('whpk_'.length), 'base64').toString('base64url');
  const key = createPublicKey({ format: 'jwk', key: { kty: 'OKP', crv: 'Ed25519', x } });
  const content = Buffer.concat([Buffer.from(id + '.' + timestamp + '.'), body]);
  return (${signature})
    .split(' ')
    .filter((item) => item.startsWith('v1a,'))
    .slice(0, 2)
    .some((item) => verify(null, content, key, Buffer.from(item.slice(4), 'base64')));`,
};

/** Returns a Node.js module that verifies this signature, or `undefined` for the sender's own scheme. */
export function buildVerificationSample({
  scheme,
  header,
  timestampHeader,
  idHeader,
}: Signature): string | undefined {
  if (scheme === 'custom') return undefined;
  const readHeader = (name: string | null): string => `headers[${JSON.stringify(name?.toLowerCase())}] ?? ''`;
  const usesKeyPair = scheme === 'ed25519';
  const body = FUNCTION_BODIES[scheme]({
    signature: readHeader(header),
    timestamp: readHeader(timestampHeader),
    id: readHeader(idHeader),
  });
  return `import { ${usesKeyPair ? 'createPublicKey, verify' : 'createHmac, timingSafeEqual'} } from 'node:crypto';

// body is the raw request body as a Buffer. Header names are in lower case.
export function isAuthentic(body, headers, ${usesKeyPair ? 'publicKey' : 'secret'}) {
${body}
}
${usesKeyPair ? '' : COMPARISON}`;
}
