import { Module, type DynamicModule } from '@nestjs/common';
import { sqliteStore, WebhookAdminModule, WebhookModule, WebhookRetryPolicy } from 'nestjs-tenant-webhooks';
import { events } from './events.js';
import { ReportsService } from './reports.service.js';

@Module({ imports: [WebhookAdminModule.register({ portal: true })], providers: [ReportsService] })
export class AppModule {
  static forRoot({ storePath, ca }: { storePath: string; ca: string }): DynamicModule {
    const webhooks = WebhookModule.forRoot({
      retryPolicy: WebhookRetryPolicy.default(),
      store: sqliteStore({ path: storePath }),
      // The receiver listens on loopback, which the egress gate blocks by default.
      egress: { allow: ['127.0.0.1'], ca },
      events,
    });
    return { module: AppModule, imports: [webhooks] };
  }
}
