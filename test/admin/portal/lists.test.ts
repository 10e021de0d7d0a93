import { jest } from '@jest/globals';
import { waitUntil } from '../../support/app.js';
import { range } from '../../support/fixtures.js';
import {
  BROWSER_TEST_TIMEOUT_MS,
  describeInChromium,
  expectHeading,
  expectListedIds,
  expectText,
  getButton,
  getLink,
  getListedIds,
  navigateToRoute,
} from './browser.js';
import { GROUP_404_ROUTE, usePortalApp } from './portal-app.js';

jest.setTimeout(BROWSER_TEST_TIMEOUT_MS);

describeInChromium('the portal’s lists', () => {
  const createTenant = usePortalApp();

  it('find a delivery by its own, event, job or endpoint id, and not by another tenant’s', async () => {
    const [{ enqueue, openRoute }, otherTenant] = [await createTenant(), await createTenant()];
    const { deliveryIds } = await enqueue('first', { id: 'event-1' });
    await enqueue('second');
    const foreign = await otherTenant.enqueue('foreign');
    const page = await openRoute('/deliveries', { timezoneId: 'Asia/Kolkata' });
    await expectText(page.locator('tbody'), /\d{4}.+\d\d:\d\d:\d\d GMT\+5:30/);
    for (const [id, expectedJobIds] of [
      [`\u200b ${deliveryIds[0]!.toUpperCase()} `, ['first']],
      ['second', ['second']],
      [foreign.deliveryIds[0]!, []],
      ['event-1', ['first']],
      [foreign.eventId, []],
      ['main', ['second', 'first']],
    ] as [string, string[]][]) {
      await page.getByLabel('Delivery, event or job ID').fill(id);
      await page.keyboard.press('Enter');
      if (expectedJobIds.length === 0) await expectHeading(page, 'No deliveries match');
      await expectListedIds(page, expectedJobIds);
    }
  });

  it('page in both directions, and restore the filter, scroll position and focus on Back', async () => {
    const { enqueue, openRoute } = await createTenant();
    for (const index of range(55)) await enqueue(`job-${index}`);
    const getPageIds = (first: number, count: number) => range(count).map((index) => `job-${first - index}`);
    const page = await openRoute('/deliveries?eventType=job.completed');
    await getLink(page, 'Older').click();
    await expectListedIds(page, getPageIds(29, 25));
    await getLink(page, 'Older').click();
    await expectListedIds(page, getPageIds(4, 5));
    await page.reload();
    await getLink(page, 'Newer').click();
    await expectListedIds(page, getPageIds(29, 25));

    const row = getLink(page, 'job-7');
    await row.hover();
    const scrollY = await page.evaluate(() => window.scrollY);
    expect(scrollY).toBeGreaterThan(0);
    for (const goBack of [() => page.goBack(), () => page.locator('.back').click()]) {
      await row.click();
      await expectHeading(page, 'Payload');
      await goBack();
      await row.and(page.locator(':focus')).waitFor();
      expect(await page.evaluate(() => window.scrollY)).toBe(scrollY);
      expect(await page.getByLabel('Event type').inputValue()).toBe('job.completed');
    }
  });

  it('return to the previous page when the last page’s only row is replayed', async () => {
    const { receiver, dispatch, openRoute } = await createTenant();
    receiver.respondWith(...range(26).map(() => 404));
    for (const index of range(26)) await dispatch(`job-${index}`);
    const page = await openRoute(GROUP_404_ROUTE);
    await getLink(page, 'Older').click();
    await getButton(page, 'Replay job.completed of job-0').click();
    await waitUntil(async () => expect(await getListedIds(page)).toHaveLength(25));
  });

  it('load no payloads, so large dead letters are listed on a slow connection', async () => {
    const { receiver, dispatch, openRoute } = await createTenant();
    receiver.handler = 404;
    for (const index of range(12)) await dispatch(`job-${index}`, { data: { text: 'x'.repeat(1_000_000) } });
    const page = await openRoute('/');
    const session = await page.context().newCDPSession(page);
    let receivedBytes = 0;
    session.on('Network.dataReceived', ({ dataLength }) => (receivedBytes += dataLength));
    await session.send('Network.enable');
    await session.send('Network.emulateNetworkConditions', {
      offline: false,
      latency: 100,
      downloadThroughput: 50_000,
      uploadThroughput: 50_000,
    });
    await navigateToRoute(page, GROUP_404_ROUTE);
    await getLink(page, 'job-11').waitFor();
    expect(await getListedIds(page)).toHaveLength(12);
    expect(receivedBytes).toBeLessThan(50_000);
  });

  it('copy the signed bytes, and mark a truncated response', async () => {
    const { receiver, dispatch, openRoute } = await createTenant();
    receiver.respondWith({ status: 400, body: 'é'.repeat(5000) });
    await dispatch('a', { data: JSON.parse('{"text":"é\\u2028","nested":{"2":1}}') });
    const page = await openRoute('/deliveries', { permissions: ['clipboard-read', 'clipboard-write'] });
    await getLink(page, 'job.completed').click();
    await expectText(page, 'Truncated: only the first 2 KiB');
    await getButton(page, 'Copy').click();
    await getButton(page, 'Copied').waitFor();
    expect(await page.evaluate(() => navigator.clipboard.readText())).toBe(
      receiver.requests[0]!.body.toString(),
    );
  });

  it('count a removed endpoint’s dead letters apart, and dismiss them', async () => {
    const { context, manager, api, receiver, dispatch, createDeadLetter, openRoute } = await createTenant();
    receiver.handler = 404;
    await dispatch('a');
    await createDeadLetter('removed');
    await manager.unregister(context, 'removed');
    const page = await openRoute('/');
    await getLink(page, 'Dead letters 2').waitFor();
    await getLink(page, '1 more from removed endpoints').click();
    await getButton(page.getByRole('list', { name: 'Causes at removed endpoints' }), 'Dismiss').click();
    await getButton(page, 'Dismiss 1 dead letter').click();
    await page.getByText('From removed endpoints').waitFor({ state: 'detached' });
    expect((await api.get('/dead-letters')).body.items).toMatchObject([
      { registrationId: 'main' },
      { registrationId: 'main' },
    ]);
  });
});
