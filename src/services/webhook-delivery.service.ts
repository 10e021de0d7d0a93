import { Injectable } from '@nestjs/common';
import { DeliveryEngine } from '../engine/delivery-engine.js';
import {
  assertSameTenant,
  getScopeTenantId,
  requireTenantId,
  type TenantContext,
  type TenantScope,
} from '../model/access/tenant.js';
import type { DeadLetterEntry } from '../model/delivery/dead-letter-entry.js';
import type { DeadLetterGroup, Page } from '../model/delivery/delivery.js';
import type { PulledDeliveries, ReceiveOptions } from '../model/delivery/pull.js';
import {
  ReplayOptionsDto,
  type ReplayOptions,
  type ReplayProgress,
  type ReplayRecord,
  type ReplayResult,
  type StartedReplay,
} from '../model/delivery/replay.js';
import { createProgrammingError, quoteText, WebhookError } from '../model/errors.js';
import type { WithCheckedEventType } from '../model/event/catalogue-types.js';
import type { EventCatalogue } from '../model/event/event-catalogue.js';
import { WebhookPayload } from '../model/event/payload.js';
import { parseBackfillOptions, type BackfillOptions } from '../model/query/backfill-options.js';
import { parseDeliveryFilter, type DeliveryFilter } from '../model/query/delivery-filter.js';
import {
  parseDeadLetterFilter,
  parseDeadLetterPage,
  ReplayConditionDto,
  type ReplayCondition,
  type DeadLetterFilter,
  type DeadLetterPosition,
} from '../model/query/filters.js';
import { MAX_PAGE_SIZE, type PageOptions } from '../model/query/paging.js';
import { describeRegistration } from '../model/registration/registration-fields.js';
import type { WebhookRegistration } from '../model/registration/registration.js';
import { parseDto } from '../model/validation.js';
import { Store } from '../store/store.js';
import { BackfillService } from './backfill.service.js';
import { delayBetweenBatches } from './batch-delay.js';
import { DeadLetterQueryService } from './dead-letter-query.service.js';
import { DeliveryControlService } from './delivery-control.service.js';
import { parseWaitUntil, type DispatchOptions } from './dispatch-options.js';
import { EventPublisherService } from './event-publisher.service.js';
import {
  validateDeliveryId,
  validateRegistrationId,
  createInactiveRegistrationError,
  createDeliveryNotFoundError,
  createRegistrationNotFoundError,
} from './lookups.js';
import { PullService } from './pull.service.js';
import { TransactionResolver } from './transaction-resolver.js';
import { ReplayService } from './replay.service.js';

/** Sends single payloads, controls pending deliveries, and reads, replays and clears dead letters. */
@Injectable()
export class WebhookDelivery<Catalogue extends EventCatalogue = EventCatalogue> {
  /** @internal */
  constructor(
    private readonly store: Store,
    private readonly publisher: EventPublisherService,
    private readonly deadLetterQueries: DeadLetterQueryService,
    private readonly controls: DeliveryControlService,
    private readonly replays: ReplayService,
    private readonly backfills: BackfillService,
    private readonly pull: PullService,
    private readonly engine: DeliveryEngine,
    private readonly transactions: TransactionResolver,
  ) {}

  /** Sends one payload to one registration, using its stored settings, and resolves with whether it succeeded. */
  async deliver(
    registration: WebhookRegistration,
    payload: WebhookPayload,
    options: DispatchOptions = {},
  ): Promise<boolean> {
    const tenantId = requireTenantId(registration);
    const id = validateRegistrationId(registration.id);
    const until = parseWaitUntil(options, 'The options of deliver');
    this.transactions.assertNoTransaction(options.transaction, 'deliver');
    if (!(payload instanceof WebhookPayload))
      throw createProgrammingError(
        'The payload must be a WebhookPayload. Create it with WebhookPayload.fromJobEvent(event).',
      );
    assertSameTenant(tenantId, payload.tenantId, 'The payload');
    const enqueued = await this.publisher.publishTo(id, payload);
    if (enqueued.deliveryIds.length > 0)
      return (await this.engine.waitForDeliveries(tenantId, enqueued, until)) === 1;
    const row = await this.store.forTenant(tenantId).findRegistration(tenantId, id);
    if (!row) throw createRegistrationNotFoundError(id);
    if (!row.active) throw createInactiveRegistrationError(describeRegistration(id));
    throw new WebhookError(
      'conflict',
      `The delivery id ${quoteText(payload.deliveryId)} was used before. Create a new payload, or replay that delivery.`,
    );
  }

