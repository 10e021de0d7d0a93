import { createHmac } from 'node:crypto';
import { Webhook } from 'standardwebhooks';
import type { ReceivedRequest } from './receiver.js';

/** Checks `X-NextPDF-Signature` with none of the package's code. */
export function hasValidNextpdfSignature({ headers, body }: ReceivedRequest, secret: string): boolean {
  const hmac = createHmac('sha256', secret).update(`${headers['x-nextpdf-timestamp']}.`).update(body);
  return headers['x-nextpdf-signature'] === `sha256=${hmac.digest('hex')}`;
}

/** Checks `webhook-signature` with the official library. */
export function hasValidStandardSignature({ headers, body }: ReceivedRequest, secret: string): boolean {
  try {
    new Webhook(secret).verify(body, headers);
    return true;
  } catch {
    return false;
  }
}
