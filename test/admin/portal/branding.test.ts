import { jest } from '@jest/globals';
import helmet from 'helmet';
import { WebhookAdminModule, WebhookPortal, type PortalOptions } from '../../../src/index.js';
import { applyFactoryOptions, parseAdminOptions } from '../../../src/admin/admin-options.js';
import { createReceiver, registerCleanup } from '../../support/app.js';
import { startHttpApp } from '../../support/http-app.js';
import {
  BROWSER_TEST_TIMEOUT_MS,
  createPage,
  describeInChromium,
  expectText,
  launchWithThirdPartyCookiesBlocked,
  findAccessibilityViolations,
  getLink,
  openPortal,
} from './browser.js';

jest.setTimeout(BROWSER_TEST_TIMEOUT_MS);

const LOGO =
  'data:image/svg+xml,<svg xmlns="http://www.w3.org/2000/svg" width="40" height="20"><rect width="40" height="20" fill="#c00"/></svg>';

async function startBrandedApp(portal: PortalOptions) {
  const application = await startHttpApp('express', {
    admin: { portal },
    configure: (app) => app.use(helmet()),
  });
  registerCleanup(application.close);
  return application;
}

describe('the branding options', () => {
  it('are normalized, and can come from a factory', () => {
    const portal = {
      title: ' Acme ',
      accentColor: ' F0a ',
      frameAncestors: 'https://App.example/, https://*.example.com:8443',
    };
    expect(applyFactoryOptions({ portal: { returnUrl: '/settings' } }, { portal }).portal).toMatchObject({
      title: 'Acme',
      accentColor: '#ff00aa',
      returnUrl: '/settings',
      frameAncestors: ['https://app.example', 'https://*.example.com:8443'],
    });
    expect(parseAdminOptions({ portal: { logo: '', title: ' ' } }).portal).toMatchObject({
      logo: undefined,
      title: undefined,
    });
  });

  it.each([
    ['logo', 'http://example.com/logo.png'],
    ['logo', 'data:text/html,x'],
    ['logo', 'https://example.com;script-src/logo.png'],
    ['accentColor', '#12345'],
    ['returnUrl', 'javascript:void(0)'],
    ['returnUrl', '//example.com'],
    ['frameAncestors', ['*']],
    ['frameAncestors', ['https://example.com/path']],
    ['frameAncestors', ['https://example.com;script-src']],
    ['title', null],
  ])('reject the %s %j', (name, value) => {
    expect(() => WebhookAdminModule.register({ portal: { [name]: value } })).toThrow(`portal: ${name}`);
  });

  it('add only the logo’s origin and the listed ancestors to the content security policy', async () => {
    const application = await startBrandedApp({
      logo: 'https://cdn.example/a/logo.png',
      frameAncestors: ['https://app.example'],
    });
    const { headers } = await application.sendRequest('GET', '/webhooks/portal/');
    expect(String(headers['content-security-policy']).split('; ')).toEqual(
      expect.arrayContaining([
        "img-src 'self' https://cdn.example",
        "frame-ancestors 'self' https://app.example",
      ]),
    );
  });
});

describeInChromium('a branded portal', () => {
  it.each(['#ffe600', '#000000', '#7a7a7a'])(
    'keeps its contrast with the accent %s, light and dark',
    async (accentColor) => {
      const application = await startBrandedApp({ accentColor });
      const { tenantId, createDeadLetter } = application.createTenant();
      await createDeadLetter();
      const page = await openPortal(application, tenantId);
      const channels = Uint8Array.fromHex(accentColor.slice(1)).join(', ');
      expect(
        await getLink(page, 'Add endpoint').evaluate((button) => getComputedStyle(button).backgroundColor),
      ).toBe(`rgb(${channels})`);
      for (const colorScheme of ['light', 'dark'] as const) {
        await page.emulateMedia({ colorScheme });
        expect(await findAccessibilityViolations(page)).toEqual([]);
      }
    },
  );

  it('shows its title, logo, tenant name and return link, with markup as text', async () => {
    const title = 'Acme </title>"<b> & $& hooks';
    const application = await startBrandedApp({ title, logo: LOGO, returnUrl: '/settings' });
    const { url } = await application.app
      .get(WebhookPortal)
      .createLink({ tenantId: 'id-1234', role: 'viewer' }, { tenantName: '<i>Globex</i>' });
    const page = await createPage({ viewport: { width: 320, height: 640 } });
    await page.goto((await application.app.getUrl()) + url);
    await expectText(page, '<i>Globex</i>');
    await page.waitForFunction((expected) => document.title === expected, `Overview · ${title}`);
    expect(await page.content()).not.toContain('id-1234');
    expect(await page.locator('.brand img').evaluate((image: HTMLImageElement) => image.naturalWidth)).toBe(
      40,
    );
    expect(await getLink(page, 'Back to the application').getAttribute('href')).toBe('/settings');
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(320);
    expect(await findAccessibilityViolations(page)).toEqual([]);
  });

  it('works in a listed site’s frame with third-party cookies blocked, and not in another’s', async () => {
    const [listedParent, otherParent] = [
      await createReceiver({ tls: false }),
      await createReceiver({ tls: false }),
    ];
    // "localhost" and "127.0.0.1" are different sites, so the frame is a third party.
    const getOrigin = ({ port }: { port: number }) => `http://localhost:${port}`;
    const application = await startBrandedApp({
      frameAncestors: [getOrigin(listedParent)],
      returnUrl: `${getOrigin(listedParent)}/returned`,
    });
    const { url } = await application.app
      .get(WebhookPortal)
      .createLink({ tenantId: 'acme', role: 'manager' });
    listedParent.handler = otherParent.handler = {
      headers: { 'content-type': 'text/html' },
      body: `<iframe width="1000" height="700" src="${await application.app.getUrl()}${url}"></iframe>`,
    };
    await using context = await launchWithThirdPartyCookiesBlocked();
    const page = await context.newPage();
    await page.goto(getOrigin(listedParent));
    const frame = page.frameLocator('iframe');
    await frame.getByRole('link', { name: 'Add endpoint' }).click();
    await expect(frame.locator('body').evaluate(() => sessionStorage.length)).rejects.toThrow(
      'Access is denied',
    );
    await frame.getByLabel('URL').fill(application.receiver.url);
    // Without storage the draft cannot survive the page, so leaving asks first.
    const dismissedPrompt = page
      .waitForEvent('dialog')
      .then((prompt) => prompt.dismiss().then(() => prompt.type()));
    await frame.getByRole('link', { name: 'Back to the application' }).click({ noWaitAfter: true });
    expect(await dismissedPrompt).toBe('beforeunload');
    await frame.getByRole('button', { name: 'Add endpoint' }).click();
    await frame.getByRole('button', { name: 'Copy' }).click();
    await frame.getByRole('button', { name: 'Copied' }).waitFor();
    await frame.getByRole('button', { name: 'I have saved it' }).click();
    await frame.getByRole('link', { name: 'Back to the application' }).click();
    await page.waitForURL('**/returned');

    const violation = page.waitForEvent('console', (message) => message.text().includes('frame-ancestors'));
    await page.goto(getOrigin(otherParent));
    await violation;
    expect(await frame.getByRole('heading', { name: 'Overview' }).count()).toBe(0);
  });
});
