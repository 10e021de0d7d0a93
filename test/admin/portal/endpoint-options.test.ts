import { execFileSync } from 'node:child_process';
import { jest } from '@jest/globals';
import { createCertificate } from '../../support/certificates.js';
import { createReceiver } from '../../support/app.js';
import { CLIENT_SECRET, createStubTokenServer } from '../../support/token-servers.js';
import {
  BROWSER_TEST_TIMEOUT_MS,
  describeInChromium,
  dropNextResponse,
  expectHeading,
  expectText,
  getButton,
  getLink,
  navigateToRoute,
  readAndDismissSecret,
} from './browser.js';
import { usePortalApp } from './portal-app.js';

jest.setTimeout(BROWSER_TEST_TIMEOUT_MS);

/** Runs the portal's sample in Node.js, for the request and for a copy whose body has another last byte. */
function runSample(sample: string, { body, headers }, key: string): unknown {
  const script = `${sample}
    const { body, headers, key } = JSON.parse(process.argv[1]);
    console.log(JSON.stringify([body, body + ' '].map((text) => isAuthentic(Buffer.from(text), headers, key))));`;
  const input = JSON.stringify({ body: body.toString(), headers, key });
  return JSON.parse(
    execFileSync(process.execPath, ['--input-type=module', '--eval', script, input]).toString(),
  );
}

