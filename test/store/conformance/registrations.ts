import { createEncodedRegistration, listIds } from '../../support/store-driver.js';
import type { ConformanceContext } from './context.js';

export function defineRegistrationTests({ operations, driver }: ConformanceContext) {
  test('a saved registration is read back unchanged, only with its own tenant and exact id', async () => {
    const input = createEncodedRegistration({ id: `Bill'ing "注文" {a,b}\\`, rateLimit: 2.5 });
    const saved = await driver.register(input);
    expect(saved).toMatchObject({ ...input, generation: 0, revision: 0, pauseReason: null });
    expect(Math.abs(saved.createdAt - Date.now())).toBeLessThan(60_000);
    expect(await operations.findRegistration('acme', input.id)).toEqual(saved);
    expect(await operations.findRegistration('Acme', input.id)).toBeUndefined();
    expect(await operations.findRegistration('acme', input.id.toLowerCase())).toBeUndefined();
  });

  test('a save based on an outdated revision returns stale', async () => {
    const first = await driver.register({ id: 'a' });
    const updated = createEncodedRegistration({ id: 'a', url: 'https://example.test/new' });
    expect(await operations.saveRegistration(updated, first, 10)).toMatchObject({
      url: updated.url,
      revision: 1,
    });
    expect(await operations.saveRegistration(updated, first, 10)).toBe('stale');
    expect(await operations.saveRegistration(updated, undefined, 10)).toBe('stale');
  });

  test('concurrent saves cannot exceed the limit of active registrations', async () => {
    const results = await Promise.all(
      Array.from({ length: 9 }, () => operations.saveRegistration(createEncodedRegistration(), undefined, 4)),
    );
    expect(results.filter((result) => result === 'full')).toHaveLength(5);
    expect(
      await operations.saveRegistration(createEncodedRegistration({ active: 0 }), undefined, 4),
    ).toMatchObject({
      active: 0,
    });
  });

  test('saving an active registration as inactive starts a new generation', async () => {
    const saved = await driver.register({ id: 'a' });
    expect(
      await operations.saveRegistration(createEncodedRegistration({ id: 'a', active: 0 }), saved, 10),
    ).toMatchObject({
      active: 0,
      generation: 1,
    });
  });

  test('listActiveEndpoints returns only the requested tenants, whatever characters their ids contain', async () => {
    const tenants = ['NULL', '007', '7', 'a,b', '"q"\\', '注文😀'];
    for (const tenantId of [...tenants, 'other']) await driver.register({ tenantId });
    await driver.register({ tenantId: '7', active: 0 });
    expect((await operations.listActiveEndpoints(tenants)).map((row) => row.tenantId)).toEqual(tenants);
    expect(await operations.listActiveEndpoints([])).toEqual([]);
  });

  test('listRegistrations paginates by key, and filters by tenant and active flag', async () => {
    const a = await driver.register({ id: 'a' });
    await driver.register({ id: 'b', active: 0 });
    await driver.register({ id: 'c', tenantId: 'other' });
    const listRegistrationIds = async (tenantId: string | null, page = {}) =>
      listIds(await operations.listRegistrations(tenantId, { afterKey: 0, limit: 10, ...page }));
    expect(await listRegistrationIds('acme')).toEqual(['a', 'b']);
    expect(await listRegistrationIds('acme', { active: false })).toEqual(['b']);
    expect(await listRegistrationIds(null, { active: true })).toEqual(['a', 'c']);
    expect(await listRegistrationIds(null, { afterKey: a.key, limit: 1 })).toEqual(['b']);
  });

  test('deactivates one registration or all of a tenant’s, once', async () => {
    const [a, b] = [await driver.register({ id: 'a' }), await driver.register({ id: 'b' })];
    await driver.register({ id: 'a', tenantId: 'other' });
    expect(await operations.deactivateRegistrations('acme', 'a')).toEqual([{ key: a.key, generation: 1 }]);
    expect(await operations.deactivateRegistrations('acme', 'a')).toEqual([]);
    expect(await operations.deactivateRegistrations('acme')).toEqual([{ key: b.key, generation: 1 }]);
    expect(await operations.listActiveEndpoints(['acme', 'other'])).toHaveLength(1);
  });

  test('setPaused reports whether it changed the registration', async () => {
    await driver.register({ id: 'a' });
    const paused = { pauseReason: 'manual' };
    expect(await operations.setPaused('acme', 'a', true)).toMatchObject({ changed: true, row: paused });
    expect(await operations.setPaused('acme', 'a', true)).toMatchObject({ changed: false, row: paused });
    expect(await operations.setPaused('other', 'a', false)).toEqual({ changed: false, row: undefined });
    expect(await operations.setPaused('acme', 'a', false)).toMatchObject({
      changed: true,
      row: { pauseReason: null },
    });
  });

  test('a row is replaced unless its compared columns changed after it was read', async () => {
    const first = await driver.register({ id: 'first' });
    const second = await driver.register({ id: 'second', encryptionKeyId: 'k1' });
    expect(new Set(await operations.listEncryptionKeyIds())).toEqual(new Set([null, 'k1']));
    const { rows } = await operations.listRowsToEncrypt('registrations', undefined, 'k2');
    expect(rows.map(({ id }) => id)).toEqual(['first', 'second']);
    await operations.saveRegistration({ ...second, secrets: 'changed' }, second, 10);
    const replacements = [first, second].map(({ key, secrets }) => ({
      previous: { key, secrets, eventFilter: null },
      changes: { secrets: 'ciphertext', dataKeyId: 'd1' },
    }));
    expect(await operations.replaceRows('registrations', replacements)).toBe(1);
    expect((await operations.listRowsToEncrypt('registrations', undefined, 'k2')).rows).toMatchObject([
      { id: 'second', secrets: 'changed' },
    ]);
  });

  test('a tenant has one primary data key, and a registration is not inserted after its key is erased', async () => {
    const dataKey = { id: 'd1', tenantId: 'acme', isPrimary: 1, wrappedKey: 'w', encryptionKeyId: 'k1' };
    expect(await operations.insertDataKeys([dataKey])).toEqual([dataKey]);
    expect(await operations.insertDataKeys([{ ...dataKey, id: 'd2' }])).toEqual([]);
    expect(await operations.listTenantDataKeys(['acme', 'globex'])).toEqual([dataKey]);
    while ((await operations.eraseTenant('acme')) !== 'done');
    expect(await operations.readDataKeys(['d1'])).toEqual([]);
    const row = createEncodedRegistration({ dataKeyId: 'd1' });
    expect(await operations.saveRegistration(row, undefined, 10)).toBe('stale');
  });

  test('a portal link is found by its digest', async () => {
    const link = {
      tokenDigest: 'd',
      tenantId: 'acme',
      role: 'viewer',
      actor: null,
      tenantName: 'Acme',
      expiresAt: 2e12,
    } as const;
    await operations.addPortalLink(link);
    expect(await operations.findPortalLinks(['d', 'x'])).toEqual([link]);
    expect(await operations.findPortalLinks(['D'])).toEqual([]);
  });
}
