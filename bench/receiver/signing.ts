import { createHmac } from 'node:crypto';

/** Computes both signature headers of a request. The job queue senders send them, and the receiver verifies them. */
export function computeSignatureHeaders(
  secret: string,
  id: string,
  timestamp: string,
  body: Uint8Array,
): { 'x-nextpdf-signature': string; 'webhook-signature': string } {
  const standardKey = Buffer.from(secret.slice('whsec_'.length), 'base64');
  const nextpdf = createHmac('sha256', secret).update(`${timestamp}.`).update(body);
  const standard = createHmac('sha256', standardKey).update(`${id}.${timestamp}.`).update(body);
  return {
    'x-nextpdf-signature': `sha256=${nextpdf.digest('hex')}`,
    'webhook-signature': `v1,${standard.digest('base64')}`,
  };
}
