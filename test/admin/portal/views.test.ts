import { join } from 'node:path';
import { jest } from '@jest/globals';
import type { Page } from 'playwright-core';
import type { HttpApp } from '../../support/http-app.js';
import {
  findAccessibilityViolations,
  BROWSER_TEST_TIMEOUT_MS,
  getButton,
  expectHeading,
  expectText,
  describeInChromium,
  getLink,
  createOperatorLink,
  createPortalLink,
  createPage,
  navigateToRoute,
} from './browser.js';
import { addCrowdedTenant, startSampleApp } from './sample-app.js';

jest.setTimeout(BROWSER_TEST_TIMEOUT_MS);

/** If set, a screenshot of each view is written to this directory. */
const screenshotDirectory = process.env['PORTAL_SCREENSHOTS'];

const SCREENS = {
  wide: { viewport: { width: 1200, height: 800 }, deviceScaleFactor: screenshotDirectory ? 1.5 : 1 },
  narrow: { viewport: { width: 360, height: 740 }, isMobile: true, hasTouch: true },
};
// The first two combinations cover both layouts and both colour schemes.
const DISPLAY_VARIANTS = (
  [
    ['wide', 'light'],
    ['narrow', 'dark'],
    ['wide', 'dark'],
    ['narrow', 'light'],
  ] as const
).slice(0, screenshotDirectory ? 4 : 2);

