import { acme, describeEachStore, waitUntil } from '../../support/app.js';
import { SLOW_RETRIES } from '../../support/controls.js';
import { createDeferredResponse } from '../../support/deferred-response.js';
import { enqueueDelivery, enqueueEvents, expectDelivery } from '../../support/deliveries.js';
import { createAppWithEndpoint } from '../../support/endpoint-app.js';
import { HOUR_MS } from '../../support/fixtures.js';

describeEachStore('waitingFor', (createStore) => {
  test('names a retry, an earlier delivery, a deliverAt and a pause, and is null during an attempt', async () => {
    const testApp = await createAppWithEndpoint(createStore(), {
      retryPolicy: SLOW_RETRIES,
      registration: { ordered: true },
    });
    const { manager, history, receiver } = testApp;
    const expectReasons = (reasons: (string | null)[]) =>
      waitUntil(async () =>
        expect((await history.list(acme)).items.map(({ waitingFor }) => waitingFor).reverse()).toEqual(
          reasons,
        ),
      );
    const response = createDeferredResponse();
    receiver.handler = response.handler;
    await enqueueEvents(manager, 2, { jobId: 'job' });
    const deliverAt = new Date(Date.now() + HOUR_MS);
    await expectDelivery(testApp, await enqueueDelivery(testApp, acme, { deliverAt }), {
      nextAttemptAt: deliverAt,
    });
    await receiver.waitForRequests(1);
    await expectReasons([null, 'earlier_delivery', 'deliver_at']);
    response.release(500);
    await expectReasons(['retry', 'earlier_delivery', 'deliver_at']);
    await manager.pause(acme, 'billing');
    await expectReasons(['pause', 'pause', 'deliver_at']);
  });

  test('names a rate limit, and is null for a finished delivery', async () => {
    const testApp = await createAppWithEndpoint(createStore(), {
      registration: { rateLimitPerSecond: 0.01 },
    });
    const [firstId, secondId] = await enqueueEvents(testApp.manager, 2);
    await expectDelivery(testApp, firstId!, { state: 'succeeded', waitingFor: null });
    await expectDelivery(testApp, secondId!, { state: 'pending', waitingFor: 'rate_limit' });
  });
});
