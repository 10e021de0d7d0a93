import { StatementSync } from 'node:sqlite';
import { jest } from '@jest/globals';
import pg from 'pg';
import { raw } from 'sql-template-tag';
import { generateUuid } from '../../src/model/uuid.js';
import { bindOperations, createOperationsProxy, type Operations } from '../../src/store/operations.js';
import { postgresStore } from '../../src/store/postgres/postgres-store.js';
import { openFile } from '../../src/store/sqlite/open-file.js';
import type { StoredEventSummary } from '../../src/store/types.js';
import { createPostgresStore, describePostgres } from '../support/app.js';
import { HOUR_MS } from '../support/fixtures.js';
import { createHealthSamples } from '../support/health-samples.js';
import { createEventBatch, DEAD_RESULT, StoreDriver, RETRY_RESULT } from '../support/store-driver.js';

// The database's own counters measure the work, so the results do not depend on the machine's speed.

/** The number of rows in each seeded group. No operation may scan a whole group. */
const GROUP_SIZE = 4000;

/** Returns SQL that seeds other tenants' registrations, and a group of deliveries in each state in one queue of `acme`. */
function buildSeedStatements(uuidType: string): string[] {
  const seriesClause = `with recursive n (i) as (select 1 union all select i + 1 from n where i < ${GROUP_SIZE})`;
  const now = Date.now();
  const later = now + HOUR_MS;
  const deliveries = [
    `'succeeded', null, null, null, ${now}, null`,
    `'dead', null, null, null, null, ${now}`,
    `'pending', 'ready', 1, null, null, null`,
    `'pending', 'held', 1, null, null, null`,
    `'pending', 'blocked', 1, i, null, null`,
    `'pending', 'waiting', ${later}, null, null, null`,
    `'pending', 'scheduled', ${later}, null, null, null`,
    `'pending', 'pull_ready', 1, null, null, null`,
  ].map((values, groupIndex) => {
    const id = `cast('00000000-0000-7000-800${groupIndex}-' || (100000000000 + i) as ${uuidType})`;
    return `${seriesClause} insert into webhook_deliveries (id, event_id, registration_key, generation, tenant_id, job_id, event_type,
        size, queued_at, state, phase, due_at, sequence_number, closed_at, failed_at)
      select ${id}, ${id}, 1, 0, 'acme', 'seeded', 't', 2, 1, ${values} from n`;
  });
  return [
    `${seriesClause} insert into webhook_registrations (tenant_id, id, active, url, settings, details, secrets, created_at, updated_at)
      select 't' || i, 'r', 1, '', '{}', '{}', '{}', 0, 0 from n`,
    ...deliveries,
    `insert into webhook_events (id, occurred_at, data) select id, 1, '{}' from webhook_deliveries where job_id = 'seeded'`,
    `insert into webhook_attempts (delivery_id, number, started_at, duration_ms)
      select id, 0, 1, 1 from webhook_deliveries where job_id = 'seeded'`,
    `${seriesClause} insert into webhook_idempotency_keys select 't', 'k' || i, 'j', ${now}, '[]', null from n`,
    `${seriesClause} insert into webhook_hourly_stats select i + 10, ${now}, 1, 1, 1, null from n`,
    `${seriesClause} insert into webhook_portal_links select 'd' || i, 't' || i, 'viewer', null, ${later}, null from n`,
    `insert into webhook_endpoint_health (registration_key, last_attempt_at) select key, ${now} from webhook_registrations`,
    `insert into webhook_alerts (id, registration_key, kind, sample, due_at)
      select cast('f' || substr(cast(id as text), 2) as ${uuidType}), 1, 'recovered', '{}', ${later} from webhook_events`,
    `${seriesClause} insert into webhook_events (id, tenant_id, job_id, event_type, custom_id, retained, occurred_at, data)
      select cast('e0000000-0000-7000-8000-' || (100000000000 + i) as ${uuidType}), 'retained', '', 't', 'c' || i, 1, 1, '{}' from n`,
    `insert into webhook_audit_log select cast('f' || substr(cast(id as text), 2) as ${uuidType}), 't', '{}' from webhook_events where retained is null`,
  ];
}

