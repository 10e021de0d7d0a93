import { type Provider } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { DeliveryEngine } from './engine/delivery-engine.js';
import { ENGINE_PROVIDERS } from './engine/engine.providers.js';
import { AlertListener } from './jobs/alert.listener.js';
import { JobEventsInjector } from './jobs/emits-job-events.decorator.js';
import { EventEmitterBridge } from './jobs/event-emitter.bridge.js';
import { HandlerExplorer } from './jobs/handler.explorer.js';
import { JobEventListener } from './jobs/job-event.listener.js';
import { JobEvents } from './jobs/job-events.js';
import { StoredAlertListener } from './jobs/stored-alert.listener.js';
import { Transport } from './transport/transport.js';
import { createInvalidInputError } from './model/errors.js';
import { ResolvedWebhookOptions } from './model/resolved-options.js';
import { WebhookHealthIndicator } from './observability/health.js';
import { telemetryProvider } from './observability/telemetry.js';
import { AuditLogService } from './services/audit-log.service.js';
import { BackfillService } from './services/backfill.service.js';
import { BulkPublisherService } from './services/bulk-publisher.service.js';
import { DeadLetterQueryService } from './services/dead-letter-query.service.js';
import { DeliveryControlService } from './services/delivery-control.service.js';
import { ErasureService } from './services/erasure.service.js';
import { EventPublisherService } from './services/event-publisher.service.js';
import { EventQueryService } from './services/event-query.service.js';
import { RegistrationService } from './services/registration.service.js';
import { ReplayService } from './services/replay.service.js';
import { TestDeliveryService } from './services/test-delivery.service.js';
import { FilterTestService } from './services/filter-test.service.js';
import { TransactionResolver } from './services/transaction-resolver.js';
import { PullService } from './services/pull.service.js';
import { WebhookCatalogue } from './services/webhook-catalogue.service.js';
import { WebhookDelivery } from './services/webhook-delivery.service.js';
import { WebhookHistory } from './services/webhook-history.service.js';
import { WebhookManager } from './services/webhook-manager.service.js';
import { openStore } from './store/open-store.js';
import { Store } from './store/store.js';
import { Resolver, SystemResolver } from './transport/dns/resolver.js';
import { EgressGate } from './transport/egress/egress-gate.js';
import { HttpServiceTransport } from './transport/http-service-transport.js';
import { HttpTransport } from './transport/http-transport.js';
import { OAuth2Sender, TOKEN_TRANSPORT } from './transport/oauth2/oauth2-sender.js';
import { ThrottledLogger } from './util/throttled-logger.js';
import { TimerFactory } from './util/timer-factory.js';
import { type OptionsWithStore, resolveOptions, type WebhookModuleOptions } from './webhook-options.js';
import { MODULE_OPTIONS_TOKEN } from './webhook.module-definition.js';

function resolveOptionsOnce(
  options: WebhookModuleOptions | undefined,
  modules: ModulesContainer,
): OptionsWithStore {
  if (options === undefined) {
    throw createInvalidInputError(
      'WebhookModule received no options. Import WebhookModule.forRoot() once, and never the bare class: the module is global. ' +
        'A forRootAsync factory must return an object.',
    );
  }
  if ([...modules.values()].filter((module) => module.hasProvider(DeliveryEngine)).length === 1)
    return resolveOptions(options);
  throw createInvalidInputError(
    'WebhookModule is configured twice. It is global, so call forRoot once. In a test, import WebhookTestingModule instead, ' +
      'or pass what forRoot returned to overrideModule().',
  );
}

export const WEBHOOK_PROVIDERS: Provider[] = [
  {
    provide: ResolvedWebhookOptions,
    inject: [{ token: MODULE_OPTIONS_TOKEN, optional: true }, ModulesContainer],
    useFactory: resolveOptionsOnce,
  },
  {
    provide: EgressGate,
    inject: [ResolvedWebhookOptions],
    useFactory: ({ egress }: ResolvedWebhookOptions) => new EgressGate(egress),
  },
  { provide: Resolver, useFactory: () => new SystemResolver() },
  {
    provide: Transport,
    inject: [EgressGate, ResolvedWebhookOptions, Resolver, ThrottledLogger],
    useFactory: createTransport,
  },
  {
    provide: TOKEN_TRANSPORT,
    inject: [Transport, ThrottledLogger],
    // Token requests go through the private HttpService even without configureHttp.
    useFactory: (transport: Transport, logger: ThrottledLogger) =>
      transport instanceof HttpServiceTransport ? transport : new HttpServiceTransport(transport, logger),
  },
  {
    provide: OAuth2Sender,
    inject: [Transport, TOKEN_TRANSPORT],
    useFactory: (transport: Transport, tokenTransport: Transport) =>
      new OAuth2Sender(transport, tokenTransport),
  },
  {
    provide: Store,
    // Depends on Transport so that an invalid egress option fails before the store is opened.
    inject: [ResolvedWebhookOptions, Transport],
    useFactory: ({ store, keyring, formats }: OptionsWithStore) => openStore(store, keyring, formats),
  },
  ThrottledLogger,
  TimerFactory,
  ...ENGINE_PROVIDERS,
  AuditLogService,
  BackfillService,
  FilterTestService,
  DeadLetterQueryService,
  DeliveryControlService,
  ErasureService,
  EventPublisherService,
  BulkPublisherService,
  EventQueryService,
  PullService,
  RegistrationService,
  ReplayService,
  TestDeliveryService,
  TransactionResolver,
  WebhookManager,
  WebhookDelivery,
  WebhookHistory,
  WebhookCatalogue,
  HandlerExplorer,
  JobEventListener,
  JobEvents,
  EventEmitterBridge,
  AlertListener,
  StoredAlertListener,
  JobEventsInjector,
  telemetryProvider,
  WebhookHealthIndicator,
];

async function createTransport(
  gate: EgressGate,
  { egress, concurrency, configureHttp }: ResolvedWebhookOptions,
  resolver: Resolver,
  logger: ThrottledLogger,
): Promise<Transport> {
  const transport = new HttpTransport(gate, egress, concurrency.maxConnections, resolver);
  if (!configureHttp) return transport;
  const interceptedTransport = new HttpServiceTransport(transport, logger);
  await configureHttp(interceptedTransport.httpService);
  return interceptedTransport;
}
