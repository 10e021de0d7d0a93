// Runs the pull consumers in their own process, so that their CPU time does not count towards the server's.
import { setTimeout as sleep } from 'node:timers/promises';
import type { PulledDeliveries } from '../../dist/index.js';
import { getMonotonicMs } from './statistics.ts';

export interface ConsumerConfig {
  readonly baseUrl: string;
  readonly tokens: readonly string[];
  /** The consumers start evenly over this time, as independent clients would. */
  readonly rampUpMs: number;
}

const WAIT_MS = 20_000;

async function runConsumer(baseUrl: string, token: string): Promise<never> {
  const postJson = async (route: string, body: object): Promise<unknown> => {
    const response = await fetch(`${baseUrl}/pull/${route}`, {
      method: 'POST',
      headers: { authorization: `Bearer ${token}`, 'content-type': 'application/json' },
      body: JSON.stringify(body),
    });
    if (!response.ok) throw new Error(`/pull/${route} responded with status ${response.status}.`);
    return response.json();
  };
  for (;;) {
    const { items } = (await postJson('receive', { waitMs: WAIT_MS })) as PulledDeliveries;
    if (items.length === 0) continue;
    const receivedAt = getMonotonicMs();
    await postJson('acknowledge', { deliveryIds: items.map(({ deliveryId }) => deliveryId) });
    for (const { body } of items)
      process.send!(receivedAt - (JSON.parse(body) as { data: { sentAt: number } }).data.sentAt);
  }
}

// The requests fail when the server's process exits, which can precede the `disconnect` event.
process.on('unhandledRejection', (error) => {
  setTimeout(() => {
    throw error;
  }, 1000);
});
process.on('disconnect', () => process.exit());
process.once('message', ({ baseUrl, tokens, rampUpMs }: ConsumerConfig) => {
  for (const [index, token] of tokens.entries())
    void sleep((index * rampUpMs) / tokens.length).then(() => runConsumer(baseUrl, token));
});
