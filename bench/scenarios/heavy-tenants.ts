import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { findFreePort } from '../../test/support/postgres-server.ts';
import { usesSqlite } from '../harness/implementations.ts';
import { createEvent, createTenantIds, range, runConcurrently } from '../harness/load.ts';
import type { Scenario } from '../harness/scenario.ts';
import { computePercentile, getMonotonicMs } from '../harness/statistics.ts';
import { openDatabase, queryLiveStore } from '../seed/database.ts';
import { ALL_TENANTS, WebhookDelivery, WebhookHistory } from '../senders/build.ts';
import { DEFAULT_STORE_NAME, startProduct } from '../senders/product.ts';
import { listenOnOrigins } from './destinations.ts';
import { LoadGenerator, waitForPendingWrites } from './load-generator.ts';
import { measureRetryLateness, RETRY_POLICY } from './retries.ts';

const HEAVY_TENANT = 'heavy';

const largeTenant: Scenario = {
  name: 'large-tenant',
  description:
    'other tenants while one with 1,000 registrations of 1,000 patterns each sends a burst of 100 events',
  async prepare(benchmark) {
    const product = await startProduct(benchmark);
    for (const index of range(1000)) {
      const events = range(999).map(
        (pattern) => `resource-${index}.action-${pattern}${pattern % 2 ? '*' : ''}`,
      );
      await product.addEndpoint(HEAVY_TENANT, {
        url: 'https://127.0.0.1/',
        events: [...events, 'job.completed'],
      });
    }
    await product.app.close();
  },
  async run(benchmark) {
    const { url, secret } = benchmark.receiver.getEndpoint('heavy', HEAVY_TENANT);
    const secrets = JSON.stringify({ secret, headers: {} });
    await queryLiveStore(
      benchmark.config,
      `update webhook_registrations set url = '${url}', secrets = '${secrets}', details = '{}', data_key_id = null`,
    );
    const product = await startProduct(benchmark);
    const load = await LoadGenerator.start(benchmark, product);
    await benchmark.endWarmUp();
    const burst = benchmark.measure('heavy', 100_000, () =>
      runConcurrently(100, (index) => product.enqueue(HEAVY_TENANT, createEvent(index))),
    );
    benchmark.report('p99 ms at 100/s', (await load.sendAtRate(100, burst)).p99, { atMost: 50 });
    benchmark.report('burst deliveries/s', (await burst).perSecond);
    benchmark.report('peak memory, MB', process.resourceUsage().maxRSS / 1024, { atMost: 500 });
  },
};

const retryStorm: Scenario = {
  name: 'retry-storm',
  description: "other tenants' retries while 200,000 retries of one tenant become due together",
  async run(benchmark) {
    const seeder = await startProduct(benchmark, { worker: false });
    await runConcurrently(20, () =>
      seeder.addEndpoint(HEAVY_TENANT, benchmark.receiver.getEndpoint('heavy', HEAVY_TENANT)),
    );
    await runConcurrently(10_000, (index) => seeder.enqueue(HEAVY_TENANT, createEvent(index)));
    await seeder.app.close();
    const startedAt = Date.now();
    const scheduleRetries = async (dueAt: number): Promise<void> => {
      await using db = await openDatabase(benchmark.config, DEFAULT_STORE_NAME);
      await db.query(`update webhook_deliveries set phase = 'waiting', attempts = 1, due_at = ${dueAt}`);
      await db.finalizeSeed();
    };
    // The first call measures how long the update takes.
    await scheduleRetries(0);
    const dueAt = Date.now() + 2 * (Date.now() - startedAt) + 5000;
    await scheduleRetries(dueAt);
    const product = await startProduct(benchmark, { retryPolicy: RETRY_POLICY });
    await LoadGenerator.start(benchmark, product);
    await sleep(dueAt - Date.now() - 1000);
    await benchmark.endWarmUp();
    const latenessMs = await measureRetryLateness(benchmark, product, 5000);
    benchmark.report('p99 lateness, ms', computePercentile(latenessMs, 0.99));
    benchmark.report('max lateness, ms', Math.max(...latenessMs), { atMost: 100 });
    benchmark.report(
      'retries of the heavy tenant sent meanwhile',
      await benchmark.receiver.getArrivalCount('heavy'),
      { atLeast: 1 },
    );
  },
};

const unreachable: Scenario = {
  name: 'unreachable',
  description: 'an endpoint that refuses connections, with 100,000 deliveries queued',
  async run(benchmark) {
    const product = await startProduct(benchmark, {
      retryPolicy: { maxAttempts: 24, baseDelayMs: 5000, maxDelayMs: 3_600_000 },
    });
    const port = await findFreePort();
    const receiverPort = Number(new URL(benchmark.receiver.getEndpoint('heavy', HEAVY_TENANT).url).port);
    await product.register(
      HEAVY_TENANT,
      benchmark.receiver.getEndpoint('heavy', HEAVY_TENANT, `https://127.0.0.1:${port}`),
    );
    await runConcurrently(benchmark.scaleCount(100_000), (index) =>
      product.enqueue(HEAVY_TENANT, createEvent(index)),
    );
    await sleep(3000);
    await benchmark.endWarmUp();
    const cpuBefore = process.cpuUsage();
    await sleep(5000);
    const { user, system } = process.cpuUsage(cpuBefore);
    benchmark.report('CPU, % of a core', (user + system) / 50_000, { atMost: 10 });

    const forwarder = createServer({ noDelay: true }, (socket) =>
      socket.pipe(connect({ host: '127.0.0.1', port: receiverPort, noDelay: true })).pipe(socket),
    );
    await once(forwarder.listen(port, '127.0.0.1'), 'listening');
    const recoveredAt = getMonotonicMs();
    while ((await benchmark.receiver.getArrivalCount('heavy')) < 500) await sleep(10);
    benchmark.report('from recovery to 500 arrivals, ms', getMonotonicMs() - recoveredAt, { atMost: 2000 });
  },
};