describeInChromium('every view of the portal', () => {
  let application: HttpApp;
  // The views change the sample data, so each test has its own application.
  beforeEach(async () => void (application = await startSampleApp()));
  afterEach(() => application?.close());

  async function openFirstDelivery(page: Page, search: string): Promise<void> {
    await navigateToRoute(page, `/deliveries?${search}`);
    await getLink(page, 'job.completed').click();
    await expectHeading(page, 'Payload');
  }

  /** Each function opens a view from the page state that the previous function left, so the order matters. */
  const VIEWS: Record<string, (page: Page) => Promise<unknown>> = {
    async overview(page) {
      await page.goto(await createPortalLink(application, 'acme'));
      await expectText(page, '2 of 4 endpoints need attention.');
    },
    async endpoint(page) {
      await getLink(page, 'Document archive').click();
      await expectText(page, 'render-48230');
    },
    async test(page) {
      await getButton(page, 'Send test').click();
      await expectHeading(page, 'The test failed');
    },
    async rotate(page) {
      await getButton(page, 'Close').click();
      await getButton(page, 'Rotate secret').click();
      await page.getByLabel('End it now').check();
    },
    async secret(page) {
      await getButton(page, 'Rotate').click();
      await expectText(page.getByRole('dialog'), 'whsec_');
    },
    async edit(page) {
      await getButton(page, 'I have saved it').click();
      await getLink(page, 'Edit').click();
      await page.getByLabel('Schema of job.completed').first().click();
      await getButton(page, 'Add header').click();
    },
    async 'edit-options'(page) {
      for (const label of ['Only events whose data', 'Send an OAuth2', 'Present a client'])
        await page.getByLabel(label).check();
      await page.getByLabel('Filter', { exact: true }).fill('{ "data.region": "eu" }');
      await getButton(page, 'Try the filter').click();
      await expectText(page, 'The filter matches');
    },
    async 'pull-token'(page) {
      await navigateToRoute(page, '/new-endpoint');
      await page.getByLabel('My program fetches').check();
      await page.getByLabel('Description').fill('Back office');
      await getButton(page, 'Add endpoint').click();
      await getButton(page, 'Copy token').waitFor();
    },
    async pull(page) {
      await getButton(page, 'I have saved it').click();
      await page.getByText('Sample code for Node.js (standard)').click();
    },
    async paused(page) {
      await navigateToRoute(page, '/endpoint?id=staging');
      await expectText(page, 'New events are held');
    },
    async deliveries(page) {
      await getLink(page, 'Deliveries').click();
      await getLink(page, 'Older').waitFor();
    },
    async 'no-match'(page) {
      await navigateToRoute(page, '/deliveries?since=2020-01-01T00:00:00Z&until=2020-01-02T00:00:00Z');
      await expectHeading(page, 'No deliveries match');
    },
    retrying: (page) => openFirstDelivery(page, 'registrationId=warehouse&state=pending'),
    dead: (page) => openFirstDelivery(page, 'registrationId=crm&state=dead'),
    async 'dead-letters'(page) {
      await getLink(page, 'Dead letters').click();
      await expectHeading(page, 'No response from your endpoint');
    },
    async group(page) {
      await getLink(page, 'Inspect').click();
      await page.getByRole('table').waitFor();
    },
    async replay(page) {
      await getButton(page, 'Replay all').click();
      await getButton(page, 'Replay 14 deliveries').waitFor();
    },
    async progress(page) {
      await getButton(page, 'Replay 14 deliveries').click();
      await page.getByRole('progressbar').waitFor();
    },
    async backfill(page) {
      await navigateToRoute(page, '/endpoint?id=warehouse');
      await getButton(page, 'Backfill events').click();
      await page.getByLabel('Time', { exact: true }).selectOption('Between…');
      await page.getByLabel('From').fill('2020-01-01T00:00');
      await expectText(page, 'has missed no stored event');
    },
    async 'event-log'(page) {
      await navigateToRoute(page, '/event-log');
      await getLink(page, 'Older').waitFor();
    },
    async event(page) {
      await getLink(page, 'job.completed').click();
      await expectText(page, 'Document archive');
    },
    async events(page) {
      await navigateToRoute(page, '/event-types');
      await expectText(page, 'How many pages it has.');
    },
    async 'crowded-overview'(page) {
      await addCrowdedTenant(application, 'initech');
      await page.goto(await createPortalLink(application, 'initech'));
      await getButton(page, 'Show all 29').waitFor();
    },
    async 'crowded-dead-letters'(page) {
      await getLink(page, 'Dead letters').click();
      await expectText(page, 'Replaying 3 deliveries');
    },
    async 'crowded-endpoint'(page) {
      await navigateToRoute(page, '/endpoint?id=region-0');
      await getButton(page, 'Cancel all pending').waitFor();
    },
    async 'crowded-form'(page) {
      await getLink(page, 'Edit').click();
      await getButton(page, 'Remove X-Fulfilment-Gateway-Routing-Key-1').click();
      await page.getByLabel('Timeout').fill('30');
      await page.keyboard.press('Enter');
      await page.getByRole('alert').waitFor();
    },
    async console(page) {
      await page.goto(await createOperatorLink(application, 'support'));
      await getLink(page, 'Next').waitFor();
    },
    async 'console-search'(page) {
      await navigateToRoute(page, '/search?query=render-48230');
      await page.getByRole('table', { name: 'Matches' }).waitFor();
    },
    async 'console-no-match'(page) {
      await navigateToRoute(page, '/search?query=unknown');
      await expectHeading(page, 'Nothing has this ID');
    },
    async 'console-audit-log'(page) {
      await getLink(page, 'Audit log').click();
      await expectText(page, 'registration.secret-rotated');
    },
    async 'console-tenant'(page) {
      await getLink(page, 'acme').click();
      await expectText(page, 'You are in the portal of acme');
    },
    async empty(page) {
      await page.goto(await createPortalLink(application, 'globex', 'viewer'));
      await expectHeading(page, 'No endpoints yet');
    },
    async 'empty-event-log'(page) {
      await navigateToRoute(page, '/event-log');
      await expectHeading(page, 'No stored events');
    },
    async error(page) {
      await page.route('**/api/deliveries*', (route) => route.abort());
      await getLink(page, 'Deliveries').click();
      await getButton(page, 'Try again').waitFor();
    },
    async loading(page) {
      await page.route('**/api/dead-letters/summary*', () => {});
      await getLink(page, 'Dead letters').click();
      await page.locator('.skeleton').waitFor();
    },
    async expired(page) {
      await navigateToRoute(page, 'token=unknown');
      await expectHeading(page, 'This link has expired');
    },
  };

  it('reports an injected contrast violation through axe-core', async () => {
    const page = await createPage();
    await page.goto(await createPortalLink(application, 'globex'));
    await expectHeading(page, 'No endpoints yet');
    await page.evaluate(() => document.documentElement.style.setProperty('--muted', '#ddd'));
    expect(await findAccessibilityViolations(page)).toContainEqual(
      expect.stringMatching(/^serious color-contrast/),
    );
  });

  it.each(DISPLAY_VARIANTS)('passes axe-core and fits the screen, %s and %s', async (screen, colorScheme) => {
    const page = await createPage({ ...SCREENS[screen], colorScheme });
    const violations: string[] = [];
    for (const [name, openView] of Object.entries(VIEWS)) {
      await openView(page);
      if (name !== 'loading') await page.waitForFunction(() => !document.querySelector('.skeleton'));
      if (screenshotDirectory) {
        await page.mouse.move(0, 0);
        const fullPage = (await page.getByRole('dialog').count()) === 0;
        await page.screenshot({
          path: join(screenshotDirectory, `${name}-${screen}-${colorScheme}.png`),
          fullPage,
        });
      }
      const width = await page.evaluate(() => document.documentElement.scrollWidth);
      if (width > SCREENS[screen].viewport.width) violations.push(`${name}: ${width} pixels wide`);
      violations.push(
        ...(await findAccessibilityViolations(page)).map((violation) => `${name}: ${violation}`),
      );
    }
    expect(violations).toEqual([]);
  });
});
