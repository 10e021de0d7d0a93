import { jest } from '@jest/globals';
import type { Page } from 'playwright-core';
import { waitUntil } from '../../support/app.js';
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
  navigateToRoute,
} from './browser.js';

jest.setTimeout(BROWSER_TEST_TIMEOUT_MS);

/** Occurs in every value of the first tenant. */
const MARKER = 'first-tenant';

/** Returns the page's URL, title, markup, input values and storage as one string. */
function capturePageState(page: Page): Promise<string> {
  return page.evaluate(() =>
    JSON.stringify([
      location.href,
      document.documentElement.outerHTML,
      Array.from(document.querySelectorAll('input'), (input) => input.value),
      history.state,
      Object.entries(sessionStorage),
      Object.entries(localStorage),
    ]),
  );
}

describeInChromium('opening another tenant’s link in the same tab', () => {
  let application: HttpApp;
  beforeAll(async () => void (application = await startHttpApp('express')));
  afterAll(() => application?.close());

  /** Opens the first tenant's endpoint. The second tenant has no endpoints. */
  async function openFirstTenant(existingPage?: Page) {
    const [first, second] = [application.createTenant(), application.createTenant()];
    await application.manager.register(first.context, {
      id: `${MARKER}-id`,
      description: `${MARKER}-name`,
      url: application.receiver.url,
    });
    const firstLink = await createPortalLink(application, first.tenantId);
    const page = existingPage ?? (await createPage());
    await page.goto(firstLink);
    await getLink(page, `${MARKER}-name`).click();
    await expectHeading(page, 'Signing secret');
    const privateValues = [MARKER, first.tenantId, firstLink.split('=')[1], 'whsec_', 'class=."toast'];
    async function expectOnlySecondTenant(): Promise<void> {
      await expectText(page, 'No endpoints yet');
      const pageState = await capturePageState(page);
      expect(pageState).toContain(second.tenantId);
      expect(pageState.match(new RegExp(privateValues.join('|'), 'g'))).toBeNull();
    }
    return { page, secondLink: await createPortalLink(application, second.tenantId), expectOnlySecondTenant };
  }

  async function rotateSecret(page: Page): Promise<void> {
    await getButton(page, 'Rotate secret').click();
    await getButton(page, 'Rotate').click();
  }

  it('removes an open secret dialog and a notice', async () => {
    const { page, secondLink, expectOnlySecondTenant } = await openFirstTenant();
    await getButton(page, 'Pause').click();
    await rotateSecret(page);
    await expectText(page.getByRole('dialog'), 'whsec_');
    await page.goto(secondLink);
    await expectOnlySecondTenant();
  });

  it('removes a secret dialog when session storage is blocked', async () => {
    const page = await createPage();
    await page.addInitScript(() => {
      Storage.prototype.getItem = Storage.prototype.setItem = () => {
        throw new DOMException('Access is denied.', 'SecurityError');
      };
    });
    const { secondLink, expectOnlySecondTenant } = await openFirstTenant(page);
    await rotateSecret(page);
    await expectText(page.getByRole('dialog'), 'whsec_');
    await page.goto(secondLink);
    await expectOnlySecondTenant();
  });

  it('ignores a late response, which would show a secret and navigate', async () => {
    const { page, secondLink, expectOnlySecondTenant } = await openFirstTenant();
    await navigateToRoute(page, '/new-endpoint');
    await page.getByLabel('URL').fill(`${application.receiver.url}/${MARKER}`);
    // The response is released by the link's own hashchange event, before any reload can complete.
    await page.evaluate(() => {
      const originalFetch = fetch;
      const linkOpened = new Promise((resolve) => addEventListener('hashchange', resolve));
      window.fetch = async (url, init) => {
        const response = await originalFetch(url, init);
        if (init?.method !== 'POST') return response;
        const body = await response.text();
        document.body.dataset['responseDeferred'] = 'true';
        await linkOpened;
        return new Response(body, response);
      };
    });
    await getButton(page, 'Add endpoint').click();
    await page.locator('[data-response-deferred]').waitFor({ state: 'attached' });
    await page.evaluate((url) => location.assign(url), secondLink);
    await page.getByRole('heading', { name: /^No (endpoints yet|such endpoint)$/ }).waitFor();
    expect(new URL(page.url()).hash).toBe('#/');
    await expectOnlySecondTenant();
  });

  it('is blank while the second link loads', async () => {
    const { page, secondLink, expectOnlySecondTenant } = await openFirstTenant();
    await rotateSecret(page);
    await expectText(page.getByRole('dialog'), 'whsec_');
    await page.evaluate(() =>
      addEventListener('hashchange', () =>
        sessionStorage.setItem('visibleText', document.body.innerText.trim()),
      ),
    );
    await page.goto(secondLink);
    await expectOnlySecondTenant();
    expect(await page.evaluate(() => sessionStorage.getItem('visibleText'))).toBe('');
  });

  it('resets the first tenant’s history entries, whose titles contain no tenant data', async () => {
    const { page, secondLink, expectOnlySecondTenant } = await openFirstTenant();
    await navigateToRoute(page, `/deliveries?anyId=${MARKER}-job`);
    await expectHeading(page, 'No deliveries match');
    await navigateToRoute(page, '/new-endpoint');
    await page.getByLabel('Description').fill(`${MARKER}-draft`);
    await page.goto(secondLink);
    await expectText(page, 'No endpoints yet');
    const session = await page.context().newCDPSession(page);
    const readHistory = async () => (await session.send('Page.getNavigationHistory')).entries;
    expect((await readHistory()).map(({ title }) => title).join()).not.toContain(MARKER);

    for (let step = 0; step < 3; step++) {
      await page.goBack();
      await waitUntil(() => expect(new URL(page.url()).hash).toBe('#/'));
      await expectOnlySecondTenant();
    }
    expect((await readHistory()).map(({ url }) => url).join()).not.toContain(MARKER);
  });

  it('discards a document that is restored from the back/forward cache', async () => {
    const { page, secondLink, expectOnlySecondTenant } = await openFirstTenant();
    await rotateSecret(page);
    await expectText(page.getByRole('dialog'), 'whsec_');
    await page.evaluate(() =>
      addEventListener('pageshow', (event) => sessionStorage.setItem('persisted', String(event.persisted))),
    );
    await page.goto(new URL('/application-page', secondLink).href);
    await page.goto(secondLink);
    await expectText(page, 'No endpoints yet');
    const session = await page.context().newCDPSession(page);
    const evaluateExpression = async (expression: string) =>
      (await session.send('Runtime.evaluate', { expression })).result.value;
    await evaluateExpression('history.go(-2)');
    // Playwright does not track a restored document, so this polls through the DevTools protocol.
    await waitUntil(async () => expect(await evaluateExpression('sessionStorage.persisted')).toBe('true'));
    await waitUntil(async () =>
      expect(await evaluateExpression('document.body.innerText')).toContain('No endpoints yet'),
    );
    await expectOnlySecondTenant();
  });
});
