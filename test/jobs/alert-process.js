// An application whose `failing` handler reports the alert to the parent process and never returns.
import { NestFactory } from '@nestjs/core';
import { OnWebhookAlert, sqliteStore, WebhookModule } from '../../dist/index.js';
import { postgresStore } from '../../dist/postgres.js';

const { location, encryptionKeys } = JSON.parse(process.argv[2]);

class HangingHandler {
  handleAlert(alert) {
    process.send(alert);
    return new Promise(() => {});
  }
}
OnWebhookAlert('failing')(HangingHandler.prototype, 'handleAlert');

const store = location.path ? sqliteStore(location) : postgresStore(location);
await NestFactory.createApplicationContext(
  {
    module: class AppModule {},
    imports: [WebhookModule.forRoot({ store, encryptionKeys })],
    providers: [HangingHandler],
  },
  { logger: false },
);
