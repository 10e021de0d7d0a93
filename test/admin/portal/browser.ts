import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import axe from 'axe-core';
import {
  chromium,
  type Browser,
  type BrowserContext,
  type BrowserContextOptions,
  type Locator,
  type Page,
} from 'playwright-core';
import { WebhookPortal } from '../../../src/index.js';
import { createTempDirectory, registerCleanup, waitUntil } from '../../support/app.js';
import type { HttpApp } from '../../support/http-app.js';
import { findProgram } from '../../support/postgres-server.js';

const executablePath = process.env['CHROMIUM_PATH'] ?? findProgram('chromium', []);
const BROWSER_ARGS = ['--disable-gpu', '--disable-quic'];
const ACTION_TIMEOUT_MS = 30_000;

export const BROWSER_TEST_TIMEOUT_MS = 240_000;

let browser: Browser;

/** Declares a suite whose tests share one Chromium process. The suite is skipped if Chromium is not installed. */
export function describeInChromium(title: string, declareTests: () => void): void {
  (executablePath ? describe : describe.skip)(`${title}, in Chromium`, () => {
    beforeAll(async () => {
      browser = await chromium.launch({
        executablePath,
        args: BROWSER_ARGS,
        ignoreDefaultArgs: ['--disable-back-forward-cache'],
      });
    }, BROWSER_TEST_TIMEOUT_MS);
    afterAll(() => browser?.close(), BROWSER_TEST_TIMEOUT_MS);
    declareTests();
  });
}

/** Opens a page in a new browser context. The test fails on an uncaught error, a CSP violation or a non-loopback request. */
export async function createPage(options: BrowserContextOptions = {}): Promise<Page> {
  const context = await browser.newContext({
    locale: 'en-GB',
    timezoneId: 'UTC',
    reducedMotion: 'reduce',
    ...options,
  });
  context.setDefaultTimeout(ACTION_TIMEOUT_MS);
  const page = await context.newPage();
  const errors: string[] = [];
  page.on('pageerror', (error) => errors.push(String(error.stack)));
  page.on('request', (request) => {
    if (!/^(?:data:|http:\/\/127\.0\.0\.1:)/.test(request.url()))
      errors.push(`Non-loopback request: ${request.url()}`);
  });
  page.on('console', (message) => {
    if (message.type() === 'error' && !message.text().startsWith('Failed to load resource'))
      errors.push(message.text());
  });
  registerCleanup(async () => {
    await context.close();
    expect(errors).toEqual([]);
  });
  return page;
}

export async function createPortalLink(
  application: HttpApp,
  tenantId: string,
  role: 'manager' | 'viewer' = 'manager',
): Promise<string> {
  const { url } = await application.app.get(WebhookPortal).createLink({ tenantId, role });
  return (await application.app.getUrl()) + url;
}

export async function createOperatorLink(application: HttpApp, actor: string): Promise<string> {
  const { url } = await application.app.get(WebhookPortal).createLink({ role: 'operator', actor });
  return (await application.app.getUrl()) + url;
}

export async function openPortal(
  application: HttpApp,
  tenantId: string,
  { role, ...options }: BrowserContextOptions & { role?: 'manager' | 'viewer' } = {},
): Promise<Page> {
  const page = await createPage(options);
  await page.goto(await createPortalLink(application, tenantId, role));
  await expectHeading(page, 'Overview');
  return page;
}

/** Navigates the open portal to `route` by changing the URL fragment. */
export async function navigateToRoute(page: Page, route: string): Promise<void> {
  await page.goto(new URL(`#${route}`, page.url()).href);
}

export function getButton(scope: Page | Locator, name: string | RegExp): Locator {
  return scope.getByRole('button', { name, exact: true });
}

export function getLink(scope: Page | Locator, name: string | RegExp): Locator {
  return scope.getByRole('link', { name }).first();
}

export function expectHeading(page: Page, name: string): Promise<void> {
  return page.getByRole('heading', { name, exact: true }).waitFor();
}

export function expectText(scope: Page | Locator, text: string | RegExp): Promise<void> {
  return scope.getByText(text).first().waitFor();
}

/** Returns every axe-core violation on the page, of any impact level. */
export async function findAccessibilityViolations(page: Page): Promise<string[]> {
  if (!(await page.evaluate('Boolean(window.axe)'))) await page.evaluate(axe.source);
  // With `preload`, axe fetches the style sheets, which the content security policy blocks.
  const { violations } = await page.evaluate<axe.AxeResults>(
    "axe.run({ preload: false, resultTypes: ['violations'] })",
  );
  return violations.flatMap(({ id, impact, nodes }) => nodes.map(({ html }) => `${impact} ${id}: ${html}`));
}

export function getListedIds(page: Page): Promise<string[]> {
  return page.locator('tbody .row-link code').allTextContents();
}

export function expectListedIds(page: Page, expectedIds: string[]): Promise<void> {
  return waitUntil(async () => expect(await getListedIds(page)).toEqual(expectedIds));
}

export async function readAndDismissSecret(page: Page): Promise<string> {
  const secret = await page.getByRole('dialog').getByText('whsec_').innerText();
  await getButton(page, 'I have saved it').click();
  return secret;
}

/** Lets the next matching mutation reach the server, and resets its connection before the response arrives. */
export async function dropNextResponse(page: Page, urlPattern: string): Promise<void> {
  let isDropped = false;
  await page.route(urlPattern, async (route) => {
    const request = route.request();
    if (isDropped || request.method() === 'GET' || request.postDataJSON()?.dryRun) return route.fallback();
    isDropped = true;
    await route.fetch();
    await route.abort('connectionreset');
  });
}

/** Delays the matching mutations until the returned function is called. */
export async function delayMutations(page: Page, urlPattern: string): Promise<() => void> {
  const { promise, resolve } = Promise.withResolvers<void>();
  await page.route(urlPattern, async (route) => {
    const request = route.request();
    if (request.method() !== 'GET' && !request.postDataJSON()?.dryRun) await promise;
    await route.fallback();
  });
  return resolve;
}

/** Starts another Chromium, whose profile has the setting "Block third-party cookies". It also denies a frame its storage. */
export function launchWithThirdPartyCookiesBlocked(): Promise<BrowserContext> {
  const profileDirectory = createTempDirectory();
  mkdirSync(join(profileDirectory, 'Default'));
  writeFileSync(
    join(profileDirectory, 'Default', 'Preferences'),
    JSON.stringify({ profile: { cookie_controls_mode: 1 } }),
  );
  return chromium.launchPersistentContext(profileDirectory, { executablePath, args: BROWSER_ARGS });
}
