import { Module, type DynamicModule } from '@nestjs/common';
import { DiscoveryModule, ModuleRef } from '@nestjs/core';
import { DeliveryEngine } from './engine/delivery-engine.js';
import { JobEventListener } from './jobs/job-event.listener.js';
import { JobEvents } from './jobs/job-events.js';
import { createInvalidInputError } from './model/errors.js';
import { ResolvedWebhookOptions } from './model/resolved-options.js';
import { WebhookHealthIndicator } from './observability/health.js';
import { AuditLogService } from './services/audit-log.service.js';
import { DeadLetterQueryService } from './services/dead-letter-query.service.js';
import { FilterTestService } from './services/filter-test.service.js';
import { PullService } from './services/pull.service.js';
import { WebhookCatalogue } from './services/webhook-catalogue.service.js';
import { WebhookDelivery } from './services/webhook-delivery.service.js';
import { WebhookHistory } from './services/webhook-history.service.js';
import { WebhookManager } from './services/webhook-manager.service.js';
import { Store } from './store/store.js';
import { type WebhookModuleOptions } from './webhook-options.js';
import { ConfigurableModuleClass, type WebhookModuleAsyncOptions } from './webhook.module-definition.js';
import { WEBHOOK_PROVIDERS } from './webhook.providers.js';

/** Sends a backend's job events to its tenants' webhook endpoints. It is global: import it once. */
@Module({
  imports: [DiscoveryModule],
  providers: WEBHOOK_PROVIDERS,
  exports: [
    WebhookManager,
    WebhookDelivery,
    WebhookHistory,
    WebhookCatalogue,
    JobEvents,
    JobEventListener,
    WebhookHealthIndicator,
    ResolvedWebhookOptions,
    Store,
    AuditLogService,
    PullService,
    FilterTestService,
    DeadLetterQueryService,
  ],
})
export class WebhookModule extends ConfigurableModuleClass {
  /** @internal */
  constructor(moduleRef: ModuleRef) {
    super();
    if (moduleRef.introspect(DeliveryEngine).scope) {
      throw createInvalidInputError(
        'WebhookModule.forRootAsync injects a request-scoped provider, so no worker could start. ' +
          'Inject only singletons, and read the request in resolvePrincipal(request).',
      );
    }
  }

  /** Configures the module with static options. */
  static override forRoot(options: WebhookModuleOptions = {}): DynamicModule {
    // A factory is used because Nest may serialize a `useValue` to compute the module's token.
    return this.forRootAsync({ useFactory: () => options });
  }

  /** Configures the module with options from other providers. */
  static override forRootAsync(options: WebhookModuleAsyncOptions): DynamicModule {
    return { ...super.forRootAsync(options), global: true };
  }
}
