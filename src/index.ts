export type {
  PortalOptions,
  PullOptions,
  WebhookAdminAsyncOptions,
  WebhookAdminOptions,
} from './admin/admin-options.js';
export { WebhookAdminModule } from './admin/webhook-admin.module.js';
export type { WaitUntil } from './engine/delivery-engine.js';
export { EmitsJobEvents } from './jobs/emits-job-events.decorator.js';
export type { EmitsJobEventsOptions, JobEventSource } from './jobs/emits-job-events.options.js';
export { JobEventListener } from './jobs/job-event.listener.js';
export { JobEvents } from './jobs/job-events.js';
export { OnJobEvent } from './jobs/on-job-event.decorator.js';
export { OnWebhookAlert } from './jobs/on-webhook-alert.decorator.js';
export { DeadLetterEntry } from './model/delivery/dead-letter-entry.js';
export type {
  DeadLetterGroup,
  DeadReason,
  DeliveryAttempt,
  DeliveryDetail,
  DeliveryRecord,
  DeliveryState,
  Page,
  RegistrationStats,
  TestAttempt,
} from './model/delivery/delivery.js';
export type {
  ReplayCause,
  ReplayKind,
  ReplayOptions,
  ReplayProgress,
  ReplayRecord,
  ReplayResult,
  StartedReplay,
} from './model/delivery/replay.js';
export type { WaitReason } from './model/delivery/wait-reason.js';
export type { BackfillOptions } from './model/query/backfill-options.js';
export type { DeliveryFilter } from './model/query/delivery-filter.js';
export { WebhookError, type WebhookErrorCode, type WebhookErrorOptions } from './model/errors.js';
export {
  defineEvents,
  type CatalogueOptions,
  type EventCatalogue,
  type EventDefinition,
  type EventOf,
  type EventTypeOf,
  type WithoutBuiltInEvents,
} from './model/event/event-catalogue.js';
export type { WebhookBodyOf } from './model/event/catalogue-types.js';
export type { EventTypeDescription } from './model/event/event-descriptions.js';
export type {
  DeadLetterFilter,
  ReplayCondition,
  HistoryQuery,
  RegistrationQuery,
} from './model/query/filters.js';
export type { EventFilter } from './model/filter/event-filter.js';
export type { EventDetail, EventRecord } from './model/event/event-record.js';
export type { EventQuery } from './model/query/event-query.js';
export type { HostTransaction } from './model/host-transaction.js';
export { JobEvent, type JobEventInit } from './model/event/job-event.js';
export type { WebhookAlert, WebhookAlertKind } from './model/delivery/alert.js';
export type { EndpointHealth, HealthState } from './model/delivery/endpoint-health.js';
export type { EndpointHealthQuery } from './model/query/health-query.js';
export type { PortalLinkOptions, RevokeLinksOptions } from './model/access/portal-link-options.js';
export type { PageOptions } from './model/query/paging.js';
export { WebhookPayload, type WebhookBody } from './model/event/payload.js';
export type { OperatorPrincipal, TenantPrincipal, WebhookPrincipal } from './model/access/principal.js';
export type { PulledDeliveries, PulledDelivery, ReceiveOptions } from './model/delivery/pull.js';
export type { RegistrationMode } from './model/registration/pull-mode.js';
export type {
  PullRegistrationInit,
  PullRegistrationInput,
  RegistrationChanges,
  RegistrationInit,
  RegistrationInput,
} from './model/registration/registration.dto.js';
export {
  WebhookRegistration,
  type PauseReason,
  type RegistrationView,
} from './model/registration/registration.js';
export { WebhookRetryPolicy, type RetryPolicyInit } from './model/delivery/retry-policy.js';
export type { OAuth2Input, OAuth2View } from './model/registration/oauth2-settings.js';
export type { TlsInput, TlsView } from './model/registration/tls-settings.js';
export type { RotationOptions } from './model/registration/secret-rotation.js';
export type {
  CircuitBreakerOptions,
  Concurrency,
  EgressOptions,
  Retention,
} from './model/resolved-options.js';
export { ALL_TENANTS, type TenantContext, type TenantScope } from './model/access/tenant.js';
export type { WebhooksDocument, WebhooksDocumentInfo } from './model/event/webhooks-document.js';
export {
  WebhookHealthIndicator,
  type WebhookHealth,
  type WebhookHealthLimits,
} from './observability/health.js';
export type { WebhookModuleOptions } from './webhook-options.js';
export { VerifyWebhook, type VerifyWebhookOptions } from './receiving/verify-webhook.decorator.js';
export type { Broadcast } from './services/bulk-publisher.service.js';
export type { DispatchOptions } from './services/dispatch-options.js';
export { WebhookCatalogue } from './services/webhook-catalogue.service.js';
export { WebhookDelivery } from './services/webhook-delivery.service.js';
export { WebhookHistory } from './services/webhook-history.service.js';
export { WebhookManager, type Enqueued, type EnqueueOptions } from './services/webhook-manager.service.js';
export { WebhookPortal, type PortalLink } from './services/webhook-portal.service.js';
export type { FormatDescription, SignatureDescription } from './model/format/format-description.js';
export type { FormatEvent, HeaderContext, HeaderDescription, WebhookFormat } from './model/format/format.js';
export type { BuiltInSignature } from './signing/schemes/built-in-schemes.js';
export type { CustomScheme, HeaderValues, SignInput, VerifyInput } from './signing/schemes/custom.js';
export type { SignatureScheme } from './signing/schemes/scheme.js';
export { reencrypt, type ReencryptOptions } from './store/open-store.js';
export { sqliteStore, type SqliteStoreOptions } from './store/sqlite/sqlite-store.js';
export type { WebhookStore } from './store/store.js';
export { CurrentTenant } from './tenancy/current-tenant.decorator.js';
export { TenantContextGuard } from './tenancy/tenant-context.guard.js';
export type { WebhookModuleAsyncOptions } from './webhook.module-definition.js';
export { WebhookModule } from './webhook.module.js';
export type { PortalBranding } from './admin/portal/branding-options.js';
