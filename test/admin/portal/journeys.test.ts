import { jest } from '@jest/globals';
import { Webhook } from 'standardwebhooks';
import { defineEvents, WebhookHistory } from '../../../src/index.js';
import { waitUntil, createJobEvent, createReceiver } from '../../support/app.js';
import { createDeferredResponse } from '../../support/deferred-response.js';
import { NO_RETRY, range } from '../../support/fixtures.js';
import { startHttpApp, type HttpApp } from '../../support/http-app.js';
import {
  findAccessibilityViolations,
  BROWSER_TEST_TIMEOUT_MS,
  getButton,
  expectHeading,
  expectText,
  describeInChromium,
  getLink,
  getListedIds,
  readAndDismissSecret,
  openPortal,
  navigateToRoute,
} from './browser.js';

jest.setTimeout(BROWSER_TEST_TIMEOUT_MS);

const events = defineEvents(
  Object.fromEntries(range(12).map((index) => [`invoice.step${index}`, { description: `Step ${index}.` }])),
);

describeInChromium('the portal’s user journeys', () => {
  let application: HttpApp;
  beforeAll(async () => void (application = await startHttpApp('express', { webhooks: { events } })));
  afterAll(() => application?.close());

  /** Creates a tenant with the endpoint `main`, which points to a new receiver. */
  async function createTenantWithEndpoint(fields: object = {}) {
    const { context, tenantId } = application.createTenant();
    const receiver = await createReceiver({ tls: false });
    await application.manager.register(context, {
      id: 'main',
      description: 'Main',
      url: receiver.url,
      ...fields,
    });
    const getRegistration = async () => (await application.manager.registration(context, 'main'))!;
    const dispatch = (jobId: string, overrides: object = {}) =>
      application.manager.dispatch(context, createJobEvent({ jobId, ...overrides }));
    return { context, tenantId, receiver, getRegistration, dispatch };
  }

  it('goes from an empty page through adding an endpoint, a failure and its replay', async () => {
    const { context, tenantId } = application.createTenant();
    const receiver = await createReceiver({ tls: false });
    const page = await openPortal(application, tenantId, {
      permissions: ['clipboard-read', 'clipboard-write'],
    });
    await expectHeading(page, 'No endpoints yet');

    await getLink(page, 'Add endpoint').click();
    await page.getByLabel('URL').fill(` ${receiver.url} `);
    await page.getByLabel('Description').fill('Billing');
    await page.getByLabel('Selected events').check();
    await page.getByLabel('A job finished.').check();
    await getButton(page, 'Add endpoint').dblclick();
    await getButton(page, 'Copy').click();
    await getButton(page, 'Copied').waitFor();
    const secret = await readAndDismissSecret(page);
    expect(await page.evaluate(() => navigator.clipboard.readText())).toBe(secret);
    expect(await page.content()).not.toContain(secret);
    expect(await application.manager.registrations(context)).toMatchObject([
      { url: receiver.url, events: ['job.completed'] },
    ]);

    receiver.respondWith({ status: 202, body: 'thanks' }, { status: 404, body: 'no such route' });
    await getButton(page, 'Send test').click();
    await expectText(page.getByRole('dialog'), '202 Accepted');
    await expectText(page.getByRole('dialog'), 'thanks');
    await getButton(page, 'Close').click();

    await application.manager.dispatch(context, createJobEvent());
    await getLink(page, 'Dead letters').click();
    await expectHeading(page, 'Your endpoint returned 404 Not Found');
    await getLink(page, 'Inspect').click();
    await getLink(page, 'job-1').click();
    await expectText(page, 'no such route');
    await expectText(page, '"pages": 12');
    await getButton(page, 'Replay').click();
    await expectText(page, '200 OK');
    await getLink(page, 'Dead letters').click();
    await expectHeading(page, 'No dead letters');

    const [, failed, replayed] = await receiver.waitForRequests(3);
    expect(new Webhook(secret).verify(replayed!.body, replayed!.headers)).toEqual(failed!.json);
  });

  it('shows a group’s count before a replay, and the progress after it', async () => {
    const { tenantId, receiver, dispatch } = await createTenantWithEndpoint();
    receiver.respondWith(404, 404, 404, 404, 401);
    for (const jobId of ['a', 'b', 'c', 'd', 'other-cause']) await dispatch(jobId);
    const page = await openPortal(application, tenantId);
    await getLink(page, 'Dead letters').click();
    await page
      .getByRole('listitem')
      .filter({ hasText: 'returned 404' })
      .getByRole('link', { name: 'Inspect' })
      .click();
    await getButton(page, 'Replay job.completed of d').click();
    await expectText(page, '3 dead letters');
    await receiver.waitForRequests(6);

    await getButton(page, 'Replay all').click();
    await getButton(page, 'Replay 3 deliveries').waitFor();
    receiver.respondWith(404);
    await dispatch('after-the-count');
    const deferredResponse = createDeferredResponse();
    receiver.handler = ({ json }) =>
      json.job_id === 'a' ? 200 : json.job_id === 'b' ? 404 : deferredResponse.handler();
    await getButton(page, 'Replay 3 deliveries').click();

    await expectText(page, '1 delivered · 1 failed again · 1 waiting');
    expect(await findAccessibilityViolations(page)).toEqual([]);
    deferredResponse.release(200);
    await expectText(page, '2 delivered · 1 failed again · 0 waiting');
    await expectHeading(page, 'Replay finished with failures');
    expect(
      receiver.requests
        .slice(7)
        .map(({ json }) => json.job_id as string)
        .sort(),
    ).toEqual(['a', 'b', 'c']);
    await waitUntil(async () => expect(await getListedIds(page)).toEqual(['b', 'after-the-count']));
  });

  it('replays the dead letters that received no response, and not those with a status', async () => {
    const { tenantId, receiver, dispatch } = await createTenantWithEndpoint({
      retryPolicy: NO_RETRY,
    });
    receiver.respondWith('reset', 500);
    for (const jobId of ['no-response', 'status-500']) await dispatch(jobId);
    const page = await openPortal(application, tenantId);
    await getLink(page, 'Dead letters').click();
    await getButton(page.getByRole('listitem').filter({ hasText: 'No response from' }), 'Replay all').click();
    await getButton(page, 'Replay 1 delivery').click();
    await expectHeading(page, 'Replay finished');
    expect(receiver.requests.map(({ json }) => json.job_id)).toEqual([
      'no-response',
      'status-500',
      'no-response',
    ]);
  });

  it('shows the validation error of a rejected endpoint, and keeps the form’s input', async () => {
    const { context, tenantId } = application.createTenant();
    const page = await openPortal(application, tenantId);
    await getLink(page, 'Add endpoint').click();
    await page.getByLabel('URL').fill(application.receiver.url.replace('http', 'ftp'));
    await getButton(page, 'Add endpoint').click();
    await expectText(page.getByRole('alert'), /https/i);

    await page.getByLabel('URL').fill(application.receiver.url);
    await page.getByLabel('Selected events').check();
    await getButton(page, 'Add endpoint').click();
    await expectText(page.getByRole('alert'), 'Choose at least one event type');
    await page.getByLabel('Other types').fill('jbo.*');
    await getButton(page, 'Add endpoint').click();
    await expectText(page.getByRole('alert'), 'not in the catalogue');
    expect(await page.getByLabel('URL').inputValue()).toBe(application.receiver.url);
    expect(await application.manager.registrations(context)).toEqual([]);
  });

  it('edits an endpoint, changing only the edited fields', async () => {
    const { context, tenantId, getRegistration } = await createTenantWithEndpoint({
      events: ['job.*'],
      headers: { 'X-Key': 'old' },
      timeoutMs: 1500,
    });
    const page = await openPortal(application, tenantId);
    await navigateToRoute(page, '/edit-endpoint?id=main');
    await page.getByLabel('Filter event types').fill('STEP 7');
    await application.manager.update(context, 'main', { description: 'Renamed meanwhile' });
    await waitUntil(async () =>
      expect(await page.getByRole('list', { name: 'Event types' }).getByRole('checkbox').count()).toBe(1),
    );
    await page.getByLabel('invoice.step7').check();
    await page.getByLabel('Rate limit').fill('2.5');
    await page.getByLabel('in order').check();
    await getButton(page, 'Save changes').click();
    await expectHeading(page, 'Renamed meanwhile');
    const edited = await getRegistration();
    expect(edited).toMatchObject({
      events: ['job.*', 'invoice.step7'],
      rateLimitPerSecond: 2.5,
      ordered: true,
      timeoutMs: 1500,
    });
    expect(edited.headers).toEqual({ 'X-Key': 'old' });

    await getLink(page, 'Edit').click();
    await page.getByLabel('Value of X-Key').fill('new');
    await page.getByLabel('Timeout').fill('');
    await page.getByLabel('All events').check();
    await getButton(page, 'Save changes').click();
    await expectText(page.locator('.description-list'), 'All events');
    expect((await getRegistration()).headers).toEqual({ 'X-Key': 'new' });
    expect((await getRegistration()).timeoutMs).toBeUndefined();
  });

  it('rotates a secret with an overlap, finishes the rotation, and revokes a leaked secret immediately', async () => {
    const { tenantId, getRegistration } = await createTenantWithEndpoint();
    const page = await openPortal(application, tenantId);
    await getLink(page, 'Main').click();
    await getButton(page, 'Rotate secret').click();
    await getButton(page, 'Rotate').click();
    expect(await readAndDismissSecret(page)).toBe((await getRegistration()).secret);
    expect((await getRegistration()).overlapEndsAt).not.toBeNull();

    await getButton(page, 'Finish rotation').click();
    await getButton(page, 'Finish now').click();
    await expectText(page, 'It cannot be shown again');
    expect((await getRegistration()).overlapEndsAt).toBeNull();

    await getButton(page, 'Rotate secret').click();
    await page.getByLabel('End it now').check();
    await getButton(page, 'Rotate').click();
    expect(await readAndDismissSecret(page)).toBe((await getRegistration()).secret);
    expect((await getRegistration()).overlapEndsAt).toBeNull();
  });

  it('pauses, resumes and removes an endpoint whose id needs URL encoding', async () => {
    const id = 'a/b?c#d&e=100% ü';
    const { context, tenantId, receiver, dispatch } = await createTenantWithEndpoint({ id });
    const page = await openPortal(application, tenantId);
    await getLink(page, 'Main').click();
    await getButton(page, 'Pause').click();
    await expectText(page, 'New events are held');
    await dispatch('held');
    expect(receiver.requests).toEqual([]);
    await getButton(page, 'Resume').click();
    await receiver.waitForRequests(1);

    await getButton(page, 'Remove endpoint').click();
    await getButton(page, 'Remove').click();
    await expectHeading(page, 'No active endpoints');
    expect(await application.manager.activeRegistrations(context)).toEqual([]);
  });

  it('searches deliveries by job, state, type and time, and keeps the search across a reload', async () => {
    const { context, tenantId, receiver, dispatch } = await createTenantWithEndpoint({
      retryPolicy: { maxAttempts: 2, baseDelayMs: 7_200_000, maxDelayMs: 7_200_000 },
    });
    receiver.respondWith(503, 404);
    await dispatch('waits & retries');
    await dispatch('rejected', { type: 'job.failed' });
    for (let n = 1; n <= 25; n++) await dispatch(`succeeded-${n}`);
    const page = await openPortal(application, tenantId, { timezoneId: 'Asia/Kolkata' });
    const expectJobs = (...jobs: string[]) =>
      waitUntil(async () => expect(await getListedIds(page)).toEqual(jobs));
    const submitSearch = async (fill: () => Promise<unknown>) => {
      await page.getByRole('navigation').getByRole('link', { name: 'Deliveries' }).click();
      await getLink(page, 'succeeded-25').waitFor();
      await fill();
      await getButton(page, 'Search').click();
    };

    await getLink(page, 'Deliveries').click();
    await getLink(page, 'Older').click();
    await expectJobs('rejected', 'waits & retries');
    await submitSearch(() => page.getByLabel('State').selectOption('Dead letter'));
    await expectJobs('rejected');
    await submitSearch(() => page.getByLabel('Event type').fill('job.failed'));
    await expectJobs('rejected');
    await submitSearch(() => page.getByLabel('job ID').fill(' waits & retries '));
    await page.reload();
    await expectJobs('waits & retries');
    expect(await page.getByLabel('job ID').inputValue()).toBe('waits & retries');

    await getLink(page, 'waits & retries').click();
    await expectText(page, 'Next retry in 2 hours');
    await page.getByRole('main').getByRole('link', { name: 'Deliveries' }).click();
    await expectJobs('waits & retries');

    const { items } = await application.app.get(WebhookHistory).list(context, { jobId: 'waits & retries' });
    const formatLocalMinute = (offsetMinutes: number) =>
      new Date(items[0]!.createdAt.getTime() + (330 + offsetMinutes) * 60_000).toISOString().slice(0, 16);
    await page.getByLabel('Time').selectOption('Between…');
    await page.getByLabel('From').fill(formatLocalMinute(1));
    await getButton(page, 'Search').click();
    await expectHeading(page, 'No deliveries match');
    await page.getByLabel('From').fill(formatLocalMinute(0));
    await page.getByLabel('To', { exact: true }).fill(formatLocalMinute(0));
    await getButton(page, 'Search').click();
    await expectJobs('waits & retries');
  });

  it('finds an endpoint among more than a page of them', async () => {
    const { context, tenantId } = application.createTenant();
    await Promise.all(
      range(60).map((index) =>
        application.manager.register(context, { url: `${application.receiver.url}/${index}/end` }),
      ),
    );
    const page = await openPortal(application, tenantId);
    await getButton(page, 'Show all 60').waitFor();
    await page.getByLabel('Filter endpoints').fill('/59/END');
    await waitUntil(async () =>
      expect(await getListedIds(page)).toEqual([`${application.receiver.url}/59/end`]),
    );
  });

  it('adds an endpoint and rotates its secret with the keyboard only', async () => {
    const { context, tenantId } = application.createTenant();
    const page = await openPortal(application, tenantId);
    const getFocusedLabel = () =>
      page.evaluate(
        () =>
          ((document.activeElement as HTMLInputElement).labels?.[0] ?? document.activeElement)!.textContent,
      );
    async function pressTabUntilFocused(name: string): Promise<void> {
      for (let presses = 0; presses < 20 && (await getFocusedLabel()) !== name; presses++)
        await page.keyboard.press('Tab');
      expect(await getFocusedLabel()).toBe(name);
    }
    const expectFocus = (name: string) => waitUntil(async () => expect(await getFocusedLabel()).toBe(name));

    await pressTabUntilFocused('Add endpoint');
    await page.keyboard.press('Enter');
    await page.locator('main:focus form').waitFor();
    await pressTabUntilFocused('URL');
    await page.keyboard.type(`${application.receiver.url}\n`);
    await expectFocus('Copy');
    await pressTabUntilFocused('I have saved it');
    await page.keyboard.press('Enter');
    await expectHeading(page, 'Signing secret');

    await pressTabUntilFocused('Rotate secret');
    await page.keyboard.press('Enter');
    await page.getByRole('dialog').waitFor();
    await pressTabUntilFocused('Cancel');
    await page.keyboard.press('Enter');
    await expectFocus('Rotate secret');
    await page.keyboard.press('Enter');
    await page.getByRole('dialog').waitFor();
    await pressTabUntilFocused('Rotate');
    await page.keyboard.press('Enter');
    await expectFocus('Copy');
    await pressTabUntilFocused('I have saved it');
    await page.keyboard.press('Enter');
    await expectFocus('Rotate secret');
    expect((await application.manager.registrations(context))[0]!.overlapEndsAt).not.toBeNull();
  });

  it('shows a server error, keeps the stale data, and retries on request', async () => {
    const { tenantId } = await createTenantWithEndpoint();
    const page = await openPortal(application, tenantId);
    await getLink(page, 'Main').click();
    await expectHeading(page, 'No recent deliveries');
    await page.route('**/api/**', (route) => route.fulfill({ status: 502, body: '<h1>Bad gateway</h1>' }));
    await getButton(page, 'Pause').click();
    await expectText(page.getByRole('alert'), 'unexpected response (502)');
    await expectText(page, 'This may be out of date');
    await waitUntil(async () => expect(await page.getByText('This may be out of date').count()).toBe(1));
    await expectHeading(page, 'Main');

    await page.reload();
    await expectHeading(page, 'This could not be loaded');
    await page.unrouteAll();
    await getButton(page, 'Try again').click();
    await expectHeading(page, 'Main');
    for (const [route, heading] of [
      ['/nowhere', 'No such page'],
      ['/delivery?id=%25', 'No such delivery'],
    ] as const) {
      await navigateToRoute(page, route);
      await expectHeading(page, heading);
    }
  });
});
