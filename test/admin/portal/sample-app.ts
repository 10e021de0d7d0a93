import { DatabaseSync } from 'node:sqlite';
import { z } from 'zod';
import { defineEvents, WebhookDelivery } from '../../../src/index.js';
import { getLatencyBucket, HOUR_MS } from '../../../src/model/delivery/latency.js';
import { Resolver } from '../../../src/transport/dns/resolver.js';
import { acme, waitUntil } from '../../support/app.js';
import { range } from '../../support/fixtures.js';
import { startHttpApp, type HttpApp } from '../../support/http-app.js';
import type { ReceiverResponse } from '../../support/receiver.js';

const events = defineEvents({
  'job.completed': {
    description: 'A document was rendered and is ready to download.',
    schema: z.object({
      document: z.object({ name: z.string(), url: z.url().describe('Valid for 24 hours.') }),
      pages: z.int().describe('How many pages it has.'),
      format: z.enum(['pdf', 'pdf/a']),
      warnings: z.array(z.string()).optional(),
    }),
  },
  'invoice.issued': {
    description: 'A month’s usage was billed.',
    schema: z.object({ amount: z.int().describe('In cents.'), currency: z.string() }),
  },
});

const createJsonResponse = (status: number, body: object): ReceiverResponse => ({
  status,
  body: JSON.stringify(body),
});

/** `peakAttempts` is the attempt count of the busiest hour. `getFailureRate` returns the failure ratio of a past hour. */
const ENDPOINTS = [
  {
    id: 'archive',
    description: 'Document archive',
    url: 'https://api.acme.example/webhooks/documents',
    events: ['job.completed', 'job.failed'],
    headers: { 'X-Api-Key': 'key-for-the-archive' },
    rateLimitPerSecond: 500,
    getResponse: (job: number) =>
      job % 9 === 4 && job < 20
        ? createJsonResponse(422, { error: 'No directory for this document' })
        : createJsonResponse(200, { ok: true }),
    peakAttempts: 620,
    latencyMs: 85,
    getFailureRate: (hoursAgo: number) => (hoursAgo === 15 ? 0.3 : hoursAgo === 14 ? 0.12 : 0.002),
  },
  {
    id: 'crm',
    description: 'CRM sync',
    url: 'https://crm.acme.example/hooks/v2/jobs',
    events: ['job.*'],
    retryPolicy: { maxAttempts: 2, baseDelayMs: 10, maxDelayMs: 10 },
    getResponse: (job: number) =>
      job % 5 === 0 ? 'reset' : job > 12 ? { status: 404, body: 'Cannot POST /hooks/v2/jobs' } : 200,
    peakAttempts: 210,
    latencyMs: 190,
    getFailureRate: (hoursAgo: number) => (hoursAgo < 2 ? 0.9 : hoursAgo === 2 ? 0.4 : 0),
  },
  {
    id: 'warehouse',
    description: 'Data warehouse',
    url: 'https://ingest.acme.example/events',
    retryPolicy: { maxAttempts: 5, baseDelayMs: HOUR_MS, maxDelayMs: HOUR_MS },
    getResponse: (job: number) =>
      job % 4 === 2 ? createJsonResponse(503, { error: 'Service unavailable', retry: true }) : 204,
    peakAttempts: 340,
    latencyMs: 310,
    getFailureRate: (hoursAgo: number) => (hoursAgo < 4 ? 0.14 : 0.01),
  },
  {
    id: 'staging',
    description: 'Staging',
    url: 'https://staging.acme.example/webhooks',
    getResponse: () => 200,
    peakAttempts: 30,
    latencyMs: 120,
    getFailureRate: () => 0,
  },
];

