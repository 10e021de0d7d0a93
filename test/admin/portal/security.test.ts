import { DatabaseSync } from 'node:sqlite';
import { jest } from '@jest/globals';
import type { Page } from 'playwright-core';
import { z } from 'zod';
import { defineEvents } from '../../../src/index.js';
import { createReceiver } from '../../support/app.js';
import { startHttpApp, type HttpApp } from '../../support/http-app.js';
import {
  BROWSER_TEST_TIMEOUT_MS,
  getButton,
  expectHeading,
  expectText,
  describeInChromium,
  getLink,
  createPortalLink,
  createPage,
  openPortal,
  navigateToRoute,
} from './browser.js';

jest.setTimeout(BROWSER_TEST_TIMEOUT_MS);

const createMarkup = (source: string) => `<b id=injected>${source}</b><img src=x onerror=alert(1)>`;

const events = defineEvents({
  [createMarkup('type')]: {
    description: createMarkup('catalogue'),
    schema: z.looseObject({ note: z.string().describe(createMarkup('schema')) }),
  },
});

/** Sends a portal API request with the page's token, and returns the response status. */
function requestWithPageToken(page: Page, method: string, path: string): Promise<number> {
  return page.evaluate(
    async ({ method, path }) => {
      const headers = {
        Authorization: `Bearer ${Object.values(sessionStorage)[0]}`,
        'Content-Type': 'application/json',
      };
      return (await fetch(`api${path}`, { method, headers, body: method === 'POST' ? '{}' : null })).status;
    },
    { method, path },
  );
}