/** Reads the first page of each list, and runs the dead-letter operations for a tenant with few rows. */
async function runReportOperations(operations: Operations): Promise<void> {
  for (const scope of ['acme', 'low-volume', null]) {
    await operations.listDeliveries(scope, { limit: 10 });
    await operations.listDeadLetters(scope, { replayed: false }, undefined, 10);
    await operations.listDeadLetters(scope, { replayed: true }, undefined, 10);
    await operations.listDeliveries(scope, { limit: 10, jobId: 'job-1' });
    await operations.listDeadLetters(scope, { replayed: false, jobId: 'job-1' }, undefined, 10);
    for (const eventId of ['order-1', '00000000-0000-7000-8001-100000000007']) {
      await operations.listDeliveries(scope, { limit: 10, eventId });
      await operations.listDeadLetters(scope, { replayed: false, eventId }, undefined, 10);
    }
    await operations.listAuditEntries(scope, undefined, 10);
    await operations.listRegistrations(scope, { afterKey: 0, limit: 10 });
  }
  for (const tenantId of ['acme', 'low-volume', 'retained']) {
    for (const filter of [{}, { jobId: 'job-1' }, { eventId: 'order-1' }, { eventId: generateUuid() }]) {
      await operations.listStoredEvents(tenantId, { limit: 10, ...filter }, 'desc');
      await operations.listStoredEvents(tenantId, { limit: 10, ...filter }, 'asc');
    }
  }
  await operations.summarizeDeadLetters('low-volume', { replayed: false });
  const replay = await new StoreDriver(operations).replayDeadLetters('low-volume');
  await operations.findReplay('low-volume', replay.id);
  await operations.listReplays('low-volume', undefined, 10);
  await operations.listDeadLetters('acme', { replayed: false, deliveryId: replay.id }, undefined, 10);
  await operations.clearDeadLetters('low-volume', { replayed: false }, undefined);
  await operations.readStats('low-volume');
  await operations.listEndpointHealth('low-volume', { limit: 10 }, Date.now());
  for (const health of ['failing', 'degraded'] as const)
    await operations.listEndpointHealth(null, { health, limit: 10 }, Date.now());
  await operations.listEndpointHealth(null, { cursor: ['healthy', 0, GROUP_SIZE / 2], limit: 1 }, Date.now());
  await operations.countUnhealthyEndpoints(Date.now());
  for (const text of ['seeded', 't', 'acme', 'none', generateUuid()]) await operations.searchIds(text, 10);
  await operations.deletePortalLinks('low-volume', 'user-1', Date.now());
}

