import { computeMedian, getMonotonicMs } from '../harness/statistics.ts';
import type { BenchmarkRun } from '../harness/benchmark-run.ts';
import { LARGE_TENANT_ID } from '../seed/seed.ts';
import { NestFactory, WebhookAdminModule } from '../senders/build.ts';
import { createAppModule, NEST_OPTIONS, wrapApplication, type Product } from '../senders/product.ts';

const ITERATION_COUNT = 5;

interface Page {
  readonly items: { readonly deliveryId: string }[];
}

/** Calls the admin routes on Express as a manager of the large tenant, and records each call's duration. */
export class AdminApi {
  readonly product: Product;
  readonly #baseUrl: string;
  readonly #durationsMs = new Map<string, number[]>();

  private constructor(product: Product, baseUrl: string) {
    this.product = product;
    this.#baseUrl = baseUrl;
  }

  static async start(benchmark: BenchmarkRun, storeName: string): Promise<AdminApi> {
    const appModule = await createAppModule(
      benchmark,
      { storeName, resolvePrincipal: () => ({ tenantId: LARGE_TENANT_ID, role: 'manager' }) },
      WebhookAdminModule.register({ portal: true }),
    );
    const app = await NestFactory.create(appModule, NEST_OPTIONS);
    await app.listen(0, '127.0.0.1');
    return new AdminApi(wrapApplication(app), `${await app.getUrl()}/webhooks`);
  }

  /** Calls `route`, such as `POST /registrations/:id/pause`, with `id` substituted for `:id`. */
  async call<ResponseBody>(route: string, id = '', body: object = {}): Promise<ResponseBody> {
    const [method, path] = route.split(' ') as [string, string];
    const startedAt = getMonotonicMs();
    const response = await fetch(this.#baseUrl + path.replace(':id', id), {
      method,
      ...(['POST', 'PATCH'].includes(method) && {
        headers: { 'content-type': 'application/json' },
        body: JSON.stringify(body),
      }),
    });
    const text = await response.text();
    this.#durationsMs.getOrInsert(route, []).push(getMonotonicMs() - startedAt);
    if (!response.ok) throw new Error(`${route} responded with status ${response.status}: ${text}`);
    return JSON.parse(text || 'null') as ResponseBody;
  }

  /** Calls every read route with each filter, including filters that match no rows, which are the slowest. */
  async callReadRoutes(): Promise<void> {
    const formatDaysAgo = (dayCount: number): string =>
      Temporal.Now.plainDateISO('UTC').subtract({ days: dayCount }).toString();
    const period = `since=${formatDaysAgo(11)}&until=${formatDaysAgo(10)}`;
    const commonFilters = [
      'registrationId=endpoint-0',
      'eventType=job.completed',
      'eventType=job.failed',
      period,
    ];
    const filtersByList = {
      deliveries: [
        ...commonFilters,
        ...['succeeded', 'dead', 'pending', 'cancelled'].map((state) => `state=${state}`),
        'registrationId=endpoint-1&state=dead',
        'limit=250',
      ],
      'dead-letters': [
        ...commonFilters,
        'registrationId=endpoint-1',
        'reason=exhausted',
        'httpStatus=500',
        'replayed=true',
      ],
    };
    for (let iteration = 0; iteration < ITERATION_COUNT; iteration++) {
      for (const [list, filters] of Object.entries(filtersByList)) {
        const { items } = await this.call<Page>(`GET /${list}`);
        await this.call(`GET /${list}/:id`, items[iteration]!.deliveryId);
        await this.call(`GET /${list}?jobId=:id`, 'job-0');
        for (const filter of filters) await this.call(`GET /${list}?${filter}`);
      }
      for (const path of ['dead-letters/summary', 'stats', 'registrations', 'event-types', 'audit'])
        await this.call(`GET /${path}`);
      await this.call('GET /registrations/:id', 'endpoint-1');
    }
  }

  /** Calls every write route. Bulk delete and bulk replay consume the dead letters, so each runs only once. */
  async callWriteRoutes(endpoint: { url: string; secret: string }): Promise<void> {
    const { items } = await this.call<Page>('GET /dead-letters');
    for (let iteration = 0; iteration < ITERATION_COUNT; iteration++) {
      const id = `extra-${iteration}`;
      await this.call('POST /registrations', '', { id, ...endpoint });
      await this.call('PATCH /registrations/:id', id, { description: 'Changed' });
      for (const action of ['test', 'pause', 'resume', 'rotate-secret', 'finish-rotation'])
        await this.call(`POST /registrations/:id/${action}`, id);
      await this.call('DELETE /registrations/:id', id);
      await this.call('POST /dead-letters/:id/replay', items[2 * iteration]!.deliveryId);
      await this.call('POST /dead-letters/:id/mark-replayed', items[2 * iteration + 1]!.deliveryId);
      await this.call('POST /dead-letters/replay (dryRun)', '', { dryRun: true });
      await this.call('POST /portal-links');
    }
    await this.call('DELETE /dead-letters?eventType=job.completed');
    await this.call('POST /dead-letters/replay');
  }

  /** Returns the median duration of each route in milliseconds. */
  getMedianDurations(): Map<string, number> {
    return new Map(this.#durationsMs.entries().map(([route, times]) => [route, computeMedian(times)]));
  }
}
