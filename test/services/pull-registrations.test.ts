import { inspect } from 'node:util';
import { WebhookRegistration } from '../../src/index.js';
import { acme, createSqliteStore, createTestApp, describeEachStore, globex } from '../support/app.js';

const PULL = { id: 'inbox', mode: 'pull' } as const;
const URL = 'https://localhost/hooks';

describeEachStore('a pull token', (createStore) => {
  test('is shown once, stored as a digest and replaced only with the secret', async () => {
    const store = createStore();
    const { manager } = await createTestApp(store.options);
    const input = { ...PULL, secret: 'first-secret-of-the-inbox' };
    const created = await manager.register(acme, input);
    expect(created).toMatchObject({
      mode: 'pull',
      url: '',
      pullToken: expect.stringMatching(/^whpull_[\w-]{43}$/),
    });
    const readRows = () => store.query('select * from webhook_registrations');
    const rows = await readRows();
    expect(JSON.stringify([rows, created]) + inspect(created)).not.toContain(created.pullToken);

    const unchanged = [
      await manager.register(acme, input),
      await manager.register(acme, created),
      await manager.update(acme, 'inbox', { mode: 'pull', description: 'Changed', auth: null }),
      (await manager.registration(acme, 'inbox'))!,
    ];
    expect(unchanged.map(({ pullToken }) => pullToken)).toEqual(Array(4).fill(undefined));
    expect((await readRows())[0].pull_token_digest).toBe(rows[0].pull_token_digest);

    const replaced = [
      await manager.rotateSecret(acme, 'inbox'),
      await manager.update(acme, 'inbox', { secret: 'another-secret-value' }),
    ];
    expect(new Set([created, ...replaced].map(({ pullToken }) => pullToken!.slice(7))).size).toBe(3);
  });
});

test('mode accepts any letter case, and a push registration has no token', async () => {
  const { manager } = await createTestApp();
  expect((await manager.register(acme, { mode: ' Pull ' as 'pull' })).mode).toBe('pull');
  expect(await manager.register(acme, { url: URL })).toMatchObject({ mode: 'push', pullToken: undefined });
  const instance = new WebhookRegistration({ ...PULL, ...acme, secret: 'secret' });
  expect((await manager.register(acme, instance)).pullToken).toMatch(/^whpull_/);
});

test('invalid calls are rejected with their cause', async () => {
  const { manager, delivery } = await createTestApp(createSqliteStore().options);
  await manager.register(acme, PULL);
  await manager.register(acme, { id: 'push', url: URL });
  await manager.register(acme, { id: 'inactive', mode: 'pull', active: false });
  const auth = { type: 'oauth2', tokenUrl: URL, clientId: 'id', clientSecret: 'secret' } as const;
  const cases: [() => Promise<unknown>, string, RegExp][] = [
    [
      () => manager.register(acme, { mode: 'pull', url: URL }),
      'invalid_input',
      /url does not apply to mode 'pull'/,
    ],
    [() => manager.update(acme, 'inbox', { auth }), 'invalid_input', /auth does not apply/],
    [() => manager.update(acme, 'inbox', { tls: { cert: 'x', key: 'y' } }), 'invalid_input', /tls/],
    [
      () => manager.update(acme, 'push', { mode: 'pull' }),
      'invalid_input',
      /mode cannot change from 'push' to 'pull'/,
    ],
    [
      () => manager.register(acme, { id: 'inbox', url: URL }),
      'invalid_input',
      /mode cannot change from 'pull'/,
    ],
    [() => manager.register(acme, { mode: 'poll' } as never), 'invalid_input', /mode must be one of/],
    [() => manager.sendTest(acme, 'inbox'), 'conflict', /no URL/],
    [() => delivery.receiveDeliveries(acme, 'push'), 'conflict', /mode 'push'/],
    [() => delivery.receiveDeliveries(acme, 'inactive'), 'conflict', /inactive/],
    [() => delivery.receiveDeliveries(globex, 'inbox'), 'not_found', /does not exist/],
    [
      () => delivery.receiveDeliveries(acme, 'inbox', { waitMs: 20_001 }),
      'invalid_input',
      /waitMs .* 0 to 20000/,
    ],
    [() => delivery.receiveDeliveries(acme, 'inbox', { limit: 0 }), 'invalid_input', /limit .* 1 to 500/],
    [() => delivery.acknowledgeDeliveries(acme, 'inbox', ['7']), 'invalid_input', /deliveryIds\[0\]/],
    [
      () => delivery.acknowledgeDeliveries(acme, 'inbox', Array(1001).fill('')),
      'invalid_input',
      /limit of 1000/,
    ],
    [() => delivery.acknowledgeDeliveries(acme, 'inbox', 'id' as never), 'invalid_input', /must be an array/],
  ];
  for (const [call, code, message] of cases)
    await expect(call()).rejects.toMatchObject({ code, message: expect.stringMatching(message) });
});
