// The entry point of AppProcess: a Nest application that runs the service calls that its parent sends over IPC.
import { NestFactory } from '@nestjs/core';
import {
  sqliteStore,
  WebhookDelivery,
  WebhookHistory,
  WebhookManager,
  WebhookModule,
} from '../../dist/index.js';
import { postgresStore } from '../../dist/postgres.js';

const { location, options, clockAheadMs = 0 } = JSON.parse(process.argv[2]);
const originalNow = Date.now;
if (clockAheadMs) Date.now = () => originalNow() + clockAheadMs;

const store = (location.path ? sqliteStore : postgresStore)(location);
const app = await NestFactory.createApplicationContext(WebhookModule.forRoot({ ...options, store }), {
  logger: ['fatal', 'error'],
});
app.enableShutdownHooks(['SIGTERM']);
const services = [WebhookManager, WebhookDelivery, WebhookHistory].map((service) => app.get(service));

process.on('message', ({ id, method, args }) => {
  if (method === 'blockEventLoop') {
    process.send({ id }, () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, args[0]));
    return;
  }
  const service = services.find((candidate) => method in candidate);
  service[method](...args).then(
    (result) => process.send({ id, result }),
    ({ code, message }) => process.send({ id, error: { code, message } }),
  );
});
process.on('disconnect', () => process.exit());
process.send({ id: 0 });
