import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { verifyWebhook } from '../../src/verify.js';
import { acme, createJobEvent, createReceiver, registerCleanup, waitUntil } from '../support/app.js';
import { startHttpApp, type HttpApp } from '../support/http-app.js';
import { WebhookHistory } from '../../src/index.js';
import { runCli } from './run-cli.js';

const getAdminUrl = ({ port }: HttpApp) => `http://127.0.0.1:${port}/webhooks/`;

function startListener(args: string[], token: string) {
  const child = spawn(process.execPath, ['dist/cli/main.js', 'listen', ...args], {
    env: { WEBHOOK_PULL_TOKEN: token },
  });
  registerCleanup(() => child.kill('SIGKILL'));
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr'] as const)
    child[name].setEncoding('utf8').on('data', (text) => (output[name] += text));
  return { child, output, exited: once(child, 'close') };
}

test('forwards signed deliveries, acknowledges only a 2xx, escapes event types and stops on SIGINT', async () => {
  await using server = await startHttpApp('express', { admin: { pull: true } });
  const { pullToken, secret } = await server.manager.register(acme, { mode: 'pull' });
  const args = ['--url', getAdminUrl(server), '--forward-to'];
  const handler = await createReceiver({
    tls: false,
    respond: ({ body }) => (body.includes('job.failed') ? 500 : 204),
  });
  const { child, output, exited } = startListener([...args, handler.url], ` "${pullToken}" `);
  await waitUntil(() => expect(output.stderr).toContain('Forwarding to'));

  const results = await server.manager.enqueueMany(acme, [
    createJobEvent({ type: 'paid\u202e' }),
    createJobEvent({ type: 'job.failed' }),
  ]);
  const [paidId, failedId] = results.map(({ deliveryIds }) => deliveryIds[0]!);
  await waitUntil(() => expect(output.stdout.split('\n')).toHaveLength(3));
  expect(output.stdout).toMatch(new RegExp(String.raw`${paidId}  paid\\u202e  204  \d+ ms  acknowledged`));
  expect(output.stdout).toMatch(
    new RegExp(String.raw`${failedId}  job.failed  500  \d+ ms  not acknowledged`),
  );
  expect(
    handler.requests.map(({ body, headers }) => verifyWebhook({ body, headers, secret }).tenant_id),
  ).toEqual(['acme', 'acme']);
  const history = server.app.get(WebhookHistory);
  expect([(await history.get(acme, paidId!)).state, (await history.get(acme, failedId!)).state]).toEqual([
    'succeeded',
    'pending',
  ]);

  child.kill('SIGINT');
  expect(await exited).toEqual([0, null]);
}, 60_000);

test('forwards a binary body unchanged, prints JSON lines and retries while the server is down', async () => {
  const bytes = Buffer.from([0xff, 0, 0xfe]);
  const formats = { binary: { buildBody: () => bytes, signatures: [{ scheme: 'github' }] } };
  const server = await startHttpApp('express', { admin: { pull: true }, webhooks: { formats } });
  const { pullToken } = await server.manager.register(acme, { mode: 'pull', format: 'binary' });
  await server.manager.enqueue(acme, createJobEvent());
  const handler = await createReceiver({ tls: false });
  const { child, output } = startListener(
    ['--json', '--url', getAdminUrl(server), '--forward-to', handler.url.replace('http://', '')],
    pullToken!,
  );

  await waitUntil(() =>
    expect(JSON.parse(output.stdout)).toMatchObject({
      eventType: null,
      httpStatus: 200,
      isAcknowledged: true,
    }),
  );
  expect(handler.requests.map(({ body }) => body)).toEqual([bytes]);
  await server.close();
  await waitUntil(() => expect(output.stderr).toContain('Trying again'));
  expect(child.exitCode).toBeNull();
}, 60_000);

test('a wrong token or URL ends the command with its cause and without the token', async () => {
  await using server = await startHttpApp('express', { admin: { pull: true } });
  const cases = [
    [getAdminUrl(server), 'whpull_marker', 1, /401: the token in WEBHOOK_PULL_TOKEN is not valid/],
    [`${getAdminUrl(server)}other`, 'whpull_marker', 1, /404\. --url must be/],
    [getAdminUrl(server), 'whpull_marker\nx', 2, /characters that no pull token has/],
    [getAdminUrl(server), '', 2, /Set the variable WEBHOOK_PULL_TOKEN/],
    ['webhooks', 'whpull_marker', 2, /--url must be a URL/],
  ] as const;
  for (const [url, token, status, message] of cases) {
    const result = await runCli(['listen', '--url', url, '--forward-to', server.receiver.url], {
      WEBHOOK_PULL_TOKEN: token,
    });
    expect(result).toEqual({ status, stdout: '', stderr: expect.stringMatching(message) });
    expect(result.stderr).not.toContain('marker');
  }
}, 60_000);
