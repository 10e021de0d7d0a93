import { DatabaseSync } from 'node:sqlite';
import { OPERATOR, PLATFORMS, startHttpApp, type HttpApp } from '../support/http-app.js';

describe.each(PLATFORMS)('the audit log on %s', (platform) => {
  let httpApp: HttpApp;
  const logLines: string[] = [];
  beforeAll(async () => {
    const recordLine = (message: unknown) => void logLines.push(String(message));
    httpApp = await startHttpApp(platform, {
      application: { logger: { log() {}, warn: recordLine, error: recordLine } },
    });
  });
  afterAll(() => httpApp.close());

  function findRowsContaining(text: string): string[] {
    using db = new DatabaseSync(httpApp.databasePath, { readOnly: true, timeout: 5000 });
    const tables = db.prepare("select name from sqlite_schema where type = 'table'").all();
    return tables
      .flatMap(({ name }) => db.prepare(`select * from ${String(name)}`).all())
      .map((row) => JSON.stringify(row))
      .filter((row) => row.includes(text));
  }

  it('records the actor, action and time of each change, newest first', async () => {
    const { api, tenantId, createDeadLetter } = httpApp.createTenant();
    const [markedId, replayedId] = [await createDeadLetter(), await createDeadLetter()];
    const startTime = Date.now();
    await api.post('/registrations', { id: 'a', url: httpApp.receiver.url });
    await api.patch('/registrations/a', { description: 'd', headers: { 'X-Key': 'k' } });
    for (const action of ['pause', 'resume', 'rotate-secret', 'finish-rotation', 'test'])
      await api.post(`/registrations/a/${action}`);
    await api.delete('/registrations/a');
    await api.post(`/dead-letters/${markedId}/mark-replayed`);
    await api.post(`/dead-letters/${replayedId}/replay`);
    await api.post('/dead-letters/replay', { filter: { registrationId: 'a' } });
    await api.delete('/dead-letters?replayed=true&reason=exhausted');
    await api.post('/portal-links');

    const entries = (await api.get('/audit')).body.items.toReversed();
    expect(entries).toMatchObject([
      { action: 'registration.created', registrationId: 'a', fields: ['id', 'url'] },
      { action: 'registration.updated', registrationId: 'a', fields: ['description', 'headers'] },
      ...['paused', 'resumed', 'secret-rotated', 'rotation-finished', 'tested', 'removed'].map((action) => ({
        action: `registration.${action}`,
        registrationId: 'a',
      })),
      { action: 'dead-letter.marked-replayed', deliveryId: markedId },
      { action: 'dead-letter.replayed', deliveryId: replayedId },
      { action: 'dead-letters.replayed', registrationId: 'a', count: 0 },
      { action: 'dead-letters.cleared', fields: ['replayed', 'reason'], count: 0 },
      { action: 'portal-link.created' },
    ]);
    for (const entry of entries) {
      expect(entry).toMatchObject({ tenantId, actor: 'ann', role: 'manager', via: 'api' });
      expect(Date.parse(entry.at)).toBeGreaterThanOrEqual(startTime);
      expect(Date.parse(entry.at)).toBeLessThanOrEqual(Date.now());
    }
    const firstPage = (await api.get('/audit?limit=12')).body;
    expect((await api.get(`/audit?cursor=${firstPage.nextCursor}`)).body).toEqual({
      items: [entries[0]],
      nextCursor: null,
    });
  });

  it('does not record reads, dry runs, rejected requests or changes made through the service API', async () => {
    const { api, createDeadLetter } = httpApp.createTenant();
    await createDeadLetter();
    await api.get('/registrations');
    await api.post('/dead-letters/replay', { dryRun: true });
    await api.post('/registrations', { id: 'broken', url: httpApp.receiver.url });
    await api.delete('/registrations/absent');
    expect((await api.get('/audit')).body.items).toEqual([]);
  });

  it('records the operator, or the creator of the portal link, as the actor', async () => {
    const { api, tenantId, createDeadLetter } = httpApp.createTenant();
    await createDeadLetter();
    const operator = httpApp.createClientAs(OPERATOR);
    await httpApp
      .createPortalClient((await api.post('/portal-links')).body.url)
      .post('/registrations/broken/pause');
    await operator.post(`/registrations/broken/resume?tenantId=${tenantId}`);
    await operator.delete('/dead-letters?allTenants=true&jobId=none');
    expect((await api.get('/audit?limit=2')).body.items).toMatchObject([
      { action: 'registration.resumed', actor: 'support', role: 'operator', via: 'api' },
      { action: 'registration.paused', actor: 'ann', role: 'manager', via: 'portal' },
    ]);
    expect((await operator.get('/audit?allTenants=true&limit=1')).body.items).toMatchObject([
      { action: 'dead-letters.cleared', tenantId: null },
    ]);
  });

  it.each([
    [42, '42'],
    [undefined, null],
    [`a\0b\n${'x'.repeat(300)}`, `a\uFFFDb\uFFFD${'x'.repeat(251)}`],
  ])('converts the actor to a sanitized, truncated string (%#)', async (actor, expectedActor) => {
    const api = httpApp.createClientAs({ tenantId: httpApp.createTenant().tenantId, role: 'manager', actor });
    await api.post('/portal-links');
    expect((await api.get('/audit')).body.items).toMatchObject([{ actor: expectedActor }]);
  });

  it('contains no entry of a tenant after eraseTenant, even for a change that was in progress', async () => {
    const { api, context, tenantId } = httpApp.createTenant();
    await api.post('/registrations', { id: 'a', url: httpApp.receiver.url });
    await api.post('/portal-links');
    expect(findRowsContaining(tenantId)).not.toEqual([]);
    httpApp.receiver.respondWith(() => httpApp.manager.eraseTenant(context).then(() => 200));
    expect((await api.post('/registrations/a/test')).body.succeeded).toBe(true);
    expect(findRowsContaining(tenantId)).toEqual([]);
  });

  it('stores no job id, so none remains after eraseJob', async () => {
    const { api, context, createDeadLetter } = httpApp.createTenant();
    await createDeadLetter('broken', { jobId: 'private-job' });
    expect((await api.delete('/dead-letters?jobId=private-job')).body.count).toBe(1);
    await httpApp.manager.eraseJob(context, 'private-job');
    expect(findRowsContaining('private-job')).toEqual([]);
  });

  it('rejects a change whose entry cannot be stored, and logs the cause once', async () => {
    const { api } = httpApp.createTenant();
    using db = new DatabaseSync(httpApp.databasePath, { timeout: 5000 });
    logLines.length = 0;
    db.exec('alter table webhook_audit_log rename to unavailable_log');
    const created = await api.post('/registrations', { id: 'a', url: httpApp.receiver.url });
    const listResponses = [await api.get('/audit'), await api.get('/audit')];
    db.exec('alter table unavailable_log rename to webhook_audit_log');

    expect(created).toMatchObject({ status: 503, body: { code: 'store_unavailable' } });
    expect((await api.get('/registrations/a')).status).toBe(404);
    expect(listResponses[0]!.body).toEqual({
      statusCode: 503,
      code: 'store_unavailable',
      message: expect.not.stringContaining('audit_log'),
    });
    expect(logLines.filter((line) => line.includes('audit'))).toEqual([
      expect.stringContaining('webhook_audit_log'),
    ]);
    expect(logLines.join()).not.toContain('whsec_');
  });
});
