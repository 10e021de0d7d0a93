// Runs the code blocks of docs/migrating.md.
import { createHmac } from 'node:crypto';
import { mkdtempDisposableSync, readFileSync, writeFileSync } from 'node:fs';
import { stripTypeScriptTypes } from 'node:module';
import { resolve } from 'node:path';
import { createReceiver, createTestApp, describeEachStore } from '../support/app.js';
import { range } from '../support/fixtures.js';
import { NON_ASCII_DATA } from '../support/formats.js';
import { waitUntilNonePending } from '../support/store-queries.js';

const ENDPOINT_COUNT = 4000;
const TENANT_IDS = range(200).map((index) => `tenant-${index}`);
const guide: any = {};

beforeAll(async () => {
  // The directory is inside the package, so that the code can import the package by its name.
  using directory = mkdtempDisposableSync('.samples-');
  const blocks = [...readFileSync('docs/migrating.md', 'utf8').matchAll(/^```ts\n(.*?)^```/gms)];
  for (const [index, [, code]] of blocks.entries()) {
    const path = resolve(directory.path, `step-${index + 1}.mjs`);
    writeFileSync(path, stripTypeScriptTypes(code));
    Object.assign(guide, await import(path));
  }
});

function buildOldRequest({ id, type, occurredAt, data }, secret: string, timestamp: number) {
  const body = JSON.stringify({ id, type, created: Math.floor(occurredAt / 1000), data });
  const digest = createHmac('sha256', secret).update(`${timestamp}.${body}`).digest('hex');
  const headers = {
    'content-type': 'application/json',
    'user-agent': 'Acme-Webhooks/1.0',
    'x-acme-event': type,
    'x-acme-signature': `t=${timestamp},v1=${digest}`,
  };
  return { headers, body };
}

const createEvent = (id: string) => ({
  id,
  type: 'invoice.paid',
  occurredAt: new Date(1_798_859_045_678),
  data: NON_ASCII_DATA,
});
const getSecret = (index: number) => [`whsec_not-base64-${index}`, `sécret ${index}`, `${index}`][index % 3];

test('the comparison accepts the format, and rejects one that differs', async () => {
  await guide.compareRequests(guide.webhookOptions, buildOldRequest, createEvent('evt_1'));
  const otherOptions = { ...guide.webhookOptions, userAgent: 'Acme-Webhooks/2.0' };
  await expect(guide.compareRequests(otherOptions, buildOldRequest, createEvent('evt_1'))).rejects.toThrow(
    /Acme-Webhooks\/2/,
  );
});

describeEachStore('the migration guide', (createStore) => {
  test('moves 4,000 endpoints whose receiver accepts only the old format, then adds a second version', async () => {
    const acceptedKeys: string[] = [];
    const receiver = await createReceiver({
      respond({ path, headers, body, json }) {
        const index = Number(path.split('/').at(-1));
        const { host: _host, connection: _connection, 'content-length': _length, ...sentHeaders } = headers;
        const timestamp = Number(/^t=(\d+)/.exec(headers['x-acme-signature'])?.[1]);
        const expected = buildOldRequest(createEvent(json.id), getSecret(index), timestamp);
        const hasOldHeaders =
          Object.keys(sentHeaders).length === 4 &&
          Object.entries(expected.headers).every(([name, value]) => headers[name] === value);
        if (!hasOldHeaders || body.toString() !== expected.body) return 400;
        acceptedKeys.push(`${index} ${json.id}`);
        return 200;
      },
    });
    const endpoints = range(ENDPOINT_COUNT).map((index) => ({
      id: `endpoint-${index}`,
      tenantId: TENANT_IDS[index % TENANT_IDS.length],
      url: `${receiver.url}/${index}`,
      secret: getSecret(index),
      events: ['invoice.*'],
    }));
    const store = createStore();
    const { manager, close } = await createTestApp({ ...guide.webhookOptions, ...store.options });

    const invalidEndpoint = { ...endpoints[0], id: 'invalid', secret: 'secret\n' };
    expect(await guide.importEndpoints(manager, [...endpoints, invalidEndpoint])).toEqual([
      { id: 'invalid', message: expect.stringContaining('line break') },
    ]);

    const { promise: drained, resolve: finishDraining } = Promise.withResolvers<void>();
    const enqueues = TENANT_IDS.map((tenantId) =>
      manager.enqueue({ tenantId }, createEvent('during-switch')),
    );
    const oldSender = { stopAccepting: async () => undefined, waitUntilDrained: () => drained };
    const switches = TENANT_IDS.map((tenantId) => guide.switchTenant(manager, oldSender, tenantId));
    await Promise.all(enqueues);
    expect(receiver.requests).toEqual([]);
    finishDraining();
    await Promise.all(switches);
    await receiver.waitForRequests(ENDPOINT_COUNT, 120_000);
    await waitUntilNonePending(store);
    await close();

    const upgraded = await createTestApp({
      ...guide.addSecondVersion(guide.webhookOptions),
      ...store.options,
    });
    const newReceiver = await createReceiver();
    const tenant = { tenantId: TENANT_IDS[0] };
    await upgraded.manager.register(tenant, { url: newReceiver.url });
    await upgraded.manager.update(tenant, 'endpoint-0', { url: newReceiver.url });
    await guide.upgradeEndpoint(upgraded.manager, tenant.tenantId, 'endpoint-0');
    await Promise.all(
      TENANT_IDS.map((tenantId) => upgraded.manager.enqueue({ tenantId }, createEvent('after-v2'))),
    );
    await receiver.waitForRequests(2 * ENDPOINT_COUNT - 1, 120_000);
    const expectedBody = {
      id: 'after-v2',
      type: 'invoice.paid',
      occurred_at: '2027-01-02T03:04:05.678Z',
      payload: NON_ASCII_DATA,
    };
    expect((await newReceiver.waitForRequests(2)).map(({ json }) => json)).toEqual([
      expectedBody,
      expectedBody,
    ]);
    const expectedKeys = range(ENDPOINT_COUNT).flatMap((index) => [
      `${index} during-switch`,
      `${index} after-v2`,
    ]);
    expect(acceptedKeys.sort()).toEqual(expectedKeys.filter((key) => key !== '0 after-v2').sort());
  }, 300_000);
});
