import type { Provider } from '@nestjs/common';
import { AttemptCompleter } from './attempt/attempt-completer.js';
import { AttemptExecutor } from './attempt/attempt-executor.js';
import { BodyLoader } from './attempt/body-loader.js';
import { EndpointCache } from './attempt/endpoint-cache.js';
import { DeliveryEngine } from './delivery-engine.js';
import { DeliveryExpirer } from './delivery-expirer.js';
import { DeliveryClaimer } from './dispatch/delivery-claimer.js';
import { Dispatcher } from './dispatch/dispatcher.js';
import { RetryExecutor } from './dispatch/retry-executor.js';
import { WorkNotifier } from './dispatch/work-notifier.js';
import { EngineEvents } from './engine-events.js';
import { BackfillMatcher } from './enqueue/backfill-matcher.js';
import { BodyBuilder } from './enqueue/body-builder.js';
import { BulkEnqueuer } from './enqueue/bulk-enqueuer.js';
import { CommitWatcher } from './enqueue/commit-watcher.js';
import { Enqueuer } from './enqueue/enqueuer.js';
import { EventWriter } from './enqueue/event-writer.js';
import { SubscriptionMatcher } from './enqueue/subscription-matcher.js';
import { LeaseCompleter } from './pull/lease-completer.js';
import { PullDispatcher } from './pull/pull-dispatcher.js';
import { PullResponseBuilder } from './pull/pull-response-builder.js';
import { RetentionCleaner } from './retention-cleaner.js';
import { AlertPublisher } from './subscribers/alert-publisher.js';
import { DeliveryWatcher } from './subscribers/delivery-watcher.js';
import { HealthRecorder } from './subscribers/health-recorder.js';
import { ResponsivenessWriter } from './subscribers/responsiveness-writer.js';
import { StatsAggregator } from './subscribers/stats-aggregator.js';

/** Listed in the order in which an event passes through them. */
export const ENGINE_PROVIDERS: Provider[] = [
  DeliveryEngine,
  Enqueuer,
  BulkEnqueuer,
  SubscriptionMatcher,
  BodyBuilder,
  BackfillMatcher,
  EventWriter,
  CommitWatcher,
  WorkNotifier,
  RetryExecutor,
  Dispatcher,
  DeliveryClaimer,
  EndpointCache,
  BodyLoader,
  AttemptExecutor,
  AttemptCompleter,
  PullDispatcher,
  PullResponseBuilder,
  LeaseCompleter,
  EngineEvents,
  DeliveryWatcher,
  StatsAggregator,
  HealthRecorder,
  ResponsivenessWriter,
  AlertPublisher,
  DeliveryExpirer,
  RetentionCleaner,
];
