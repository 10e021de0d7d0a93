import { jest } from '@jest/globals';
import type { Page } from 'playwright-core';
import { WebhookPortal } from '../../../src/index.js';
import {
  BROWSER_TEST_TIMEOUT_MS,
  createPortalLink,
  describeInChromium,
  expectHeading,
  expectText,
  findAccessibilityViolations,
  getButton,
  getLink,
  navigateToRoute,
} from './browser.js';
import { usePortalApp } from './portal-app.js';

jest.setTimeout(BROWSER_TEST_TIMEOUT_MS);

const readStorage = (page: Page) => page.evaluate(() => JSON.stringify(Object.entries(sessionStorage)));

/** Waits until the field is invalid and focused, and returns its error message. */
async function readFieldError(page: Page, label: string): Promise<string> {
  const input = page.getByLabel(label, { exact: true }).and(page.locator('[aria-invalid=true]:focus'));
  return page.locator(`[id="${await input.getAttribute('aria-describedby')}"]`).innerText();
}

describeInChromium('the portal’s forms', () => {
  const createTenant = usePortalApp();

  it('restore a draft without its secrets after navigation and a new link, for the same tenant only', async () => {
    const { application, context, tenantId, openRoute } = await createTenant();
    const page = await openRoute('/new-endpoint');
    await page.getByLabel('URL').fill('https://user:hidden-password@127.0.0.1/drafted?key=hidden-query');
    await page.getByLabel('Description').fill('Drafted name');
    await getButton(page, 'Add header').click();
    await page.getByLabel('Name of header 1').fill('X-Key');
    await page.getByLabel('Value of header 1').fill('hidden-value');
    expect(await readStorage(page)).not.toContain('hidden-');
    await getLink(page, 'Deliveries').click();
    await expectHeading(page, 'No deliveries yet');
    await page.goBack();
    await expectText(page, 'Your unsaved draft was restored');

    await application.app.get(WebhookPortal).revokeLinks(context);
    await navigateToRoute(page, '/deliveries');
    await expectHeading(page, 'This link has expired');
    await expectText(page, 'Drafted name');
    await page.goto(await createPortalLink(application, tenantId));
    await getLink(page, 'Add endpoint').click();
    await expectText(page, 'Your unsaved draft was restored');
    const labels = ['URL', 'Description', 'Name of header 1', 'Value of header 1'];
    expect(await Promise.all(labels.map((label) => page.getByLabel(label).inputValue()))).toEqual([
      'https://127.0.0.1/drafted',
      'Drafted name',
      'X-Key',
      '',
    ]);

    await page.goto(await createPortalLink(application, application.createTenant().tenantId));
    await expectHeading(page, 'No endpoints yet');
    expect(await readStorage(page)).not.toMatch(/drafted/i);
  });

  it('accept a pasted URL and a decimal comma', async () => {
    const { receiver, openRoute, getRegistration } = await createTenant();
    const page = await openRoute('/edit-endpoint?id=main');
    await page.getByLabel('URL').fill(`\u00a0\u200b127.0.0.1:${receiver.port}/pasted\u200b\u00a0`);
    await page.getByLabel('Rate limit').pressSequentially('2,5');
    await getButton(page, 'Save changes').click();
    await expectText(page, 'Changes saved');
    expect(await getRegistration()).toMatchObject({
      url: `https://127.0.0.1:${receiver.port}/pasted`,
      rateLimitPerSecond: 2.5,
    });
  });

  it('show each error at its field, with the field’s label and unit', async () => {
    const { openRoute } = await createTenant();
    const page = await openRoute('/edit-endpoint?id=main');
    for (const [label, value, expectedError] of [
      ['Timeout', '30', 'Timeout must be more than 0 and at most 15 seconds.'],
      ['Rate limit', '0', 'Rate limit must be a number from 0.001 to 1000000.'],
      ['URL', 'ftp://127.0.0.1/', 'The URL is not HTTPS. Use an https URL.'],
      ['Description', 'x'.repeat(3000), 'Description must be a string of at most 2048 characters.'],
    ] as const) {
      const input = page.getByLabel(label, { exact: true });
      const validValue = await input.inputValue();
      await input.fill(value);
      await input.press('Enter');
      expect(await readFieldError(page, label)).toBe(expectedError);
      await input.fill(validValue);
    }
    await getButton(page, 'Add header').click();
    await page.getByLabel('Name of header 1').fill('X-NextPDF-Event');
    await page.getByLabel('Value of header 1').fill('value');
    await page.keyboard.press('Enter');
    await expectText(page.getByRole('group', { name: 'Custom headers' }), /^"X-NextPDF-Event" is reserved/);
    expect(await findAccessibilityViolations(page)).toEqual([]);

    await navigateToRoute(page, '/deliveries');
    await page.getByLabel('Time', { exact: true }).selectOption('Between…');
    await page.getByLabel('From').fill('0026-05-01T10:00');
    await getButton(page, 'Search').click();
    expect(await readFieldError(page, 'From')).toMatch(/^From has the year 26\./);
  });

  it('edit each header by itself, and undo a removal', async () => {
    const { openRoute, getRegistration } = await createTenant({
      headers: { Kept: '1', Changed: '2', Removed: '3' },
    });
    const page = await openRoute('/edit-endpoint?id=main');
    await getButton(page, 'Remove Kept').click();
    await getButton(page, 'Undo removing Kept').click();
    await page.getByLabel('Value of Changed').fill('new');
    await getButton(page, 'Remove Removed').click();
    await getButton(page, 'Add header').click();
    await page.getByLabel('Name of header 4').fill('Added');
    await page.getByLabel('Value of header 4').fill('4');
    await getButton(page, 'Save changes').click();
    await expectText(page, 'Changes saved');
    expect((await getRegistration()).headers).toEqual({ Kept: '1', Changed: 'new', Added: '4' });
  });

  it('say that the endpoint was removed', async () => {
    const { context, manager, openRoute } = await createTenant();
    const page = await openRoute('/edit-endpoint?id=main');
    await page.getByLabel('Description').fill('Renamed');
    await manager.unregister(context, 'main');
    await getButton(page, 'Save changes').click();
    await expectText(page.getByRole('alert'), 'This endpoint was removed');
    expect(await page.getByText('Changes saved').count()).toBe(0);
  });
});
