// An application on the package in `packageDirectory`. The parent process calls its services over IPC.
import { join } from 'node:path';
import { NestFactory } from '@nestjs/core';

const { packageDirectory, location, options } = JSON.parse(process.argv[2]);
const webhooks = await import(join(packageDirectory, 'dist/index.js'));
const { postgresStore } = await import(join(packageDirectory, 'dist/postgres.js'));

/** A registration's JSON omits its secret and header values. */
function exposeSecrets(key, value) {
  const original = this[key];
  if (!(original instanceof webhooks.WebhookRegistration)) return value;
  return { ...value, secret: original.secret, headers: { ...original.headers } };
}

async function startApplication() {
  const imports = [
    webhooks.WebhookModule.forRoot({
      ...options,
      store: location.path ? webhooks.sqliteStore(location) : postgresStore(location),
      resolvePrincipal: () => ({ tenantId: 'acme', role: 'manager', actor: 'ann' }),
    }),
    webhooks.WebhookAdminModule.register({ portal: true }),
  ];
  const app = await NestFactory.create(
    { module: class ApplicationModule {}, imports },
    { logger: false, abortOnError: false },
  );
  await app.listen(0, '127.0.0.1');
  process.on('message', async ({ id, service, method, args }) => {
    try {
      const result = await app.get(webhooks[service])[method](...args);
      process.send({ id, result: JSON.parse(JSON.stringify(result ?? null, exposeSecrets)) });
    } catch ({ code, message }) {
      process.send({ id, error: { code, message } });
    }
  });
  return app.getUrl();
}

process.on('disconnect', () => process.exit());
await startApplication().then(
  (url) => process.send({ id: 0, result: url }),
  ({ code, message }) => process.send({ id: 0, error: { code, message } }),
);
