import { createHmac } from 'node:crypto';
import { Webhook } from 'standardwebhooks';

export const SECRET = `whsec_${Buffer.alloc(32, 7).toString('base64')}`;
export const OTHER_SECRET = `whsec_${Buffer.alloc(32, 9).toString('base64')}`;
export const BODY =
  '{"delivery_id":"d-1","job_id":"job-1","event_type":"job.completed","data":{"z":1, "k":"ü"}}';

export const getUnixSeconds = () => Math.floor(Date.now() / 1000);

// Both functions sign without using the package's code.

export function createStandardHeaders({
  body = BODY,
  secret = SECRET,
  at = getUnixSeconds(),
  id = 'd-1',
} = {}) {
  const signer = new Webhook(secret.startsWith('whsec_') ? secret : Buffer.from(secret).toString('base64'));
  return {
    'webhook-id': id,
    'webhook-timestamp': String(at),
    'webhook-signature': signer.sign(id, new Date(at * 1000), body),
  } as Record<string, string>;
}

export function createNextpdfHeaders({
  body = BODY,
  secret = SECRET,
  at = getUnixSeconds(),
  prefix = 'X-NextPDF',
} = {}) {
  return {
    [`${prefix}-Timestamp`]: String(at),
    [`${prefix}-Signature`]: `sha256=${createHmac('sha256', secret).update(`${at}.${body}`).digest('hex')}`,
  };
}
