import { jest } from '@jest/globals';
import { waitUntil } from '../../support/app.js';
import { range } from '../../support/fixtures.js';
import {
  BROWSER_TEST_TIMEOUT_MS,
  createOperatorLink,
  createPage,
  createPortalLink,
  describeInChromium,
  expectHeading,
  expectText,
  getButton,
  getLink,
  navigateToRoute,
} from './browser.js';
import { usePortalApp } from './portal-app.js';

jest.setTimeout(BROWSER_TEST_TIMEOUT_MS);

describeInChromium('the operator console', () => {
  const createTenant = usePortalApp();

  async function openConsole(application, route = '/') {
    const page = await createPage();
    await page.goto(await createOperatorLink(application, 'support-desk'));
    await expectHeading(page, 'Endpoints of all tenants');
    await navigateToRoute(page, route);
    return page;
  }

  it("lists failing endpoints first, and audits a pause and a replay under the operator's name", async () => {
    const [healthy, failing] = [await createTenant(), await createTenant()];
    failing.receiver.handler = 404;
    for (const tenant of [healthy, failing]) await tenant.dispatch('job-1');
    await waitUntil(async () =>
      expect((await failing.api.get('/endpoint-health')).body.items).toMatchObject([{ health: 'failing' }]),
    );
    const page = await openConsole(failing.application);
    const firstRow = page.locator('tbody tr').first();
    expect(await firstRow.innerText()).toMatch(new RegExp(`${failing.tenantId}[^]*Failing[^]*returned 404`));

    await firstRow.getByRole('link').press('Enter');
    await expectText(page, `You are in the portal of ${failing.tenantId}`);
    await getButton(page, 'Pause').click();
    await getButton(page, 'Resume').waitFor();
    await page.reload();
    await getLink(page, 'Dead letters').click();
    await getButton(page, /^Replay/).click();
    await getButton(page, 'Replay 1 delivery').click();
    await page.getByRole('progressbar').waitFor();
    expect((await failing.api.get('/audit')).body.items).toMatchObject(
      ['dead-letters.replayed', 'registration.paused'].map((action) => ({
        action,
        actor: 'support-desk',
        role: 'operator',
      })),
    );
    expect((await healthy.getRegistration()).paused).toBe(false);

    await getLink(page, 'audit log').click();
    await expectText(page, 'registration.paused');
    expect(await page.locator('tbody tr').count()).toBe(2);
  });

  it('finds a tenant, delivery, event or job id, and opens it in its tenant', async () => {
    const tenant = await createTenant();
    const jobId = '<b>job</b> & #1';
    const { eventId, deliveryIds } = await tenant.enqueue(jobId);
    const page = await openConsole(tenant.application, '/search');
    for (const [id, heading] of [
      [tenant.tenantId.slice(0, -4), 'Overview'],
      [deliveryIds[0], 'Payload'],
      [eventId, 'job.completed'],
      [jobId, 'Deliveries'],
    ]) {
      await page.getByRole('textbox').fill(`\u00a0${id} `);
      await page.keyboard.press('Enter');
      await getLink(page.getByRole('table'), id).click();
      await expectText(page, `You are in the portal of ${tenant.tenantId}`);
      await expectHeading(page, heading);
      await page.goBack();
      await expectHeading(page, 'Search');
    }
    await page.getByRole('textbox').fill('unknown');
    await page.keyboard.press('Enter');
    await expectHeading(page, 'Nothing has this ID');
  });

  it("keeps nothing of one tenant's draft or late response when the operator opens another", async () => {
    const [first, second] = [await createTenant({ description: 'First marker' }), await createTenant()];
    const page = await openConsole(first.application, `/search?query=${first.tenantId}`);
    await getLink(page, first.tenantId).click();
    await getLink(page, 'Add endpoint').click();
    await page.getByLabel('Description').fill('Draft marker');
    const lateResponse = Promise.withResolvers<void>();
    await page.route(`**/api/*tenantId=${first.tenantId}`, (route) =>
      lateResponse.promise.then(() => route.continue()),
    );
    await getLink(page, 'Deliveries').click();
    await getLink(page, 'All tenants').click();
    await page.getByRole('textbox').fill(second.tenantId);
    await page.keyboard.press('Enter');
    await expectHeading(page, 'Search');
    await getLink(page, second.tenantId).click();
    lateResponse.resolve();
    await getLink(page, 'Add endpoint').click();
    expect(await page.getByLabel('Description').inputValue()).toBe('');
    expect(await page.evaluate('document.body.innerText + JSON.stringify(sessionStorage)')).not.toMatch(
      new RegExp(`marker|${first.tenantId}`),
    );
  });

  it('pages through the endpoints, and recovers from a cut connection', async () => {
    const { application, manager, context, receiver } = await createTenant();
    for (const index of range(30))
      await manager.register(context, { id: `paused-${index}`, url: receiver.url, paused: true });
    const page = await openConsole(application, '/?health=paused');
    await page.route('**/api/operator/endpoints*cursor*', (route) => route.abort('connectionreset'), {
      times: 1,
    });
    await getLink(page, 'Next').click();
    await getButton(page, 'Try again').click();
    await getLink(page, 'Previous').waitFor();
    expect(await page.locator('tbody tr').count()).toBeLessThan(10);
  });

  it("shows a tenant's link only its own portal, whatever the address says", async () => {
    const [own, other] = [await createTenant(), await createTenant({ description: 'Other marker' })];
    const url = new URL(await createPortalLink(own.application, own.tenantId));
    url.searchParams.set('tenant', other.tenantId);
    const page = await createPage();
    await page.goto(url.href);
    await getLink(page, 'Main').waitFor();
    expect(await page.locator('body').innerText()).not.toContain('marker');
    for (const route of ['/search?query=tenant', '/audit-log']) {
      await navigateToRoute(page, route);
      await expectHeading(page, 'No such page');
    }
  });
});
