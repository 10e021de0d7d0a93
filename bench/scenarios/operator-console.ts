import type { BenchmarkRun } from '../harness/benchmark-run.ts';
import type { Scenario } from '../harness/scenario.ts';
import { computeMedian, getMonotonicMs } from '../harness/statistics.ts';
import { openDatabase } from '../seed/database.ts';
import { insertCopies } from '../seed/replicate.ts';
import { LARGE_TENANT_ID, seedHistory } from '../seed/seed.ts';
import { NestFactory, WebhookAdminModule, WebhookPortal } from '../senders/build.ts';
import { createAppModule, DEFAULT_STORE_NAME, NEST_OPTIONS } from '../senders/product.ts';

const ITERATION_COUNT = 5;
const TARGET = { atMost: 300 };

/** Adds tenants with one endpoint each. 5% of those are failing, 5% degraded and 1% paused. None is idle, which is the slowest case. */
async function seedTenants(benchmark: BenchmarkRun, tenantCount: number): Promise<void> {
  await using db = await openDatabase(benchmark.config, DEFAULT_STORE_NAME);
  const firstKey = 1_000_000;
  const key = `${firstKey} + copy`;
  const series = `${db.buildSeriesSql(tenantCount)} c`;
  const selectTemplate = (table: string): string => `${series} cross join (select * from ${table} limit 1) t`;
  await insertCopies(db, 'webhook_registrations', selectTemplate('webhook_registrations'), {
    key,
    tenant_id: `'customer-' || copy`,
    pause_reason: `case when copy % 100 = 7 then 'manual' end`,
  });
  await insertCopies(db, 'webhook_endpoint_health', selectTemplate('webhook_endpoint_health'), {
    registration_key: key,
    health: `case copy % 20 when 0 then 'failing' when 1 then 'degraded' else 'healthy' end`,
    failing_since: `case copy % 20 when 0 then ${Date.now()} - copy else 0 end`,
  });
  await insertCopies(db, 'webhook_hourly_stats', selectTemplate('webhook_hourly_stats'), {
    registration_key: key,
  });
  await db.query(`
    insert into webhook_audit_log (id, tenant_id, entry)
    select ${db.buildUuidSql(`${Date.now()} - copy`, 3, 'copy')}, 'customer-' || copy, '{}' from ${series}`);
  await db.finalizeSeed();
}

export const operatorConsole: Scenario = {
  name: 'operator-console',
  description:
    "the operator console's requests and endpoint health, with 100,000 tenants and 1,000,000 deliveries",
  async prepare(benchmark) {
    await seedHistory(benchmark, {
      deliveryCount: benchmark.scaleCount(1_000_000),
      retryCount: benchmark.scaleCount(1000),
      storeName: DEFAULT_STORE_NAME,
    });
    await seedTenants(benchmark, benchmark.scaleCount(100_000));
  },
  async run(benchmark) {
    const appModule = await createAppModule(benchmark, {}, WebhookAdminModule.register({ portal: true }));
    const app = await NestFactory.create(appModule, NEST_OPTIONS);
    await app.listen(0, '127.0.0.1');
    const { url } = await app.get(WebhookPortal).createLink({ role: 'operator', actor: 'bench' });
    const [pagePath, token] = url.split('#token=');
    const baseUrl = `${await app.getUrl()}${pagePath}api/`;

    const requestText = async (path: string): Promise<string> => {
      const response = await fetch(baseUrl + path, { headers: { authorization: `Bearer ${token}` } });
      const text = await response.text();
      if (!response.ok) throw new Error(`${path} responded with status ${response.status}: ${text}`);
      return text;
    };
    const measureRequest = async (
      path: string,
      label = path,
    ): Promise<{ items: Record<string, string>[] }> => {
      const durationsMs: number[] = [];
      let text = '';
      while (durationsMs.length < ITERATION_COUNT) {
        const startedAt = getMonotonicMs();
        text = await requestText(path);
        durationsMs.push(getMonotonicMs() - startedAt);
      }
      benchmark.report(`GET ${label}, ms`, computeMedian(durationsMs), TARGET);
      return JSON.parse(text) as { items: Record<string, string>[] };
    };

    for (let index = 0; index < 20; index++) await requestText('audit?allTenants=true');
    await benchmark.endWarmUp();
    for (const path of [
      'operator/summary',
      'operator/endpoints?limit=250',
      ...['failing', 'paused', 'degraded', 'healthy', 'idle'].map(
        (health) => `operator/endpoints?health=${health}`,
      ),
      'endpoint-health?allTenants=true',
      `endpoint-health?tenantId=${LARGE_TENANT_ID}`,
      'audit?allTenants=true',
      'audit?tenantId=customer-1',
    ])
      await measureRequest(path);
    const [delivery] = (await measureRequest(`deliveries?tenantId=${LARGE_TENANT_ID}`)).items;
    const searches = {
      'tenant prefix': 'customer',
      delivery: delivery!.deliveryId,
      event: delivery!.eventId,
      job: delivery!.jobId,
    };
    for (const [kind, text] of Object.entries(searches)) {
      const { items } = await measureRequest(`operator/search?query=${text}`, `operator/search by ${kind}`);
      if (items.length === 0) throw new Error(`The search for the ${kind} ${text} returned no match.`);
    }
    await benchmark.stopProfile();
    await app.close();
  },
};