  /** Leases deliveries of a pull registration. Each is signed as a request would be, and must be acknowledged before its lease expires. */
  async receiveDeliveries(
    tenant: TenantContext,
    id: string,
    options: ReceiveOptions = {},
  ): Promise<PulledDeliveries> {
    return this.pull.receiveDeliveries(await this.pull.requireAccess(requireTenantId(tenant), id), options);
  }

  /** Marks leased deliveries as succeeded and resolves with their number. It ignores an id with no unexpired lease in this registration. */
  async acknowledgeDeliveries(
    tenant: TenantContext,
    id: string,
    deliveryIds: readonly string[],
  ): Promise<number> {
    return this.pull.acknowledgeDeliveries(await this.pull.requireAccess(requireTenantId(tenant), id), {
      deliveryIds,
    });
  }

  /** Makes the matching scheduled retries due now, as their next attempt. Resolves with their number. */
  async retryDeliveries(tenant: TenantContext, filter: DeliveryFilter): Promise<number> {
    const tenantId = requireTenantId(tenant);
    return this.controls.applyControl({ action: 'retry', tenantId, criteria: parseDeliveryFilter(filter) });
  }

  /**
   * Cancels the matching pending deliveries, keeps their history and resolves with their number. A request in flight is
   * not aborted, and its delivery becomes `succeeded` if the endpoint accepts it.
   */
  async cancelDeliveries(tenant: TenantContext, filter: DeliveryFilter): Promise<number> {
    const tenantId = requireTenantId(tenant);
    return this.controls.applyControl({ action: 'cancel', tenantId, criteria: parseDeliveryFilter(filter) });
  }

  /** The dead letters that match, newest first, read a page at a time. */
  async *deadLetters<Pattern extends string>(
    scope: TenantScope,
    filter: WithCheckedEventType<DeadLetterFilter, Catalogue, Pattern> = {},
  ): AsyncGenerator<DeadLetterEntry, void> {
    let cursor: string | null = null;
    do {
      const page: Page<DeadLetterEntry> = await this.deadLetterPage<Pattern>(scope, filter, {
        cursor,
        limit: MAX_PAGE_SIZE,
      });
      yield* page.items;
      cursor = page.nextCursor;
    } while (cursor);
  }

  /** One page of dead letters, newest first. Large payloads make it shorter than its `limit`. */
  async deadLetterPage<Pattern extends string>(
    scope: TenantScope,
    filter: WithCheckedEventType<DeadLetterFilter, Catalogue, Pattern> = {},
    page: PageOptions = {},
  ): Promise<Page<DeadLetterEntry>> {
    return this.deadLetterQueries.readPage(
      getScopeTenantId(scope),
      parseDeadLetterFilter(filter),
      parseDeadLetterPage(page),
    );
  }

  /** Returns one dead letter, including one that has been replayed. */
  async deadLetter(tenant: TenantContext, deliveryId: string): Promise<DeadLetterEntry> {
    return this.deadLetterQueries.findEntry(requireTenantId(tenant), deliveryId);
  }

  /** Counts the matching dead letters by registration, reason and status, largest group first. With `ALL_TENANTS`, at most 1,000 groups. */
  async deadLetterSummary<Pattern extends string>(
    scope: TenantScope,
    filter: WithCheckedEventType<DeadLetterFilter, Catalogue, Pattern> = {},
  ): Promise<DeadLetterGroup[]> {
    const tenantId = getScopeTenantId(scope);
    const rows = await this.store
      .forTenant(tenantId)
      .summarizeDeadLetters(tenantId, parseDeadLetterFilter(filter));
    return rows.map((row) => ({
      tenantId: row.tenantId,
      registrationId: row.registrationId,
      reason: row.reason,
      httpStatus: row.deadStatus,
      count: row.count,
      firstFailedAt: new Date(row.firstAt),
      lastFailedAt: new Date(row.lastAt),
    }));
  }

