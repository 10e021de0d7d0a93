import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import ts from 'typescript';
import { verifyWebhook } from '../../src/verify.js';
import { getUnixSeconds, OTHER_SECRET, SECRET, createStandardHeaders } from '../signing/signed-request.js';
import {
  acme,
  registerCleanup,
  createTestApp,
  waitUntil,
  createJobEvent,
  createReceiver,
  createTempDirectory,
} from '../support/app.js';
import { findProgram, findFreePort } from '../support/postgres-server.js';

const PAGE = readFileSync('docs/receiving.md', 'utf8');
const EDGE_CASE_EVENT = {
  type: '注文.作成',
  data: { z: 1, text: 'ü/😀\0 "$id"', long: 'x'.repeat(1_000_000) },
};

/** Returns the first code block under `heading` in docs/receiving.md. */
const getCodeBlock = (heading: string) => /^```\w+\n(.*?)^```/ms.exec(PAGE.split(`# ${heading}\n`)[1]!)![1]!;

function saveCodeBlock(heading: string, name: string) {
  const file = join(createTempDirectory(), name);
  writeFileSync(file, getCodeBlock(heading));
  return file;
}

function compileCodeBlock(heading: string) {
  const compilerOptions = { target: ts.ScriptTarget.ESNext, experimentalDecorators: true };
  return ts.transpileModule(getCodeBlock(heading), { compilerOptions }).outputText;
}

const RECEIVERS: [name: string, program: string | undefined, args: (port: number) => string[]][] = [
  ['Node', process.execPath, () => [saveCodeBlock('Node', 'receiver.mjs')]],
  [
    'PHP',
    findProgram('php', []),
    (port) => ['-S', `127.0.0.1:${port}`, saveCodeBlock('PHP', 'receiver.php')],
  ],
  ['Python', findProgram('python3', []), () => [saveCodeBlock('Python', 'receiver.py')]],
  ['Nest', process.execPath, () => ['--input-type=module', '-e', compileCodeBlock('In Nest')]],
];

for (const [name, program, args] of RECEIVERS) {
  async function startReceiverProcess(secret: string) {
    const port = await findFreePort();
    const env = { ...process.env, PORT: String(port), WEBHOOK_SECRET: secret, PYTHONUTF8: '1' };
    const child = spawn(program!, args(port), { env });
    const exited = once(child, 'exit');
    registerCleanup(() => child.kill() && exited);
    const receiverProcess = { url: `http://127.0.0.1:${port}/hooks`, output: '' };
    for (const stream of [child.stdout, child.stderr])
      stream.setEncoding('utf8').on('data', (text: string) => (receiverProcess.output += text));
    await waitUntil(() => fetchStatus(receiverProcess.url, {}), 60_000);
    return receiverProcess;
  }

  (program ? describe : describe.skip)(`the ${name} receiver of docs/receiving.md`, () => {
    test('accepts real deliveries before, during and after a rotation, and rejects invalid requests', async () => {
      const [{ manager, history }, oldSecretReceiver, newSecretReceiver] = await Promise.all([
        createTestApp(),
        startReceiverProcess(SECRET),
        startReceiverProcess('a plain sécret'),
      ]);
      const isAcceptedBy = async ({ url }: { url: string }) => {
        await manager.update(acme, 'billing', { url });
        return (await manager.dispatch(acme, createJobEvent(EDGE_CASE_EVENT))) === 1;
      };
      const checkBothReceivers = async () => [
        await isAcceptedBy(oldSecretReceiver),
        await isAcceptedBy(newSecretReceiver),
      ];

      await manager.register(acme, { id: 'billing', url: oldSecretReceiver.url, secret: SECRET });
      expect(await checkBothReceivers()).toEqual([true, false]);
      const [rejectedDelivery, acceptedDelivery] = (await history.list(acme)).items;
      expect(rejectedDelivery).toMatchObject({ state: 'dead', lastHttpStatus: 401 });
      await waitUntil(() =>
        expect(oldSecretReceiver.output).toContain(`${acceptedDelivery!.deliveryId} ${EDGE_CASE_EVENT.type}`),
      );

      await manager.rotateSecret(acme, 'billing', { secret: 'a plain sécret' });
      expect(await checkBothReceivers()).toEqual([true, true]);
      await manager.finishRotation(acme, 'billing');
      expect(await checkBothReceivers()).toEqual([false, true]);

      const createSignedHeaders = (overrides = {}) => createStandardHeaders({ body: BODY, ...overrides });
      expect(await fetchStatus(oldSecretReceiver.url, createSignedHeaders())).toBeLessThan(300);
      for (const headers of [
        {},
        createSignedHeaders({ body: '{}' }),
        createSignedHeaders({ secret: OTHER_SECRET }),
        createSignedHeaders({ at: getUnixSeconds() - 400 }),
        createSignedHeaders({ at: getUnixSeconds() + 400 }),
        { ...createSignedHeaders(), 'webhook-id': 'another' },
        { ...createSignedHeaders(), 'webhook-timestamp': 'soon' },
        { ...createSignedHeaders(), 'webhook-signature': '' },
        { ...createSignedHeaders(), 'webhook-signature': `v1,${'é'.repeat(44)}` },
      ])
        expect(await fetchStatus(oldSecretReceiver.url, headers)).toBe(401);
    }, 120_000);
  });
}

const BODY = getCodeBlock('The request');

async function fetchStatus(url: string, headers: Record<string, string>) {
  const response = await fetch(url, {
    method: 'POST',
    headers: { ...headers, 'content-type': 'application/json' },
    body: BODY,
  });
  await response.arrayBuffer();
  return response.status;
}

test('the page documents every body key and every webhook header', async () => {
  const [{ manager }, receiver] = [await createTestApp(), await createReceiver()];
  await manager.register(acme, { url: receiver.url });
  await manager.dispatch(acme, createJobEvent({ id: 'event-1' }));
  const { json, headers } = receiver.requests[0]!;
  expect(Object.keys(json)).toEqual(Object.keys(JSON.parse(BODY)));
  const documented = PAGE.toLowerCase().match(/(?<=`)(?:webhook|x-nextpdf)-[\w-]+(?=`)/g);
  expect(new Set(Object.keys(headers).filter((name) => /^(?:webhook|x)-/.test(name)))).toEqual(
    new Set(documented),
  );
});

test.each([
  { signatureSchemes: ['nextpdf'] as const },
  { signatureSchemes: ['standard'] as const },
  { signatureSchemes: ['nextpdf'] as const, headerPrefix: 'X-Acme' },
])('verifyWebhook with both secrets accepts every request of a rotation, sent with %j', async (options) => {
  const [{ manager }, receiver] = [await createTestApp(options), await createReceiver()];
  const first = await manager.register(acme, { id: 'billing', url: receiver.url });
  await manager.dispatch(acme, createJobEvent(EDGE_CASE_EVENT));
  const second = await manager.rotateSecret(acme, 'billing');
  await manager.dispatch(acme, createJobEvent());
  await manager.finishRotation(acme, 'billing');
  await manager.sendTest(acme, 'billing');
  const settings = { secret: [first.secret, second.secret], headerPrefix: options.headerPrefix };
  for (const { body, headers, json } of await receiver.waitForRequests(3))
    expect(verifyWebhook({ body, headers, ...settings })).toEqual(json);
});