describeInChromium("an endpoint's format, filter, credentials and mode", () => {
  const createTenant = usePortalApp({
    admin: { portal: true, pull: true },
    webhooks: {
      formats: {
        signed: {
          description: 'Signed in every way',
          buildBody: ({ data }) => data,
          signatures: [
            { scheme: 'nextpdf' },
            { scheme: 'standard' },
            { scheme: 'ed25519' },
            { scheme: 'stripe', header: 'X-Shop-Signature' },
            { scheme: 'github' },
          ],
        },
      },
    },
  });

  it('shows sample code that verifies each scheme of the chosen format, also during a rotation', async () => {
    const tenant = await createTenant();
    const oldSecret = (await tenant.manager.rotateSecret(tenant.context, 'main', { overlapMs: 0 })).secret;
    const page = await tenant.openRoute('/edit-endpoint?id=main');
    await page.getByLabel('Format').selectOption('signed');
    await expectText(page, 'Signed in every way');
    await getButton(page, 'Save changes').click();
    await getButton(page, 'Rotate secret').click();
    await expectText(page, 'The public key changes too');
    await getButton(page, 'Rotate').click();
    const newSecret = await readAndDismissSecret(page);
    const { publicKey } = await tenant.getRegistration();
    await expectText(page, publicKey!);
    await tenant.dispatch('job-1', { data: { name: 'Größe 大' } });

    const keys = {
      nextpdf: oldSecret,
      github: oldSecret,
      standard: newSecret,
      stripe: newSecret,
      ed25519: publicKey,
    };
    for (const [scheme, key] of Object.entries(keys)) {
      const sample = await page.locator(`pre[aria-label="Sample code for ${scheme}"]`).textContent();
      expect([scheme, runSample(sample!, tenant.receiver.requests[0], key!)]).toEqual([
        scheme,
        [true, false],
      ]);
    }
  });

  it('tries a filter on a sample event and on the latest event, and saves it', async () => {
    const tenant = await createTenant();
    await tenant.dispatch('earlier', { data: { region: 'us' } });
    const page = await tenant.openRoute('/edit-endpoint?id=main');
    await page.getByLabel('Only events whose data').check();
    const filter = page.getByLabel('Filter', { exact: true });
    await filter.fill('{ "data.region": { "$regex": "e" } }');
    await getButton(page, 'Save changes').click();
    await expectText(page.locator('.field-error'), '$regex');
    await filter.fill('{ “data.region”: “eu” }');
    await getButton(page, 'Try the filter').click();
    await expectText(page, 'The filter matches');
    await getButton(page, 'Use the latest event').click();
    await page.getByText('The filter matches').waitFor({ state: 'hidden' });
    await getButton(page, 'Try the filter').click();
    await expectText(page, 'The filter does not match');
    await getButton(page, 'Save changes').click();
    await expectText(page, 'Changes saved');
    expect((await tenant.getRegistration()).filter).toEqual({ 'data.region': 'eu' });
  });

  it('shows no job for an event without one', async () => {
    const tenant = await createTenant();
    const { deliveryIds } = await tenant.manager.enqueue(tenant.context, { type: 'order.created' });
    const page = await tenant.openRoute(`/delivery?id=${deliveryIds[0]}`);
    await expectHeading(page, 'Payload');
    expect(await page.locator('dt').allInnerTexts()).toEqual(expect.not.arrayContaining(['Job']));
  });

  it('saves OAuth2 credentials, keeps the secret out of the draft, and requires it again for another server', async () => {
    const tenant = await createTenant();
    const tokenServer = await createStubTokenServer({ tls: false });
    const page = await tenant.openRoute('/edit-endpoint?id=main');
    await page.getByLabel('Send an OAuth2 access token').check();
    await page.getByLabel('Token endpoint').fill(tokenServer.url);
    await page.getByLabel('Client ID').fill('sender');
    await page.getByLabel('Client secret').fill(` ${CLIENT_SECRET} `);
    expect(await page.evaluate('JSON.stringify(sessionStorage)')).not.toContain(CLIENT_SECRET);
    await getButton(page, 'Save changes').click();
    await getLink(page, 'Edit').click();
    await page.getByLabel('Scopes').fill('read, write');
    await getButton(page, 'Save changes').click();
    await getLink(page, 'Edit').waitFor();
    expect(await tenant.dispatch('job-1')).toBe(1);
    expect(tokenServer.requests[0].headers.authorization).toBe(`Basic ${btoa(`sender:${CLIENT_SECRET}`)}`);
    expect(new URLSearchParams(tokenServer.requests[0].body.toString()).get('scope')).toBe('read write');

    await getLink(page, 'Edit').click();
    await page.getByLabel('URL', { exact: true }).fill(tokenServer.url);
    await getButton(page, 'Save changes').click();
    await expectText(page.locator('.field-error'), 'Client secret must be entered again');
  });

  it('saves a client certificate, rejects a key that does not match, and warns before the expiry', async () => {
    const tenant = await createTenant({ url: (await createReceiver()).url });
    const [{ cert, key }, other] = [await createCertificate(['client']), await createCertificate(['other'])];
    const page = await tenant.openRoute('/edit-endpoint?id=main');
    await page.getByLabel('Present a client certificate').check();
    await page.getByLabel('Certificate', { exact: true }).fill(cert + key);
    await page.getByLabel('Private key').fill(other.key);
    expect(await page.evaluate('JSON.stringify(sessionStorage)')).not.toContain('PRIVATE');
    await getButton(page, 'Save changes').click();
    await expectText(page.locator('.field-error'), 'does not match');
    await page.getByLabel('Private key').fill(key);
    await getButton(page, 'Save changes').click();
    await expectText(page, 'valid until');
    expect(await page.getByText('Its client certificate').count()).toBe(0);

    const { expiresAt } = (await tenant.getRegistration()).tls!;
    for (const [offsetMs, text] of [
      [-86_400_000, 'expires soon'],
      [1000, 'has expired'],
    ] as const) {
      await page.clock.setFixedTime(expiresAt.getTime() + offsetMs);
      await page.reload();
      await expectText(page, `Its client certificate ${text}`);
    }
  });

  it('adds a pull endpoint whose shown token works, also after a lost response', async () => {
    const tenant = await createTenant();
    const page = await tenant.openRoute('/new-endpoint');
    await page.getByLabel('My program fetches').check();
    await dropNextResponse(page, '**/api/registrations');
    await getButton(page, 'Add endpoint').click();
    await expectText(page, 'the response was lost');
    await getButton(page, 'Add endpoint').click();
    const pullToken = await page.getByRole('dialog').locator('code').last().innerText();
    await getButton(page, 'I have saved it').click();
    const [, receiveUrl] = (await page.getByLabel('Request to receive').innerText()).split(' ');
    expect(await getButton(page, 'Send test').count()).toBe(0);

    await tenant.enqueue('job-1');
    const post = (url: string, body: object) =>
      fetch(url, {
        method: 'POST',
        headers: { authorization: `Bearer ${pullToken}`, 'content-type': 'application/json' },
        body: JSON.stringify(body),
      }).then((response) => response.json() as any);
    const [{ deliveryId }] = (await post(receiveUrl, {})).items;
    await post(receiveUrl.replace('receive', 'acknowledge'), { deliveryIds: [deliveryId] });
    await navigateToRoute(page, `/delivery?id=${deliveryId}`);
    await expectText(page, 'Acknowledged');
  });
});