/** Runs the routine operations, each of which should read only a few rows. */
async function runRoutineOperations(operations: Operations, includeReports: boolean): Promise<void> {
  const driver = new StoreDriver(operations);
  const seededQueue = { key: 1, tenantId: 'acme', generation: 0 };
  const unordered = await driver.register({ rateLimit: 1e6 });
  const ordered = await driver.register({ settings: '{"ordered":true}' });
  const lowVolume = await driver.register({ tenantId: 'low-volume' });
  await operations.listActiveEndpoints(['acme', 'low-volume']);
  await operations.insertEvents(
    createEventBatch([{ to: [unordered, lowVolume], key: 'k' }, { to: [unordered] }]),
  );
  await operations.insertEvents(createEventBatch([{ to: [unordered, lowVolume], key: 'k' }]));
  await driver.enqueue(ordered, 3, { phase: 'new' });
  await driver.enqueue(ordered, 2, { phase: 'scheduled', deliverAt: Date.now() - 1000, isRetained: true });
  await driver.enqueue(seededQueue, 1, { phase: 'new', jobId: 'seeded' });
  await operations.pollQueues(0);
  const { queues } = await driver.claimQueues([seededQueue, unordered, ordered, lowVolume], 2);
  await driver.completeAttempts(queues[0]!.deliveries);
  await driver.completeAttempts(queues[1]!.deliveries, RETRY_RESULT, { failures: 1, probeMs: 0 });
  await driver.completeAttempts(queues[2]!.deliveries, DEAD_RESULT);
  await operations.releaseClaims(queues[3]!.deliveries.map((row) => ({ ...row, retryInMs: 0 })));
  await operations.pollQueues(0);
  await driver.claim(unordered);
  await operations.setPaused('acme', unordered.id, false);
  await driver.claim(unordered);
  await operations.upsertHourlyStats([
    { registrationKey: lowVolume.key, hour: Date.now(), bucket: 1, succeeded: 1, failed: 0 },
  ]);

  const pullQueue = await driver.register({ url: '', pullTokenDigest: 'digest' });
  await driver.enqueue(pullQueue, 2);
  await driver.enqueue(pullQueue, 2, { phase: 'new' });
  await operations.findPullQueues(['digest', 'none']);
  await operations.listLeasableQueueKeys(Array.from({ length: 40 }, (_, index) => pullQueue.key - index));
  const leased = await driver.lease(pullQueue, 2, 0);
  await operations.findLeases(leased.map(({ id }) => id));
  await operations.pollQueues(0);
  await operations.flagInactivePullQueues();

  await operations.listStableEndpointKeys([lowVolume.key, ordered.key], Date.now());
  const endpoints = [lowVolume, { key: 2 }].map(({ key }) => ({
    key,
    samples: createHealthSamples('FFFFF', Date.now()),
  }));
  await operations.recordHealthSamples({ id: 'batch', endpoints }, Date.now());
  const { alerts } = await operations.claimAlerts({
    kinds: ['failing', 'recovered'],
    limit: 10,
    leaseMs: HOUR_MS,
    now: Date.now() + HOUR_MS,
  });
  await operations.completeAlerts([alerts[0]!.id], [{ ...alerts[1]!, delayMs: 0 }]);

  const dead = queues[2]!.deliveries[0]!;
  await operations.readProgress([dead.id]);
  await operations.listAttempts(dead.id, 1);
  const seededId = '00000000-0000-7000-8005-100000000007';
  for (const [tenantId, criteria] of [
    ['acme', { deliveryId: seededId }],
    ['acme', { jobId: 'job-1' }],
    ['low-volume', { eventType: 'job.*' }],
  ] as const)
    if (includeReports) await operations.findControlCandidates({ action: 'cancel', tenantId, criteria });
  for (const action of ['retry', 'cancel'] as const)
    await operations.applyDeliveryControl({ action, tenantId: 'acme', criteria: { jobId: 'seeded' } }, [
      seededId,
      dead.id,
    ]);
  await operations.expireDeliveries(['00000000-0000-7000-8004-100000000007', dead.id], HOUR_MS, true);
  await operations.listUndeliveredEvents(ordered, [{ id: seededId, jobId: 'seeded' } as StoredEventSummary]);
  await operations.markReplayed('acme', dead.id);
  await operations.replayDelivery('acme', dead.id);
  if (includeReports) await runReportOperations(operations);
  if (includeReports) await operations.listActiveTenantIds('', 10);
  await operations.findPortalLinks(['none']);
  await operations.readSubscriptionVersions(['acme', 'low-volume']);
  await operations.addAuditEntry({ id: generateUuid(), tenantId: 'low-volume', entry: '{}' });
  await operations.deleteExpiredRows({ historyMs: HOUR_MS, deadLettersMs: HOUR_MS });
  await operations.deactivateRegistrations('acme', ordered.id);
  await operations.cancelPendingDeliveries(ordered.key, 1);
  while ((await operations.eraseJob('acme', 'job-1')) !== 'done');
  while ((await operations.eraseTenant('low-volume')) !== 'done');
}

const abbreviateSql = (text: string) => text.replaceAll(/\s+/g, ' ').slice(0, 400);

test('on SQLite, no routine operation scans the backlog or history', async () => {
  const db = await openFile(':memory:');
  const operations = createOperationsProxy(bindOperations(db));
  await new StoreDriver(operations).register();
  for (const statement of buildSeedStatements('text')) await db.query(raw(statement));

  const stepCounts: [number, string][] = [];
  const all = Reflect.get(StatementSync.prototype, 'all');
  using _spy = jest.spyOn(StatementSync.prototype, 'all').mockImplementation(function (this: any, ...values) {
    this.resetStats();
    const rows = all.apply(this, values);
    stepCounts.push([this.stat('vmStep'), abbreviateSql(this.sourceSQL)]);
    return rows;
  });
  await runRoutineOperations(operations, true);
  await db.close();
  expect(stepCounts.length).toBeGreaterThan(80);
  expect(stepCounts.filter(([count]) => count > GROUP_SIZE)).toEqual([]);
});