const fileLimit: Scenario = {
  name: 'file-limit',
  description: '1,500 healthy origins with a limit of 1,024 open files',
  async run(benchmark) {
    const origins = await listenOnOrigins(benchmark.receiver, 1500);
    execFileSync('prlimit', [`--pid=${process.pid}`, '--nofile=1024:1024']);
    const product = await startProduct(benchmark);
    const tenantIds = createTenantIds('origin', origins.length);
    await runConcurrently(origins.length, (index) =>
      product.register(
        tenantIds[index]!,
        benchmark.receiver.getEndpoint('origins', tenantIds[index]!, origins[index]),
      ),
    );
    let failedOpenCount = 0;
    const opener = setInterval(() => {
      const descriptors: number[] = [];
      try {
        while (descriptors.length < 256) descriptors.push(openSync(import.meta.filename, 'r'));
      } catch {
        failedOpenCount += 1;
      }
      for (const descriptor of descriptors) closeSync(descriptor);
    }, 100);
    const count = 3 * origins.length;
    await benchmark.measure('origins', count, () =>
      runConcurrently(count, (index) =>
        product.enqueue(tenantIds[index % origins.length]!, createEvent(index)),
      ),
    );
    clearInterval(opener);
    await waitForPendingWrites();
    const stats = await product.app.get(WebhookHistory).stats(ALL_TENANTS);
    benchmark.report(
      'failed attempts',
      stats.reduce((sum, { failed }) => sum + failed, 0),
      { atMost: 0 },
    );
    benchmark.report('times the application could not open 256 files', failedOpenCount, { atMost: 0 });
  },
};

const retention: Scenario = {
  name: 'retention',
  description: 'stored deliveries under full load with a retention of 2 s, and PostgreSQL 10 ms away',
  async run(benchmark) {
    const { config, receiver } = benchmark;
    const url = usesSqlite(config.implementation)
      ? config.url
      : await receiver.startDelayProxy(config.url, 10);
    const product = await startProduct(
      { config: { ...config, url }, receiver },
      { retention: { historyMs: 2000 } },
    );
    const load = await LoadGenerator.start(benchmark, product);
    const backlogsInSeconds: number[] = [];
    for (const _round of range(6)) {
      const { perSecond } = await load.sendBurst();
      const [row] = await queryLiveStore<{ count: number }>(
        config,
        'select count(*) as count from webhook_deliveries',
      );
      backlogsInSeconds.push(Number(row!.count) / perSecond);
    }
    benchmark.report('seconds of traffic stored, after 60,000 events', backlogsInSeconds[2]!);
    benchmark.report('seconds of traffic stored, after 120,000 events', backlogsInSeconds[5]!, { atMost: 4 });
  },
};

const manyTenants: Scenario = {
  name: 'many-tenants',
  description: 'statistics and the dead-letter summary over 100,000 tenants, each with one dead letter',
  async prepare(benchmark) {
    await (await startProduct(benchmark)).app.close();
    await using db = await openDatabase(benchmark.config, DEFAULT_STORE_NAME);
    await db.query(`
      insert into webhook_registrations (tenant_id, id, active, url, settings, details, secrets, created_at, updated_at)
      select 'tenant-' || copy, 'main', 1, 'https://127.0.0.1/', '{}', '{}', '{}', 0, 0 from ${db.buildSeriesSql(100_000)} series`);
    const id = db.buildUuidSql(String(Date.now()), 1, 'key');
    await db.query(`
      insert into webhook_deliveries (id, event_id, registration_key, generation, tenant_id, job_id, event_type, size, state, queued_at, failed_at, reason)
      select ${id}, ${id}, key, 0, tenant_id, 'job', 'job.completed', 2, 'dead', 1, 1, 'rejected' from webhook_registrations`);
    await db.finalizeSeed();
  },
  async run(benchmark) {
    const { app } = await startProduct(benchmark);
    const calls = {
      'one page of statistics': () => app.get(WebhookHistory).statsPage(ALL_TENANTS, { limit: 250 }),
      'all statistics': () => app.get(WebhookHistory).stats(ALL_TENANTS),
      'dead-letter summary': () => app.get(WebhookDelivery).deadLetterSummary(ALL_TENANTS),
    };
    const loopDelay = monitorEventLoopDelay({ resolution: 1 });
    loopDelay.enable();
    for (const [name, call] of Object.entries(calls)) {
      const startedAt = getMonotonicMs();
      await call();
      benchmark.report(`${name}, ms`, getMonotonicMs() - startedAt);
    }
    await sleep(10);
    benchmark.report('max event-loop delay, ms', loopDelay.max / 1e6, { atMost: 50 });
  },
};

export const HEAVY_TENANT_SCENARIOS: readonly Scenario[] = [
  largeTenant,
  retryStorm,
  unreachable,
  fileLimit,
  retention,
  manyTenants,
];