describeInChromium('the portal', () => {
  let application: HttpApp;
  beforeAll(async () => void (application = await startHttpApp('fastify', { webhooks: { events } })));
  afterAll(() => application?.close());

  it('renders markup from every source as text, and fits long text in a 320-pixel viewport', async () => {
    const context = { tenantId: createMarkup('tenant') };
    const receiver = await createReceiver({
      tls: false,
      respond: {
        status: 400,
        headers: { 'content-type': 'text/html' },
        body: createMarkup('response') + 'w'.repeat(1500),
      },
    });
    await application.manager.register(context, {
      id: createMarkup('id'),
      url: `${receiver.url}/${'w'.repeat(1500)}`,
      description: createMarkup('description') + 'w'.repeat(1500),
    });
    const data = { note: createMarkup('payload'), big: JSON.rawJSON('9007199254740993') };
    await application.manager.dispatch(context, {
      type: createMarkup('type'),
      jobId: createMarkup('job') + 'w'.repeat(200),
      data,
    });
    const page = await openPortal(application, context.tenantId, { viewport: { width: 320, height: 640 } });
    async function expectRenderedAsText(...sources: string[]): Promise<void> {
      for (const source of sources)
        await page.getByText(createMarkup(source)).filter({ visible: true }).first().waitFor();
      expect(await page.locator('#injected, img').count()).toBe(0);
      expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(320);
    }

    await expectRenderedAsText('tenant', 'description');
    await getLink(page, createMarkup('description')).click();
    await getButton(page, 'Send test').click();
    await expectRenderedAsText('id', 'job', 'response');
    await getButton(page, 'Close').click();
    await getLink(page, createMarkup('job')).click();
    await expectRenderedAsText('type', 'job', 'payload', 'response');
    await expectText(page, '"big": 9007199254740993');
    await getLink(page, 'Dead letters').click();
    await getLink(page, 'Inspect').click();
    await expectRenderedAsText('job', 'description');
    await getLink(page, 'Events').click();
    await expectRenderedAsText('type', 'catalogue', 'schema');
    await navigateToRoute(page, `/deliveries?since=${encodeURIComponent(createMarkup('address'))}`);
    await expectHeading(page, 'This could not be loaded');
    await expectRenderedAsText();
  });

  it('keeps the token out of the address bar, the history, persistent storage and request URLs', async () => {
    const url = await createPortalLink(application, 'acme');
    const token = url.split('=')[1]!;
    const page = await createPage();
    const requestUrls: string[] = [];
    page.on('request', (request) =>
      requestUrls.push(request.url().split('#')[0]!, request.headers()['referer'] ?? ''),
    );
    await page.goto(url);
    await expectHeading(page, 'No endpoints yet');
    await getLink(page, 'Deliveries').click();
    await page.reload();
    await expectHeading(page, 'No deliveries yet');
    await page.goBack();
    await expectHeading(page, 'No endpoints yet');

    const session = await page.context().newCDPSession(page);
    const { entries } = await session.send('Page.getNavigationHistory');
    const exposedValues = [
      requestUrls,
      entries.map((entry) => entry.url),
      await page.content(),
      await page.context().storageState(),
    ];
    expect(JSON.stringify(exposedValues)).not.toContain(token);
  });

  it('opens in a tab created by Ctrl+click, but not from a copied URL', async () => {
    const page = await openPortal(application, 'acme');
    const [clickedTab] = await Promise.all([
      page.context().waitForEvent('page'),
      getLink(page, 'Deliveries').click({ modifiers: ['ControlOrMeta'] }),
    ]);
    await expectHeading(clickedTab, 'No deliveries yet');
    const pastedTab = await page.context().newPage();
    await pastedTab.goto(page.url());
    await expectHeading(pastedTab, 'This page needs a link');
  });

  it('cannot access another tenant, and discards a tenant’s data when another tenant’s link is opened', async () => {
    const [other, own] = [application.createTenant(), application.createTenant()];
    const deliveryId = await other.createDeadLetter('theirs');
    const page = await openPortal(application, other.tenantId);
    await expectText(page, '/gone');

    await page.goto(await createPortalLink(application, own.tenantId));
    await expectHeading(page, 'No endpoints yet');
    for (const [route, heading] of [
      ['/endpoint?id=theirs', 'No such endpoint'],
      [`/delivery?id=${deliveryId}`, 'No such delivery'],
      [`/deliveries?registrationId=theirs&tenantId=${other.tenantId}`, 'No deliveries match'],
      ['/dead-letters?registrationId=theirs', 'No matching dead letters'],
    ] as const) {
      await navigateToRoute(page, route);
      await expectHeading(page, heading);
    }
    expect(await requestWithPageToken(page, 'GET', `/deliveries?tenantId=${other.tenantId}`)).toBe(403);
    expect(await requestWithPageToken(page, 'GET', '/deliveries?allTenants=true')).toBe(403);
    expect(await requestWithPageToken(page, 'POST', `/dead-letters/${deliveryId}/replay`)).toBe(404);
    expect(await requestWithPageToken(page, 'POST', '/portal-links')).toBe(404);
  });

  it('shows a viewer the same views without controls, and rejects a viewer’s mutations', async () => {
    const { tenantId, createDeadLetter } = application.createTenant();
    const deliveryId = await createDeadLetter('broken');
    const page = await openPortal(application, tenantId, { role: 'viewer' });
    const controls: string[] = [];
    for (const [route, text] of [
      ['/', '/gone'],
      ['/endpoint?id=broken', 'Signing secret'],
      [`/delivery?id=${deliveryId}`, 'no such hook'],
      ['/dead-letters', 'grouped by cause'],
      ['/dead-letter-group?registrationId=broken&reason=rejected&httpStatus=404', 'job.failed'],
      ['/new-endpoint', 'for viewing only'],
      ['/edit-endpoint?id=broken', 'for viewing only'],
    ] as const) {
      await navigateToRoute(page, route);
      await expectText(page, text);
      await page.waitForFunction(() => !document.querySelector('.skeleton'));
      controls.push(...(await page.locator('button, .button, form input').allTextContents()));
    }
    expect(controls).toEqual(['Copy code', 'Copy code', 'Copy', 'Inspect']);
    expect(await requestWithPageToken(page, 'GET', '/registrations/broken')).toBe(200);
    expect(await requestWithPageToken(page, 'POST', '/registrations/broken/rotate-secret')).toBe(403);
  });

  it('shows nothing once its link has expired, until a new one is opened', async () => {
    const { tenantId, createDeadLetter } = application.createTenant();
    await createDeadLetter();
    const page = await openPortal(application, tenantId);
    using database = new DatabaseSync(application.databasePath, { timeout: 10_000 });
    database
      .prepare('update webhook_portal_links set expires_at = ? where tenant_id = ?')
      .run(Date.now(), tenantId);

    // No interaction is needed: the page's polling detects the expiry.
    await expectHeading(page, 'This link has expired');
    expect(await page.content()).not.toContain(tenantId);
    expect(await requestWithPageToken(page, 'GET', '/registrations')).toBe(401);
    await page.reload();
    await expectHeading(page, 'This link has expired');

    await page.goto(await createPortalLink(application, tenantId));
    await expectText(page, '/gone');
    await navigateToRoute(page, 'token=truncated…');
    await expectHeading(page, 'This link has expired');
  });
});
