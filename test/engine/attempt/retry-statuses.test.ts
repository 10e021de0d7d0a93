import { WebhookRetryPolicy } from '../../../src/index.js';
import { acme, createJobEvent, describeEachStore, QUICK_RETRIES } from '../../support/app.js';
import { createAppWithEndpoint } from '../../support/endpoint-app.js';
import { SETTLED } from '../../support/fixtures.js';
import { expectThrownWebhookError } from '../../support/properties.js';

const createPolicy = (retryStatuses) => new WebhookRetryPolicy({ ...QUICK_RETRIES, retryStatuses });

describeEachStore('retryStatuses', (createStore) => {
  test('of the module retries the listed statuses, and no other 4xx status', async () => {
    const { manager, receiver, delivery } = await createAppWithEndpoint(createStore(), {
      retryPolicy: createPolicy([404, 408]),
    });
    receiver.respondWith(404, 408, 200, 400, 404, 404, 404);
    for (const expected of [1, 0, 0])
      expect(await manager.dispatch(acme, createJobEvent(), SETTLED)).toBe(expected);
    expect(receiver.requests).toHaveLength(7);
    expect((await delivery.deadLetterPage(acme)).items.map(({ reason }) => reason)).toEqual([
      'exhausted',
      'rejected',
    ]);
  });

  test('of a registration replaces the module’s', async () => {
    const { manager, receiver, registration } = await createAppWithEndpoint(createStore(), {
      retryPolicy: createPolicy([404]),
      registration: { retryPolicy: { ...QUICK_RETRIES, retryStatuses: [409] } },
    });
    receiver.respondWith(409, 404);
    expect(await manager.dispatch(acme, createJobEvent(), SETTLED)).toBe(0);
    expect(receiver.requests).toHaveLength(2);
    expect(registration.retryPolicy!.retryStatuses).toEqual([409]);
  });
});

test.each([[[404, 408, 404]], [['404', ' 408']], ['404, 408']])(
  'retryStatuses %j means 404 and 408',
  (value) => {
    expect(createPolicy(value).retryStatuses).toEqual([404, 408]);
  },
);

test.each([[[500]], [[399]], [[404.5]], [['4xx']], [404], [null]])(
  'retryStatuses %j is rejected',
  (value) => {
    expect(() => createPolicy(value)).toThrow(
      expectThrownWebhookError(/retryStatuses must be an array .* 400 to 499/),
    );
  },
);
