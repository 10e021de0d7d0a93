import { jest } from '@jest/globals';
import { waitUntil } from '../../support/app.js';
import { NO_RETRY, range } from '../../support/fixtures.js';
import {
  BROWSER_TEST_TIMEOUT_MS,
  describeInChromium,
  dropNextResponse,
  expectHeading,
  expectListedIds,
  expectText,
  getButton,
  getLink,
  navigateToRoute,
} from './browser.js';
import { HOURLY_RETRY, usePortalApp } from './portal-app.js';

jest.setTimeout(BROWSER_TEST_TIMEOUT_MS);

describeInChromium('the portal’s health, progress and delivery controls', () => {
  const createTenant = usePortalApp({ webhooks: { retention: { eventsMs: 3_600_000 } } });

  it.each([
    ['Failing', [200, 120], [404, 6]],
    ['Healthy', [404, 50], [200, 20]],
  ])('show %s after %j and then %j, as [status, count]', async (label, ...phases) => {
    const { receiver, dispatch, openRoute } = await createTenant();
    for (const [status, count] of phases) {
      receiver.handler = status!;
      await Promise.all(range(count!).map((index) => dispatch(`${status}-${index}`)));
    }
    await expectText((await openRoute('/')).locator('tbody .badge'), label);
  });

  it('show each replay’s exact progress by cause, beside other retries and after a reload', async () => {
    const { receiver, dispatch, openRoute } = await createTenant({ retryPolicy: HOURLY_RETRY });
    receiver.respondWith(404, 404, 404, 401, 503);
    for (const jobId of ['ok', 'dead', 'retry', 'ok', 'unrelated']) await dispatch(jobId);
    receiver.handler = ({ json }) => ({ ok: 200, dead: 422 })[json.job_id as string] ?? 503;
    const page = await openRoute('/dead-letters');
    for (const [status, label] of [
      ['404', 'Replay 3 deliveries'],
      ['401', 'Replay 1 delivery'],
    ] as const) {
      await getButton(page.locator('.cause', { hasText: `returned ${status}` }), 'Replay all').click();
      await getButton(page, label).click();
      await page.getByRole('dialog').waitFor({ state: 'detached' });
    }
    await page.reload();
    const getReplay = (status: number) =>
      page.getByRole('listitem').filter({ has: page.getByRole('progressbar', { name: String(status) }) });
    await expectText(
      getReplay(404),
      '1 delivered · 1 failed again · 1 failed and will be retried · 0 waiting',
    );
    await expectText(getReplay(401), '1 delivered · 0 failed again · 0 waiting');
  });

  it('say what a pending delivery waits for, retry it now and cancel it', async () => {
    const { context, manager, receiver, dispatch, enqueue, openRoute, listReceivedJobIds } =
      await createTenant({ ordered: true, retryPolicy: HOURLY_RETRY });
    receiver.respondWith(503);
    await dispatch('a');
    const getRoute = ({ deliveryIds }: { deliveryIds: string[] }) => `/delivery?id=${deliveryIds[0]}`;
    const blockedRoute = getRoute(await enqueue('a', { type: 'job.failed' }));
    const page = await openRoute(blockedRoute);
    await expectText(page, 'waits until an earlier delivery has ended');
    await getLink(page, 'See pending deliveries').click();
    await getLink(page, 'job.completed').click();
    await expectText(page, /Next retry in \d+ (minutes|hour)/);
    await getButton(page, 'Retry now').click();
    await receiver.waitForRequests(3);

    await navigateToRoute(
      page,
      getRoute(await enqueue('later', { deliverAt: new Date(Date.now() + 7_200_000) })),
    );
    await expectText(page, 'scheduled it to be sent in 2 hours');
    await getButton(page, 'Cancel delivery').click();
    await getButton(page, 'Cancel it').click();
    await expectText(page, 'It was cancelled');
    await getButton(page, 'Queue again').waitFor();

    await manager.pause(context, 'main');
    await enqueue('held-1');
    await navigateToRoute(page, getRoute(await enqueue('held-2')));
    await expectText(page, 'its endpoint is paused');
    await getLink(page, 'Main').click();
    await getButton(page, 'Cancel all pending').click();
    await getButton(page, 'Cancel them').click();
    await expectText(page, '2 deliveries cancelled');
    expect(listReceivedJobIds()).toEqual(['a', 'a', 'a']);
  });

  it('describe a timeout, a rate-limited test and a rotation accurately', async () => {
    const { receiver, dispatch, openRoute } = await createTenant({ retryPolicy: NO_RETRY, timeoutMs: 1000 });
    receiver.respondWith('hang', 429);
    await dispatch('a');
    const page = await openRoute('/deliveries');
    await getLink(page, 'job.completed').click();
    await expectText(page, 'The request timed out');
    await getLink(page, 'Main').click();
    await getButton(page, 'Send test').click();
    await expectText(
      page,
      'It asked for fewer requests. Set a rate limit on the endpoint. A test is not retried.',
    );
    await getButton(page, 'Close').click();
    await getButton(page, 'Rotate secret').click();
    await expectText(page, 'A header that holds only one signature keeps using the old secret');
  });

  it('list the tenant’s events, and backfill the missed ones once, with a preview of their count', async () => {
    const { context, manager, receiver, enqueue, openRoute, listReceivedJobIds } = await createTenant({
      events: ['job.failed'],
    });
    await (await createTenant()).enqueue('foreign', { id: 'foreign' });
    for (const id of ['event-1', 'event-2'])
      await enqueue(`job-of-${id}`, { id, data: { note: `Data of ${id}` } });
    const page = await openRoute('/event-types');
    await getLink(page, 'Event log').click();
    await expectListedIds(page, ['event-2', 'event-1']);
    await page.getByLabel('Event or job ID').fill('event-1');
    await page.keyboard.press('Enter');
    await expectListedIds(page, ['event-1']);
    await getLink(page, 'event-1').click();
    await expectText(page, 'Data of event-1');
    await expectHeading(page, 'No deliveries of this event');
    await navigateToRoute(page, '/event?id=foreign');
    await expectHeading(page, 'No such event');

    await manager.update(context, 'main', { events: [] });
    await navigateToRoute(page, '/endpoint?id=main');
    await getButton(page, 'Backfill events').click();
    await page.getByLabel('Time', { exact: true }).selectOption('Between…');
    await page.getByLabel('From').fill('2020-01-01T00:00');
    await page.getByLabel('To', { exact: true }).fill('2020-01-02T00:00');
    await expectText(page, 'has missed no stored event');
    await page.getByLabel('Time', { exact: true }).selectOption('Last hour');
    await getButton(page, 'Send 2 deliveries').waitFor();
    expect(receiver.requests).toEqual([]);
    await dropNextResponse(page, '**/backfill');
    await getButton(page, 'Send 2 deliveries').click();
    await getButton(page, 'Close').click();
    await expectHeading(page, 'Backfill finished');
    await waitUntil(() => expect(listReceivedJobIds().sort()).toEqual(['job-of-event-1', 'job-of-event-2']));
  });
});
