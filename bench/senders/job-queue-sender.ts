// A typical webhook sender built on a job queue. It does less than the product: it keeps endpoints in memory and has
// no validation, egress gate or attempt log.
import { randomUUIDv7 } from 'node:crypto';
import { Agent as HttpsAgent } from 'node:https';
import { createSecureContext } from 'node:tls';
import { HttpService } from '@nestjs/axios';
import axios from 'axios';
import type { PoolClient } from 'pg';
import { firstValueFrom } from 'rxjs';
import { Agent } from 'undici';
import type { BenchEvent } from '../harness/load.ts';
import type { Endpoint } from '../receiver/receiver.ts';
import { computeSignatureHeaders } from '../receiver/signing.ts';
import type { Sender } from './sender.ts';

export const QUEUE_NAME = 'webhooks';
export const MAX_ATTEMPTS = 5;
const TIMEOUT_MS = 15_000;

export interface WebhookJob {
  readonly id: string;
  readonly tenantId: string;
  readonly type: string;
  readonly body: string;
}

/** Sends a POST request and resolves with the response's status code. */
type Post = (url: string, headers: Record<string, string>, body: Buffer) => Promise<number>;

const HTTP_CLIENT_FACTORIES = {
  httpService(ca: string): Post {
    const http = new HttpService(
      axios.create({
        httpsAgent: new HttpsAgent({ keepAlive: true, secureContext: createSecureContext({ ca }) }),
        timeout: TIMEOUT_MS,
        maxRedirects: 0,
        proxy: false,
        decompress: false,
        responseType: 'arraybuffer',
        transformRequest: [],
        transformResponse: [],
        validateStatus: null,
      }),
    );
    return async (url, headers, body) => (await firstValueFrom(http.post(url, body, { headers }))).status;
  },
  undici(ca: string): Post {
    const agent = new Agent({
      connect: { secureContext: createSecureContext({ ca }) },
      // The same idle timeout as the product's. The default of 4 s closes connections between round-robin uses.
      keepAliveTimeout: 60_000,
      headersTimeout: TIMEOUT_MS,
      bodyTimeout: TIMEOUT_MS,
    });
    return async (url, headers, body) => {
      const { origin, pathname: path } = new URL(url);
      const response = await agent.request({ origin, path, method: 'POST', headers, body });
      await response.body.dump();
      return response.statusCode;
    };
  },
};
export type HttpClientName = keyof typeof HTTP_CLIENT_FACTORIES;

export function createWebhookJob(tenantId: string, { type, jobId, data }: BenchEvent): WebhookJob {
  const id = randomUUIDv7();
  const body = JSON.stringify({
    delivery_id: id,
    job_id: jobId,
    event_type: type,
    data,
    timestamp: new Date().toISOString(),
    tenant_id: tenantId,
  });
  return { id, tenantId, type, body };
}

export class JobQueueSender {
  readonly #endpoints = new Map<string, Endpoint>();
  readonly #post: Post;

  constructor(client: HttpClientName, ca: string) {
    this.#post = HTTP_CLIENT_FACTORIES[client](ca);
  }

  /** Returns a `Sender` that enqueues each event by calling `addJob`. */
  createSender(addJob: (job: WebhookJob, transaction?: PoolClient) => Promise<unknown>): Sender {
    return {
      register: async (tenantId, endpoint) => this.#endpoints.set(tenantId, endpoint),
      enqueue: (tenantId, event, transaction) => addJob(createWebhookJob(tenantId, event), transaction),
    };
  }

  async send({ id, tenantId, type, body }: WebhookJob): Promise<void> {
    const { url, secret } = this.#endpoints.get(tenantId)!;
    const bytes = Buffer.from(body);
    const timestamp = String(Math.floor(Date.now() / 1000));
    const headers = {
      'content-type': 'application/json',
      'user-agent': 'webhook-sender',
      'x-nextpdf-delivery-id': id,
      'x-nextpdf-event': type,
      'x-nextpdf-timestamp': timestamp,
      'webhook-id': id,
      'webhook-timestamp': timestamp,
      ...computeSignatureHeaders(secret, id, timestamp, bytes),
    };
    const status = await this.#post(url, headers, bytes);
    if (status >= 300) throw new Error(`The receiver responded with status ${status}.`);
  }
}
