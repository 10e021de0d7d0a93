import { createHmac } from 'node:crypto';
import { Webhook } from 'standardwebhooks';
import type { ReceivedRequest, Receiver } from './receiver.js';

/** Returns `data.n` of each request, which `enqueueEvents` sets to the event's index. */
export const listEventNumbers = (requests: readonly ReceivedRequest[]): number[] =>
  requests.map(({ json }) => json.data.n);

export const listDeliveryIds = (requests: readonly ReceivedRequest[]): string[] =>
  requests.map(({ json }) => json.delivery_id);

/** Returns the delivery id of each request that the receiver has, sorted and including duplicates. */
export const listSortedDeliveryIds = ({ requests }: Receiver): string[] => listDeliveryIds(requests).sort();

/** Verifies both signatures of a request without using this package's code. */
export function expectSigned({ headers, body }: ReceivedRequest, secret: string, standardSecret = secret) {
  const hmac = createHmac('sha256', secret).update(`${headers['x-nextpdf-timestamp']}.`).update(body);
  expect(headers['x-nextpdf-signature']).toBe(`sha256=${hmac.digest('hex')}`);
  new Webhook(standardSecret).verify(body.toString(), headers);
}

/** Asserts that no request arrived sooner after `startedAt` than `perSecond` allows. Machine load cannot fail it. */
export function expectWithinRate(requests: readonly ReceivedRequest[], perSecond: number, startedAt: number) {
  const early = requests.filter(({ time }, n) => time - startedAt < Math.floor(n / perSecond) * 1000);
  expect(early.map(({ time }) => time - startedAt)).toEqual([]);
}
