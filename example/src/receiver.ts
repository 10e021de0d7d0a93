import { once } from 'node:events';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { verifyWebhook } from 'nestjs-tenant-webhooks/verify';
import { generate } from 'selfsigned';

const { private: key, cert } = await generate([{ name: 'commonName', value: 'Example receiver' }], {
  keyType: 'ec',
  algorithm: 'sha256',
  extensions: [{ name: 'subjectAltName', altNames: [{ type: 7, ip: '127.0.0.1' }] }],
});

/** Simulates the customers' endpoints: an HTTPS server on loopback with one path per tenant. */
export class WebhookReceiver {
  readonly certificate = cert;
  readonly secretsByPath = new Map<string, string>();
  /** A queue of status codes for the next responses. When it is empty, the status is 200. */
  readonly nextStatuses: number[] = [];

  private readonly server = createServer({ key, cert }, (request, response) => {
    buffer(request)
      .then((body) => {
        const path = request.url ?? '';
        const event = verifyWebhook({
          body,
          headers: request.headers,
          secret: this.secretsByPath.get(path) ?? '',
        });
        const status = this.nextStatuses.shift() ?? 200;
        console.log(
          `   ${path} verified ${event.event_type} for ${event.job_id} ${JSON.stringify(event.data)}, returned ${status}`,
        );
        response.writeHead(status).end();
      })
      .catch(() => response.writeHead(401).end('The signature does not match.'));
  });

  async listen(): Promise<void> {
    await once(this.server.listen(0, '127.0.0.1'), 'listening');
  }

  getUrl(path: string): string {
    return `https://127.0.0.1:${(this.server.address() as AddressInfo).port}${path}`;
  }

  close(): void {
    this.server.close();
  }
}
