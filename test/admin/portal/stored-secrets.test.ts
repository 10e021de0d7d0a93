import { jest } from '@jest/globals';
import { Webhook } from 'standardwebhooks';
import { createJobEvent, createReceiver } from '../../support/app.js';
import { startHttpApp, type HttpApp } from '../../support/http-app.js';
import {
  BROWSER_TEST_TIMEOUT_MS,
  getButton,
  expectText,
  describeInChromium,
  openPortal,
  navigateToRoute,
} from './browser.js';

jest.setTimeout(BROWSER_TEST_TIMEOUT_MS);

describeInChromium('an endpoint’s stored secrets', () => {
  let application: HttpApp;
  beforeAll(async () => void (application = await startHttpApp('express')));
  afterAll(() => application?.close());

  it.each([
    ['a header is entered again', '', { 'X-Key': 'old' }, 'new'],
    ['a header is removed', '', { 'X-Key': 'old' }, undefined],
    ['the URL’s credentials are removed', 'user:password@', {}, undefined],
  ])('do not follow a change of origin, after %s', async (_title, userInfo, headers, expectedValue) => {
    const { context, tenantId } = application.createTenant();
    const url = application.receiver.url.replace('//', `//${userInfo}`);
    await application.manager.register(context, { id: 'main', url, headers });
    const newReceiver = await createReceiver({ tls: false });
    const page = await openPortal(application, tenantId);
    await navigateToRoute(page, '/edit-endpoint?id=main');
    await page.getByLabel('URL').fill(newReceiver.url);
    await expectText(page, 'This URL is on a different server');
    await page.getByLabel('URL').fill(`${application.receiver.url}/same-origin`);
    await page.getByPlaceholder('Unchanged').waitFor();

    await page.getByLabel('URL').fill(newReceiver.url);
    await getButton(page, 'Save changes').click();
    await expectText(page.getByRole('alert'), 'Enter the value of');
    if (expectedValue) await page.getByLabel('Value of X-Key').fill(expectedValue);
    else await getButton(page, /^Remove /).click();
    await getButton(page, 'Save changes').click();
    await expectText(page, 'Changes saved');
    await application.manager.dispatch(context, createJobEvent());
    const [request] = await newReceiver.waitForRequests(1);
    expect([request!.headers['x-key'], request!.headers['authorization']]).toEqual([
      expectedValue,
      undefined,
    ]);
  });

  it('keep the URL’s credentials until the Authorization header is removed', async () => {
    const { context, tenantId } = application.createTenant();
    const url = application.receiver.url.replace('//', '//user:password@');
    await application.manager.register(context, { id: 'main', url });
    const getHeaders = async () => (await application.manager.registration(context, 'main'))!.headers;
    const page = await openPortal(application, tenantId);
    await navigateToRoute(page, '/edit-endpoint?id=main');
    await getButton(page, 'Add header').click();
    await page.getByLabel('Name of header 2').fill('X-Key');
    await page.getByLabel('Value of header 2').fill('value');
    await getButton(page, 'Save changes').click();
    await expectText(page, 'Changes saved');
    expect(await getHeaders()).toEqual({ 'X-Key': 'value', Authorization: `Basic ${btoa('user:password')}` });

    await navigateToRoute(page, '/edit-endpoint?id=main');
    await getButton(page, 'Remove Authorization').click();
    await getButton(page, 'Save changes').click();
    await expectText(page, 'Signing secret');
    expect(await getHeaders()).toEqual({ 'X-Key': 'value' });
  });

  it('keep the old secret and its overlap when a lost new secret is replaced', async () => {
    const { context, tenantId } = application.createTenant();
    const receiver = await createReceiver({ tls: false });
    const original = await application.manager.register(context, { id: 'main', url: receiver.url });
    const lost = await application.manager.rotateSecret(context, 'main', { overlapMs: 3_600_000 });
    const page = await openPortal(application, tenantId);
    await navigateToRoute(page, '/endpoint?id=main');
    await getButton(page, 'Rotate secret').click();
    await expectText(page, 'replaces its new secret immediately');
    expect(await page.getByLabel('Keep it until').isChecked()).toBe(true);
    await getButton(page, 'Rotate').click();
    const newSecret = await page.getByRole('dialog').getByText('whsec_').innerText();

    expect((await application.manager.registration(context, 'main'))!.overlapEndsAt).toEqual(
      lost.overlapEndsAt,
    );
    await application.manager.dispatch(context, createJobEvent());
    const { body, headers, json } = (await receiver.waitForRequests(1))[0]!;
    expect(new Webhook(original.secret).verify(body, headers)).toEqual(json);
    expect(new Webhook(newSecret).verify(body, headers)).toEqual(json);
    expect(() => new Webhook(lost.secret).verify(body, headers)).toThrow('No matching signature');
  });
});
