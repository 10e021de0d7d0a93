import { existsSync } from 'node:fs';
import { DatabaseSync } from 'node:sqlite';
import { jest } from '@jest/globals';
import { describeWithHistory, startApplication } from '../store/migrations/released-version.js';
import {
  acme,
  createJobEvent,
  createPostgresStore,
  createSqliteStore,
  createTestApp,
  describeEachStore,
  describePostgres,
  generateEncryptionKey,
  globex,
  type TestStore,
} from '../support/app.js';
import { createAppWithEndpoint } from '../support/endpoint-app.js';
import { countRows } from '../support/store-queries.js';
import { getStoreVariables, runCli, runCliForJson } from './run-cli.js';

jest.setTimeout(120_000);

/** Stores two dead letters for acme and one for globex, and stops the application. */
async function seedDeadLetters(store: TestStore) {
  const { manager, receiver, close } = await createAppWithEndpoint(store);
  await manager.register(globex, { id: 'bidi\u202e', url: receiver.url });
  receiver.respondWith(404, 410, 404);
  await manager.dispatch(acme, createJobEvent());
  await manager.dispatch(acme, createJobEvent({ jobId: 'job-2' }));
  await manager.dispatch(globex, createJobEvent());
  await close();
  return receiver;
}

async function runScript(store: TestStore, script: string) {
  if (!('path' in store.location)) return store.query(script);
  using database = new DatabaseSync(store.location.path);
  return database.exec(script);
}

describeEachStore('the command line', (createStore) => {
  test('only migrate creates a store', async () => {
    const store = createStore();
    const env = { ...getStoreVariables(store), WEBHOOK_ENCRYPTION_KEYS: generateEncryptionKey() };
    for (const args of [['status'], ['replay', '--tenant', 'acme'], ['reencrypt']])
      expect(await runCli(args, env)).toEqual({
        status: 1,
        stdout: '',
        stderr: expect.stringMatching(/does not exist/),
      });
    expect((await runCli(['migrate', '--print'], env)).stdout).toContain('create table');
    expect('path' in store.location && existsSync(store.location.path)).toBe(false);
    expect(await runCliForJson(['migrate'], env)).toEqual({ fromVersion: 0, version: 2 });
    expect((await runCli(['migrate', '--print'], env)).stdout).toMatch(/^-- .* is up to date.*\n$/);
  });

  describeWithHistory('on a store of the released format', () => {
    test('status does not upgrade it, and the script from migrate --print does', async () => {
      const store = createStore();
      const env = getStoreVariables(store);
      await (await startApplication('released', store)).kill();
      expect(await runCli(['status'], env)).toMatchObject({
        status: 1,
        stderr: expect.stringMatching(/format 1 of 2.*migrate/),
      });
      await runScript(store, (await runCli(['migrate', '--print'], env)).stdout);
      expect(await runCliForJson(['status'], env)).toMatchObject({ backlog: 0, endpoints: [] });
    });
  });

  test('status lists the failing endpoints, with no control character in either format', async () => {
    const store = createStore();
    await seedDeadLetters(store);
    const lastError = 'TLS error for \u001b]0;title\u0007\u009b2J';
    await store.query(`update webhook_endpoint_health set last_error = '${lastError}'`);
    const env = getStoreVariables(store);
    const [text, json] = await Promise.all([runCli(['status'], env), runCli(['status', '--json'], env)]);
    expect(text.stdout).toMatch(/Dead letters: +3\n.*2 failing/);
    expect(text.stdout).toMatch(/^globex +bidi\\u202e +20\S+ +0 +1 +TLS error for \\u001b/m);
    expect((text.stdout + json.stdout).replaceAll('\n', '')).toMatch(/^[ -~]+$/);
    expect(JSON.parse(json.stdout)).toMatchObject({
      backlog: 0,
      deadLetters: 3,
      endpointCounts: { failing: 2 },
      endpoints: [{ tenantId: 'acme', deadLetters: 2, lastError }, { registrationId: 'bidi\u202e' }],
    });
  });

  test("replay queues only the tenant's matching dead letters, and a worker sends them", async () => {
    const store = createStore();
    const receiver = await seedDeadLetters(store);
    const env = getStoreVariables(store);
    const replay = ['replay', '--tenant', 'acme'];
    expect(await runCli(['replay', '--tenant', 'Acme'], env)).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(/no registration/),
    });
    expect(await runCli([...replay, '--job-id', ''], env)).toMatchObject({ status: 2 });
    expect(await runCliForJson([...replay, '--dry-run'], env)).toEqual({
      count: 2,
      dryRun: true,
      replayId: null,
    });
    expect(await countRows(store, 'deliveries', `state = 'pending'`)).toBe(0);
    const filter = ['--http-status', ' 410', '--reason', 'Rejected', '--since', '2020-01-01'];
    const { count, replayId } = await runCliForJson([...replay, ...filter], env);
    expect([count, receiver.requests.length]).toEqual([1, 3]);

    const { delivery } = await createTestApp(store.options);
    await receiver.waitForRequests(4);
    expect(receiver.requests[3]!.json.job_id).toBe('job-2');
    expect(await delivery.getReplayProgress(acme, replayId)).toMatchObject({ total: 1 });
  });

  test('reencrypt lets the old key be removed, and fails without it', async () => {
    const store = createStore();
    const [oldKey, newKey] = [generateEncryptionKey(), generateEncryptionKey()];
    store.options.encryptionKeys = [oldKey];
    await seedDeadLetters(store);
    const runWithKeys = (keys: string) =>
      runCli(['reencrypt'], { ...getStoreVariables(store), WEBHOOK_ENCRYPTION_KEYS: keys });
    const failure = await runWithKeys(newKey);
    expect(failure.status).toBeGreaterThan(0);
    expect(failure.stderr).not.toContain(newKey);
    expect(await runWithKeys(`"${newKey}, ${oldKey}"\r\n`)).toMatchObject({
      status: 0,
      stderr: expect.stringContaining('so far'),
    });
    const { manager } = await createTestApp({ ...store.options, encryptionKeys: [newKey] });
    expect(await manager.registration(acme, 'billing')).toMatchObject({ id: 'billing' });
  });
});

describePostgres('copy-store', (getUrl) => {
  test('copies a SQLite file with its endpoint health, and reports progress on standard error', async () => {
    const [source, target] = [createSqliteStore(), createPostgresStore(getUrl())];
    await seedDeadLetters(source);
    const { status, stdout, stderr } = await runCli(
      ['copy-store', '--to', getUrl(), '--to-schema', target.location.schema, '--json'],
      {
        ...getStoreVariables(source),
        WEBHOOK_ENCRYPTION_KEYS: JSON.stringify(target.options.encryptionKeys),
      },
    );
    expect({ status, stderr }).toEqual({ status: 0, stderr: expect.stringMatching(/^(Copied .*\n)+$/) });
    expect(stderr).toContain(`of ${JSON.parse(stdout).count} rows`);
    expect(await runCliForJson(['status'], getStoreVariables(target))).toEqual(
      await runCliForJson(['status'], getStoreVariables(source)),
    );
    const { history } = await createTestApp(target.options);
    expect((await history.listEndpointHealth(acme)).items).toMatchObject([
      { health: 'failing', deadLetters: 2 },
    ]);
  });
});