describePostgres(
  'on PostgreSQL',
  (url) => {
    const AUTO_EXPLAIN_SETTINGS = [
      'min_duration=0',
      'analyze=on',
      'buffers=on',
      'timing=off',
      'format=json',
      'level=notice',
    ];

    /** An index scan descends once for each value in a list of phases. */
    const countExtraDescents = (node: any): number =>
      (/phase = ANY \('\{(.*?)\}/.exec(node['Index Cond'] ?? '')?.[1]!.split(',').length ?? 1) - 1;

    /** Estimates the rows scanned by the most expensive node of a plan, assuming 50 entries in each index page. */
    const estimateScannedRows = (node: any): number =>
      Math.max(
        (node['Actual Rows'] + (node['Rows Removed by Filter'] ?? 0)) * node['Actual Loops'],
        'Index Name' in node && !node.Plans
          ? (node['Shared Hit Blocks'] / Math.max(node['Actual Loops'], 1) -
              3 * (node['Actual Rows'] + countExtraDescents(node))) *
              50
          : 0,
        ...(node.Plans ?? []).map(estimateScannedRows),
      );

    test.each(['missing', 'stale', 'fresh'])(
      'with %s statistics, no routine operation scans the backlog or history',
      async (statistics) => {
        const testStore = createPostgresStore(url());
        const pool = new pg.Pool({
          connectionString: url(),
          options: `--session_preload_libraries=auto_explain ${AUTO_EXPLAIN_SETTINGS.map((setting) => `--auto_explain.log_${setting}`).join(' ')}`,
        });
        let plans: any[] = [];
        pool.on('connect', (client) =>
          client.on('notice', ({ message }) => plans.push(JSON.parse(message!.slice(message!.indexOf('{'))))),
        );
        await using cleanup = new AsyncDisposableStack();
        cleanup.defer(() => pool.end());
        const store = await postgresStore({ pool, schema: testStore.location.schema }).open();
        const driver = new StoreDriver(store.forTenant(null));
        await driver.enqueueAndComplete(await driver.register(), 20, {}, { jobId: 'early' });
        for (const [index, statement] of buildSeedStatements('uuid').entries()) {
          await testStore.query(statement);
          // Stale statistics are collected when only succeeded deliveries exist.
          if (statistics === 'stale' && index === 1) await testStore.query('vacuum analyze');
        }
        if (statistics === 'fresh') await testStore.query('vacuum analyze');

        plans = [];
        // List queries may be slow until autovacuum updates the statistics. The delivery path must never be.
        await runRoutineOperations(store.forTenant(null), statistics === 'fresh');
        expect(plans.length).toBeGreaterThan(80);
        const slowPlans = plans.filter(({ Plan }) => estimateScannedRows(Plan) > GROUP_SIZE / 2);
        expect(slowPlans.map((plan) => abbreviateSql(plan['Query Text']))).toEqual([]);
      },
    );

    test('a claim returns exactly its quota with stale statistics and nested loops forced', async () => {
      const testStore = createPostgresStore(url());
      const pool = new pg.Pool({
        connectionString: url(),
        options: '--enable_hashjoin=off --enable_mergejoin=off --enable_hashagg=off --enable_material=off',
      });
      await using cleanup = new AsyncDisposableStack();
      cleanup.defer(() => pool.end());
      const driver = new StoreDriver(
        (await postgresStore({ pool, schema: testStore.location.schema }).open()).forTenant(null),
      );
      const queue = await driver.register();
      await driver.enqueue(queue, 1);
      await testStore.query('analyze webhook_deliveries');
      await driver.enqueue(queue, 19);

      expect(await driver.claim(queue, 2)).toHaveLength(2);
      expect(await testStore.query(`select id from webhook_deliveries where phase = 'claimed'`)).toHaveLength(
        2,
      );
    });
  },
  { own: true, settings: { autovacuum: 'off' } },
);
