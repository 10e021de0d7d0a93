import { Injectable } from '@nestjs/common';
import { DeliveryEngine } from '../engine/delivery-engine.js';
import {
  getScopeTenantId,
  requireTenantId,
  type TenantContext,
  type TenantScope,
} from '../model/access/tenant.js';
import type { Page, TestAttempt } from '../model/delivery/delivery.js';
import type { WithCheckedEvents } from '../model/event/catalogue-types.js';
import type { EventCatalogue, EventOf } from '../model/event/event-catalogue.js';
import type { JobEventInit } from '../model/event/job-event.js';
import type { HostTransaction } from '../model/host-transaction.js';
import { validateIdentifier, normalizeJobId } from '../model/identifier.js';
import { RegistrationQueryDto, type RegistrationQuery } from '../model/query/filters.js';
import { MAX_PAGE_SIZE, buildPage } from '../model/query/paging.js';
import { applyChanges } from '../model/registration/registration-fields.js';
import type {
  PullRegistrationInput,
  RegistrationChanges,
  RegistrationInput,
} from '../model/registration/registration.dto.js';
import type { WebhookRegistration } from '../model/registration/registration.js';
import {
  applySecretRotation,
  applyUpdate,
  type RotationOptions,
} from '../model/registration/secret-rotation.js';
import { assertKnownFields, parseDto } from '../model/validation.js';
import { toWebhookRegistration } from '../store/registration-codec.js';
import { Store } from '../store/store.js';
import { BulkPublisherService, type Broadcast } from './bulk-publisher.service.js';
import { parseWaitUntil, type DispatchOptions } from './dispatch-options.js';
import { ErasureService } from './erasure.service.js';
import { EventPublisherService } from './event-publisher.service.js';
import { validateRegistrationId } from './lookups.js';
import { RegistrationService } from './registration.service.js';
import { TestDeliveryService } from './test-delivery.service.js';
import { TransactionResolver } from './transaction-resolver.js';

/** The options of `enqueue` and `enqueueMany`. */
export interface EnqueueOptions {
  /**
   * The application's open PostgreSQL transaction. The deliveries commit or roll back with it. `null` writes outside any
   * transaction. Default: the result of the module's `getCurrentTransaction`.
   */
  transaction?: HostTransaction | null | undefined;
}

/** The deliveries that were created for an event: one for each active, subscribed registration. */
export interface Enqueued {
  /** The event's `id`, or a generated one. A duplicate call returns the first call's. */
  eventId: string;
  deliveryIds: string[];
}

/** Manages each tenant's registrations and sends its events. `WebhookManager<typeof events>` type-checks the events. */
@Injectable()
export class WebhookManager<Catalogue extends EventCatalogue = EventCatalogue> {
  /** @internal */
  constructor(
    private readonly store: Store,
    private readonly registrationService: RegistrationService,
    private readonly publisher: EventPublisherService,
    private readonly bulkPublisher: BulkPublisherService,
    private readonly engine: DeliveryEngine,
    private readonly testDeliveryService: TestDeliveryService,
    private readonly erasureService: ErasureService,
    private readonly transactions: TransactionResolver,
  ) {}

  /** Stores and sends the event, and resolves with the number of successes. It does not reject when a receiver fails. */
  async dispatch(
    tenant: TenantContext,
    event: EventOf<Catalogue>,
    options: DispatchOptions = {},
  ): Promise<number> {
    const tenantId = requireTenantId(tenant);
    const until = parseWaitUntil(options, 'The options of dispatch');
    this.transactions.assertNoTransaction(options.transaction, 'dispatch');
    // Here and in `enqueue`, an `await` would keep the caller's data in memory beside its serialized copy.
    return this.publisher
      .publish(tenantId, event as JobEventInit)
      .then((enqueued) => this.engine.waitForDeliveries(tenantId, enqueued, until));
  }

  /** Resolves once the event's deliveries are durable, without waiting for HTTP. */
  async enqueue(
    tenant: TenantContext,
    event: EventOf<Catalogue>,
    options: EnqueueOptions = {},
  ): Promise<Enqueued> {
    const { transaction } = assertKnownFields(options, ['transaction'], 'The options of enqueue');
    return this.publisher
      .publish(requireTenantId(tenant), event as JobEventInit, this.transactions.resolve(transaction))
      .then(({ eventId, deliveryIds }) => ({ eventId, deliveryIds }));
  }

  /**
   * Stores all of the events or none, in order, and resolves with one result for each. With `ALL_TENANTS`, each event has
   * its `tenantId`. The events are read over several ticks, so do not change them before the call settles.
   */
  async enqueueMany(
    scope: TenantScope,
    events: readonly EventOf<Catalogue>[],
    options: EnqueueOptions = {},
  ): Promise<Enqueued[]> {
    const { transaction } = assertKnownFields(options, ['transaction'], 'The options of enqueueMany');
    const results = await this.bulkPublisher.publishMany(
      getScopeTenantId(scope),
      events as readonly JobEventInit[],
      this.transactions.resolve(transaction),
    );
    return results.map(({ eventId, deliveryIds }) => ({ eventId, deliveryIds }));
  }

  /**
   * Enqueues the event, in batches and outside any transaction, for every tenant with a subscribed registration. Calling
   * it again with the same `id` completes an interrupted broadcast and duplicates nothing.
   */
  async broadcastEvent(event: EventOf<Catalogue>): Promise<Broadcast> {
    return this.bulkPublisher.broadcast(event as JobEventInit);
  }