  /** Queues a finished delivery again with a new set of attempts, using the registration's current settings. */
  async replay(tenant: TenantContext, deliveryId: string, condition: ReplayCondition = {}): Promise<void> {
    const tenantId = requireTenantId(tenant);
    const { ifFinishedAt } = parseDto(ReplayConditionDto, condition, 'The options of replay');
    const result = await this.store
      .forTenant(tenantId)
      .replayDelivery(tenantId, validateDeliveryId(deliveryId), ifFinishedAt);
    if (result === 'missing') throw createDeliveryNotFoundError(deliveryId);
    if (result === 'inactive')
      throw createInactiveRegistrationError(`The registration of delivery ${quoteText(deliveryId)}`);
    if (result === 'stale')
      throw new WebhookError(
        'conflict',
        `Delivery ${quoteText(deliveryId)} did not finish at ifFinishedAt, so it may have been replayed already. Read it again.`,
      );
    if (result === 'pending')
      throw new WebhookError(
        'conflict',
        `Delivery ${quoteText(deliveryId)} is still pending. Replay it once it has ended.`,
      );
    this.engine.notifyDeliveriesQueued();
  }

  /** Replays the unreplayed dead letters that match and whose registration is active. Resolves with their number. */
  async replayAll<Pattern extends string>(
    scope: TenantScope,
    filter: WithCheckedEventType<DeadLetterFilter, Catalogue, Pattern> = {},
    options: ReplayOptions = {},
  ): Promise<number> {
    return (await this.startReplay<Pattern>(scope, filter, options)).count;
  }

  /** Like `replayAll`, and also resolves with the id that `getReplayProgress` takes. */
  startReplay<Pattern extends string>(
    scope: TenantScope,
    filter?: WithCheckedEventType<DeadLetterFilter, Catalogue, Pattern>,
    options?: ReplayOptions & { dryRun?: false | undefined },
  ): Promise<StartedReplay>;
  startReplay<Pattern extends string>(
    scope: TenantScope,
    filter?: WithCheckedEventType<DeadLetterFilter, Catalogue, Pattern>,
    options?: ReplayOptions,
  ): Promise<ReplayResult>;
  async startReplay<Pattern extends string>(
    scope: TenantScope,
    filter: WithCheckedEventType<DeadLetterFilter, Catalogue, Pattern> = {},
    options: ReplayOptions = {},
  ): Promise<ReplayResult> {
    return this.replays.replayDeadLetters(
      getScopeTenantId(scope),
      parseDeadLetterFilter(filter),
      parseDto(ReplayOptionsDto, options, 'The options of the replay'),
    );
  }

  /** Queues, oldest first, each stored event that the registration now matches and has no delivery of. */
  backfillEvents(
    tenant: TenantContext,
    registrationId: string,
    options: BackfillOptions & { dryRun?: false | undefined },
  ): Promise<StartedReplay>;
  backfillEvents(
    tenant: TenantContext,
    registrationId: string,
    options: BackfillOptions,
  ): Promise<ReplayResult>;
  async backfillEvents(
    tenant: TenantContext,
    registrationId: string,
    options: BackfillOptions,
  ): Promise<ReplayResult> {
    return this.backfills.backfillEvents(
      requireTenantId(tenant),
      validateRegistrationId(registrationId),
      parseBackfillOptions(options),
    );
  }

  /** Counts the deliveries of one replay or backfill by their outcome in it. */
  async getReplayProgress(scope: TenantScope, replayId: string): Promise<ReplayProgress> {
    return this.replays.getProgress(getScopeTenantId(scope), replayId);
  }

  /** One page of the recent replays and backfills that queued a delivery, newest first. */
  async listReplays(scope: TenantScope, page: PageOptions = {}): Promise<Page<ReplayRecord>> {
    return this.replays.listReplays(getScopeTenantId(scope), page);
  }

  /** Marks a dead letter as replayed without sending it. */
  async markReplayed(tenant: TenantContext, deliveryId: string): Promise<DeadLetterEntry> {
    return this.deadLetterQueries.markReplayed(requireTenantId(tenant), deliveryId);
  }

  /** Deletes the dead letters that match and are still `dead`. Resolves with their number. */
  async clearDeadLetters<Pattern extends string>(
    scope: TenantScope,
    filter: WithCheckedEventType<DeadLetterFilter, Catalogue, Pattern> = {},
  ): Promise<number> {
    const tenantId = getScopeTenantId(scope);
    const criteria = parseDeadLetterFilter(filter);
    // `until` excludes the dead letters that appear while the batches run.
    const [newest] = await this.store.forTenant(tenantId).listDeadLetters(tenantId, criteria, null, 1);
    if (!newest) return 0;
    criteria.until = newest.failedAt!;
    let total = 0;
    let after: DeadLetterPosition | undefined;
    do {
      const { count, position } = await this.store
        .forTenant(tenantId)
        .clearDeadLetters(tenantId, criteria, after);
      total += count;
      after = position;
      if (after) await delayBetweenBatches();
    } while (after);
    return total;
  }
}
