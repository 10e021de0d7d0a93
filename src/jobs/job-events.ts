import { Injectable } from '@nestjs/common';
import { requireTenantId, type TenantContext } from '../model/access/tenant.js';
import type { EventCatalogue, EventOf } from '../model/event/event-catalogue.js';
import { JobEvent, toJobEvent, type JobEventInit } from '../model/event/job-event.js';
import { assertKnownFields } from '../model/validation.js';
import { EventPublisherService } from '../services/event-publisher.service.js';
import { TransactionResolver } from '../services/transaction-resolver.js';
import type { EnqueueOptions } from '../services/webhook-manager.service.js';
import { runInRootContext } from '../util/async-context.js';
import { HandlerExplorer } from './handler.explorer.js';
import { JobEventListener, type StoreOptions } from './job-event.listener.js';

/** The event bus for job events. `JobEvents<typeof events>` type-checks events against the catalogue. */
@Injectable()
export class JobEvents<Catalogue extends EventCatalogue = EventCatalogue> {
  private readonly handledEvents = new WeakSet<JobEvent>();

  /** @internal */
  constructor(
    private readonly listener: JobEventListener,
    private readonly handlers: HandlerExplorer,
    private readonly publisher: EventPublisherService,
    private readonly transactions: TransactionResolver,
  ) {}

  /** Queues the event's deliveries, then runs the `@OnJobEvent` handlers. Rejects if the event could not be stored. */
  async emit(tenant: TenantContext, init: EventOf<Catalogue>, options: EnqueueOptions = {}): Promise<void> {
    const transaction = this.transactions.resolve(
      assertKnownFields(options, ['transaction'], 'The options of emit').transaction,
    );
    const event = toTenantEvent(tenant, init as JobEventInit);
    await this.runEmitScope(event, transaction, async () =>
      this.runHandlers(tenant, await this.storeEvent(tenant, event, { transaction })),
    );
  }

  /** @internal Returns the transaction that `emit` would use. */
  getCurrentTransaction(): unknown {
    return this.transactions.resolve(undefined);
  }

  /** @internal Runs the steps of `emit`. In a transaction, emitting `event` again after they end stores and handles it again. */
  runEmitScope<Result>(event: JobEvent, transaction: unknown, work: () => Promise<Result>): Promise<Result> {
    return this.publisher.runBusScope(event, transaction, work, () => this.handledEvents.delete(event));
  }

  /** @internal The first step of `emit`. Resolves with the event to pass to `runHandlers`. */
  async storeEvent(tenant: TenantContext, init: JobEventInit, options: StoreOptions): Promise<JobEvent> {
    const event = toTenantEvent(tenant, init);
    await this.listener.storeEvent(tenant, event, options);
    return event;
  }

  /**
   * @internal `runHandlers` for an event that was stored outside the current transaction. The handlers leave that
   * transaction's async context, because it may end or roll back while they write.
   */
  async runDetachedHandlers(tenant: TenantContext, event: JobEvent): Promise<void> {
    const runHandlers = (): Promise<void> => this.runHandlers(tenant, event);
    await (this.transactions.hasCurrentTransaction() ? runInRootContext(runHandlers) : runHandlers());
  }

  /** @internal The second step of `emit`. */
  async runHandlers(tenant: TenantContext, event: JobEvent): Promise<void> {
    // An application may forward an event between this bus and its own emitter, in either direction.
    if (this.handledEvents.has(event)) return;
    this.handledEvents.add(event);
    await this.handlers.runHandlers('OnJobEvent', event.type, event, tenant);
  }
}

function toTenantEvent(tenant: TenantContext, init: JobEventInit): JobEvent {
  const tenantId = requireTenantId(tenant);
  const event = toJobEvent(init);
  // oxlint-disable-next-line typescript/no-misused-spread -- a JobEvent's own fields are its constructor's input
  return event.tenantId === undefined ? new JobEvent({ ...event, tenantId }) : event;
}
