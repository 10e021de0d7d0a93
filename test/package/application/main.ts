// A user's application. It is compiled outside the checkout, once as ESM and once as CommonJS.
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Cron, ScheduleModule } from '@nestjs/schedule';
import { WebhookManager, WebhookModule } from 'nestjs-tenant-webhooks';
import { verifyWebhook } from 'nestjs-tenant-webhooks/verify';

const secret = 'the secret of an application';

@Injectable()
class Clock {
  readonly #seconds: number[] = [];
  #resolveTicks?: (seconds: number[]) => void;
  /** The Unix times, in seconds, of the first three ticks. */
  readonly ticks = new Promise<number[]>((resolve) => (this.#resolveTicks = resolve));

  @Cron('* * * * * *')
  tick(): void {
    if (this.#seconds.push(Math.floor(Date.now() / 1000)) === 3) this.#resolveTicks?.([...this.#seconds]);
  }
}

@Module({
  imports: [
    ScheduleModule.forRoot(),
    WebhookModule.forRoot({ egress: { allow: ['127.0.0.1'], allowHttp: true } }),
  ],
  providers: [Clock],
})
class AppModule {}

async function main(): Promise<void> {
  const received: unknown[] = [];
  const receiver = createServer((request, response) => {
    void buffer(request).then((body) => {
      received.push(verifyWebhook({ body, headers: request.headers, secret }).data);
      response.end();
    });
  });
  // Unreferenced and never closed, so that only the package could keep the process alive.
  receiver.on('connection', (socket) => socket.unref());
  await once(receiver.listen(0, '127.0.0.1'), 'listening');
  const url = `http://127.0.0.1:${(receiver.unref().address() as AddressInfo).port}/hooks`;

  const app = await NestFactory.createApplicationContext(AppModule, { logger: ['warn'] });
  const manager = app.get(WebhookManager);
  const tenant = { tenantId: 'acme' };
  await manager.register(tenant, { url, secret });
  const delivered = await manager.dispatch(tenant, {
    type: 'job.completed',
    jobId: 'job-1',
    data: { pages: 12 },
  });
  const ticks = await app.get(Clock).ticks;
  await app.close();

  const format = typeof require === 'function' ? 'commonjs' : 'module';
  console.log(JSON.stringify({ format, delivered, received, secondsForThreeTicks: new Set(ticks).size }));
}

void main();