/** Starts an application whose tenant has 24 hours of synthetic traffic to healthy, degraded, failing and paused endpoints. */
export async function startSampleApp(): Promise<HttpApp> {
  const application = await startHttpApp('express', {
    webhooks: { events },
    admin: { portal: true, pull: true },
  });
  const { manager, receiver } = application;
  // The endpoints' final URLs are for display only, so their hostnames resolve to no address.
  application.app.get(Resolver).resolve = () => Promise.resolve([]);
  receiver.handler = ({ path, json: body }) =>
    path.endsWith('/crowded')
      ? Number(path.split('/').at(-2))
      : (ENDPOINTS.find(({ id }) => path.endsWith(id))!.getResponse(
          Number(body.job_id.slice(-2)),
        ) as ReceiverResponse);
  for (const {
    getResponse: _getResponse,
    peakAttempts: _peakAttempts,
    latencyMs: _latencyMs,
    getFailureRate: _getFailureRate,
    ...endpoint
  } of ENDPOINTS)
    await manager.register(acme, { ...endpoint, url: `${receiver.url}/${endpoint.id}` });
  await manager.pause(acme, 'staging');
  for (let job = 1; job <= 30; job++) {
    const name = `statement-${1040 + job}.pdf`;
    const data = {
      document: { name, url: `https://files.example/d/${name}` },
      pages: 3 + (job % 7),
      format: 'pdf',
    };
    await manager.dispatch(acme, { type: 'job.completed', jobId: `render-${48_200 + job}`, data });
  }
  await waitUntil(async () => {
    const { body } = await application
      .createClientAs({ ...acme, role: 'viewer' })
      .get('/deliveries?state=pending&registrationId=crm');
    expect(body.items).toEqual([]);
  });
  for (const { id, url, headers } of ENDPOINTS) await manager.update(acme, id, { url, headers });
  insertHourlyStats(application.databasePath);
  return application;
}

function insertHourlyStats(file: string): void {
  using database = new DatabaseSync(file, { timeout: 10_000 });
  const insertRow = database.prepare(`
    insert or replace into webhook_hourly_stats (registration_key, hour, bucket, succeeded, failed)
    select key, ?, ?, ?, ? from webhook_registrations where id = ?`);
  const thisHour = Math.floor(Date.now() / HOUR_MS) * HOUR_MS;
  database.exec('begin immediate');
  for (const { id, peakAttempts, latencyMs, getFailureRate } of ENDPOINTS) {
    for (let hoursAgo = id === 'staging' ? 6 : 0; hoursAgo < 24; hoursAgo++) {
      const loadFactor =
        0.62 + 0.33 * Math.cos((hoursAgo - 3) / 3.4) + 0.05 * Math.sin(hoursAgo * peakAttempts);
      for (const [ratio, latencyFactor] of [
        [0.8, 1],
        [0.18, 2],
        [0.02, 5],
      ] as const) {
        const attempts = Math.round(peakAttempts * loadFactor * ratio);
        const failed = Math.round(attempts * getFailureRate(hoursAgo));
        insertRow.run(
          thisHour - hoursAgo * HOUR_MS,
          getLatencyBucket(latencyMs * latencyFactor),
          attempts - failed,
          failed,
          id,
        );
      }
    }
  }
  database.exec('commit');
}

/** Gives `tenantId` 30 endpoints with long names, dead letters of many causes, a removed endpoint and three replays. */
export async function addCrowdedTenant({ app, manager, receiver }: HttpApp, tenantId: string): Promise<void> {
  const context = { tenantId };
  for (const index of range(30)) {
    await manager.register(context, {
      id: `region-${index}`,
      description: `Order fulfilment and returns, European warehouse network, region ${index}`,
      url: `${receiver.url}/${'orders/'.repeat(12)}${400 + index}/crowded`,
      headers: Object.fromEntries(
        range(6).map((header) => [`X-Fulfilment-Gateway-Routing-Key-${header}`, 'value']),
      ),
      events: [index < 6 ? 'job.*' : 'invoice.issued'],
    });
  }
  for (const index of range(3))
    await manager.dispatch(context, {
      type: 'job.failed',
      jobId: `${'nightly-reconciliation-'.repeat(5)}${index}`,
    });
  await manager.unregister(context, 'region-5');
  await manager.pause(context, 'region-0');
  for (const index of range(3))
    await app
      .get(WebhookDelivery)
      .startReplay(context, { registrationId: `region-${index}`, httpStatus: 400 + index });
}
