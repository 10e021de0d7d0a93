import { setTimeout as sleep } from 'node:timers/promises';
import { jest } from '@jest/globals';
import type { Locator } from 'playwright-core';
import { Webhook } from 'standardwebhooks';
import { WebhookDelivery } from '../../../src/index.js';
import { waitUntil } from '../../support/app.js';
import {
  BROWSER_TEST_TIMEOUT_MS,
  delayMutations,
  describeInChromium,
  dropNextResponse,
  expectHeading,
  expectListedIds,
  expectText,
  getButton,
  getLink,
  navigateToRoute,
  readAndDismissSecret,
} from './browser.js';
import { GROUP_404_ROUTE, usePortalApp } from './portal-app.js';

jest.setTimeout(BROWSER_TEST_TIMEOUT_MS);

/** Clicks twice at one position, whatever is there by the second click. */
async function clickTwice(button: Locator, intervalMs: number): Promise<void> {
  await button.hover();
  const { mouse } = button.page();
  await Promise.all([mouse.down(), mouse.up()]);
  await sleep(intervalMs);
  await Promise.all([mouse.down(), mouse.up()]);
}

describeInChromium('the portal’s actions', () => {
  const createTenant = usePortalApp();

  it.each([60, 250])('run once on two clicks %d ms apart', async (intervalMs) => {
    const { api, receiver, dispatch, openRoute, getRegistration } = await createTenant();
    receiver.respondWith(404, 404);
    for (const jobId of ['a', 'b']) await dispatch(jobId);
    const page = await openRoute(GROUP_404_ROUTE);
    await clickTwice(getButton(page, 'Replay job.completed of b'), intervalMs);
    await expectListedIds(page, ['a']);

    await navigateToRoute(page, '/deliveries?state=succeeded');
    await getButton(page, 'Search').waitFor();
    await getLink(page, 'job.completed b').click();
    await clickTwice(getButton(page, 'Send again'), intervalMs);
    await receiver.waitForRequests(4);

    await navigateToRoute(page, '/endpoint?id=main');
    await clickTwice(getButton(page, 'Pause'), intervalMs);
    await getButton(page, 'Rotate secret').click();
    await clickTwice(getButton(page, 'Rotate'), intervalMs);
    expect(await readAndDismissSecret(page)).toBe((await getRegistration()).secret);
    expect((await api.get('/audit')).body.items.map(({ action }: any) => action)).toEqual([
      'registration.secret-rotated',
      'registration.paused',
      'dead-letter.replayed',
      'dead-letter.replayed',
    ]);
  });

  it('cannot be cancelled while they run, and keep a secret’s dialog open on Escape', async () => {
    const { openRoute, getRegistration } = await createTenant();
    const page = await openRoute('/endpoint?id=main');
    const release = await delayMutations(page, '**/rotate-secret');
    await getButton(page, 'Rotate secret').click();
    await getButton(page, 'Rotate').click();
    await page.locator('dialog button:disabled', { hasText: 'Cancel' }).waitFor();
    for (let count = 0; count < 3; count++) await page.keyboard.press('Escape');
    expect(await page.getByRole('dialog', { name: 'Rotate the signing secret?' }).isVisible()).toBe(true);
    release();
    await expectText(page.getByRole('dialog'), 'whsec_');
    for (let count = 0; count < 3; count++) await page.keyboard.press('Escape');
    expect(await readAndDismissSecret(page)).toBe((await getRegistration()).secret);
  });

  it('add one endpoint, with its secret shown, after a lost response', async () => {
    const { context, manager, receiver, openRoute } = await createTenant();
    const page = await openRoute('/new-endpoint');
    await page.getByLabel('URL').fill(receiver.url);
    await expectText(page, 'This URL is already registered, as Main.');
    await page.getByLabel('URL').fill(`${receiver.url}/second`);
    await dropNextResponse(page, '**/api/registrations');
    await getButton(page, 'Add endpoint').click();
    await expectText(page, 'The endpoint was added, but the response was lost');
    await page.getByLabel('Description').fill('Edited before the retry');
    await getButton(page, 'Add endpoint').click();
    const secret = await readAndDismissSecret(page);
    const [, ...added] = await manager.registrations(context);
    expect(added.map((endpoint) => [endpoint.description, endpoint.secret])).toEqual([
      ['Edited before the retry', secret],
    ]);
  });

  it('rotate once, and keep the old secret valid, after a lost response', async () => {
    const { receiver, dispatch, openRoute, getRegistration } = await createTenant();
    const { secret: oldSecret } = await getRegistration();
    const page = await openRoute('/endpoint?id=main');
    await dropNextResponse(page, '**/rotate-secret');
    await getButton(page, 'Rotate secret').click();
    await getButton(page, 'Rotate').click();
    await expectText(page.getByRole('alert'), 'may or may not have been done');
    const { secret: newSecret } = await getRegistration();
    await getButton(page, 'Rotate').click();
    expect(await readAndDismissSecret(page)).toBe(newSecret);
    await dispatch('a');
    const { body, headers, json } = receiver.requests[0]!;
    for (const secret of [oldSecret, newSecret])
      expect(new Webhook(secret).verify(body, headers)).toEqual(json);
  });

  it('show a replay whose response was lost, and send nothing twice', async () => {
    const { receiver, dispatch, openRoute, listReceivedJobIds } = await createTenant();
    receiver.respondWith(404);
    await dispatch('a');
    const page = await openRoute('/dead-letters');
    await dropNextResponse(page, '**/dead-letters/replay');
    await getButton(page, 'Replay all').click();
    await getButton(page, 'Replay 1 delivery').click();
    await expectHeading(page, 'Replay finished');

    await navigateToRoute(page, '/deliveries');
    await getLink(page, 'job.completed').click();
    await dropNextResponse(page, '**/dead-letters/*/replay');
    await getButton(page, 'Send again').click();
    await expectText(page, 'may or may not have been done');
    await expectText(page, 'Attempt 3');
    await getButton(page, 'Send again').click();
    await expectText(page, 'Nothing more was sent');
    expect(listReceivedJobIds()).toEqual(['a', 'a', 'a']);
  });

  it('time out if no response arrives', async () => {
    const { openRoute, getRegistration } = await createTenant();
    const page = await openRoute('/edit-endpoint?id=main');
    await page.getByLabel('Description').fill('Renamed');
    await page.clock.install();
    await page.route(
      '**/registrations/main',
      (route) => route.request().method() === 'GET' && route.fallback(),
    );
    await Promise.all([
      page.waitForRequest((request) => request.method() === 'PATCH'),
      getButton(page, 'Save changes').click(),
    ]);
    await page.clock.fastForward(21_000);
    await expectText(page.getByRole('alert'), 'did not respond in time');
    await page.unrouteAll();
    await getButton(page, 'Save changes').click();
    await expectText(page, 'Changes saved');
    expect((await getRegistration()).description).toBe('Renamed');
  });

  it('send nothing for a row that another user has replayed, and list a row that fails again', async () => {
    const { application, context, api, receiver, dispatch, openRoute, listReceivedJobIds } =
      await createTenant();
    receiver.respondWith(404, 404);
    for (const jobId of ['a', 'b']) await dispatch(jobId);
    const page = await openRoute(GROUP_404_ROUTE);
    const release = await delayMutations(page, '**/dead-letters/*/replay');
    await getButton(page, 'Replay job.completed of b').click();
    const [{ deliveryId }] = (await api.get('/dead-letters?jobId=b')).body.items;
    await application.app.get(WebhookDelivery).replay(context, deliveryId);
    await waitUntil(async () =>
      expect((await api.get(`/deliveries/${deliveryId}`)).body.state).toBe('succeeded'),
    );
    release();
    await expectText(page, 'Nothing was sent.');
    await expectListedIds(page, ['a']);

    const response = Promise.withResolvers<number>();
    receiver.respondWith(() => response.promise);
    await getButton(page, 'Replay job.completed of a').click();
    await expectHeading(page, 'No matching dead letters');
    response.resolve(404);
    await expectListedIds(page, ['a']);
    expect(listReceivedJobIds()).toEqual(['a', 'b', 'b', 'a']);
  });
});