  /** Stores a registration, or updates and reactivates the one with its id. It never undoes a pause or a rotation. */
  async register<Pattern extends string>(
    tenant: TenantContext,
    registration:
      WebhookRegistration | WithCheckedEvents<RegistrationInput | PullRegistrationInput, Catalogue, Pattern>,
  ): Promise<WebhookRegistration> {
    return this.registrationService.register(requireTenantId(tenant), registration, 'update');
  }

  /** Like `register`, but throws `conflict` if the id already exists. */
  async create<Pattern extends string>(
    tenant: TenantContext,
    registration:
      WebhookRegistration | WithCheckedEvents<RegistrationInput | PullRegistrationInput, Catalogue, Pattern>,
  ): Promise<WebhookRegistration> {
    return this.registrationService.register(requireTenantId(tenant), registration, 'reject');
  }

  /** Deactivates a registration and cancels its pending deliveries. Resolves with `false` if no active one has that id. */
  async unregister(tenant: TenantContext, id: string): Promise<boolean> {
    return this.registrationService.unregister(requireTenantId(tenant), id);
  }

  /** The tenant's active registrations, oldest first. */
  activeRegistrations(tenant: TenantContext): Promise<WebhookRegistration[]> {
    return this.listAllRegistrations(tenant, true);
  }

  /** The tenant's active and inactive registrations, oldest first. */
  registrations(tenant: TenantContext): Promise<WebhookRegistration[]> {
    return this.listAllRegistrations(tenant, undefined);
  }

  /** One page of registrations, oldest first. */
  async registrationPage(
    scope: TenantScope,
    query: RegistrationQuery = {},
  ): Promise<Page<WebhookRegistration>> {
    const tenantId = getScopeTenantId(scope);
    const { active, cursor, limit } = parseDto(RegistrationQueryDto, query, 'The registration query');
    const rows = await this.store.forTenant(tenantId).listRegistrations(tenantId, {
      active,
      afterKey: cursor ?? 0,
      limit: limit + 1,
    });
    const { items, nextCursor } = buildPage(rows, limit, (row) => row.key);
    return { items: items.map((row) => toWebhookRegistration(row)), nextCursor };
  }

  /** One active or inactive registration, or `undefined` if the tenant has none with that id. */
  async registration(tenant: TenantContext, id: string): Promise<WebhookRegistration | undefined> {
    const tenantId = requireTenantId(tenant);
    const row = await this.store.forTenant(tenantId).findRegistration(tenantId, validateRegistrationId(id));
    return row && toWebhookRegistration(row);
  }

  /** Changes the given fields. Pending deliveries use the new URL, secret and headers. */
  async update<Pattern extends string>(
    tenant: TenantContext,
    id: string,
    changes: WithCheckedEvents<RegistrationChanges, Catalogue, Pattern>,
  ): Promise<WebhookRegistration> {
    return this.registrationService.change(
      requireTenantId(tenant),
      id,
      (stored) => applyUpdate(applyChanges(stored, changes), stored),
      { runsValidateHook: true },
    );
  }

  /** Pauses a registration. Its deliveries stay pending and use no attempts. */
  async pause(tenant: TenantContext, id: string): Promise<WebhookRegistration> {
    return this.registrationService.setPaused(requireTenantId(tenant), id, true);
  }

  /** Ends a pause of any kind and sends the pending deliveries. */
  async resume(tenant: TenantContext, id: string): Promise<WebhookRegistration> {
    return this.registrationService.setPaused(requireTenantId(tenant), id, false);
  }

  /** Sets a new secret, which the result contains. The old secret stays in use during the overlap. */
  async rotateSecret(
    tenant: TenantContext,
    id: string,
    options: RotationOptions = {},
  ): Promise<WebhookRegistration> {
    return this.registrationService.change(requireTenantId(tenant), id, (stored) =>
      applySecretRotation(stored, options, Date.now()),
    );
  }

  /** Ends a rotation's overlap now. */
  async finishRotation(tenant: TenantContext, id: string): Promise<WebhookRegistration> {
    return this.registrationService.change(requireTenantId(tenant), id, (stored) => ({
      ...stored,
      overlap: undefined,
    }));
  }

  /** Sends one signed `webhook.test` request, with no retry and no dead letter. */
  async sendTest(tenant: TenantContext, id: string): Promise<TestAttempt> {
    return this.testDeliveryService.send(requireTenantId(tenant), id);
  }

  /** Deletes all stored data of the tenant. */
  async eraseTenant(tenant: TenantContext): Promise<void> {
    await this.erasureService.erase(requireTenantId(tenant));
  }

  /** Deletes all stored data of one job. */
  async eraseJob(tenant: TenantContext, jobId: string | number | bigint): Promise<void> {
    await this.erasureService.erase(
      requireTenantId(tenant),
      validateIdentifier(normalizeJobId(jobId), 'The jobId'),
    );
  }

  private async listAllRegistrations(
    tenant: TenantContext,
    active: boolean | undefined,
  ): Promise<WebhookRegistration[]> {
    const scope = { tenantId: requireTenantId(tenant) };
    const registrations: WebhookRegistration[] = [];
    let cursor: string | null = null;
    do {
      const page: Page<WebhookRegistration> = await this.registrationPage(scope, {
        active,
        cursor,
        limit: MAX_PAGE_SIZE,
      });
      registrations.push(...page.items);
      cursor = page.nextCursor;
    } while (cursor);
    return registrations;
  }
}
