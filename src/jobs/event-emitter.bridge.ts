import { Injectable, Logger, type OnModuleInit } from '@nestjs/common';
import { DiscoveryService } from '@nestjs/core';
import type { TenantContext } from '../model/access/tenant.js';
import { createProgrammingError, getErrorMessage, quoteText, WebhookError } from '../model/errors.js';
import { JobEvent } from '../model/event/job-event.js';
import { ThrottledLogger } from '../util/throttled-logger.js';
import { JobEvents } from './job-events.js';

/** The methods of `EventEmitter2` that the bridge uses. The application need not have `@nestjs/event-emitter` installed. */
interface ApplicationEmitter {
  emit(...args: unknown[]): boolean;
  emitAsync(...args: unknown[]): Promise<unknown[]>;
}

/** Forwards each `JobEvent` on the application's `@nestjs/event-emitter` to `JobEvents`, regardless of the event name. */
@Injectable()
export class EventEmitterBridge implements OnModuleInit {
  private readonly logger = new Logger('Webhooks');
  private readonly patchedEmitters = new Set<ApplicationEmitter>();

  constructor(
    private readonly discovery: DiscoveryService,
    private readonly bus: JobEvents,
    private readonly throttledLogger: ThrottledLogger,
  ) {
    // Another module's onModuleInit may emit before this provider's has run.
    this.patchEmitters();
  }

  onModuleInit(): void {
    this.patchEmitters();
  }

  private patchEmitters(): void {
    for (const { token, instance } of this.discovery.getProviders()) {
      if (typeof token === 'function' && isEmitter(token.prototype) && isEmitter(instance))
        this.patchEmitter(instance);
    }
  }

  // An onAny listener would affect the application's other events: it adds a result to every emitAsync, makes every
  // emit return true, and prevents an 'error' event without a listener from throwing.
  private patchEmitter(emitter: ApplicationEmitter): void {
    if (this.patchedEmitters.has(emitter)) return;
    this.patchedEmitters.add(emitter);
    const emit = emitter.emit.bind(emitter);
    const emitAsync = emitter.emitAsync.bind(emitter);

    emitter.emit = (...args) => {
      const [, event] = args;
      if (!(event instanceof JobEvent)) return emit(...args);
      this.forwardUnawaitedEvent(event).catch((error: unknown) => this.logStoreFailure(event, error));
      emit(...args);
      return true;
    };

    emitter.emitAsync = (...args) => {
      const [, event] = args;
      if (!(event instanceof JobEvent)) return emitAsync(...args);
      return this.forwardAwaitedEvent(event, () => emitAsync(...args));
    };
  }

  /** The caller cannot wait for the write, so the event never joins its transaction, which may end first. */
  private async forwardUnawaitedEvent(event: JobEvent): Promise<void> {
    const tenant = getEventTenant(event);
    await this.bus.runDetachedHandlers(
      tenant,
      await this.bus.storeEvent(tenant, event, { retryUntilStored: true }),
    );
  }

  /** Stores the event in the current transaction while the emitter's own listeners run. */
  private async forwardAwaitedEvent(
    event: JobEvent,
    runListeners: () => Promise<unknown[]>,
  ): Promise<unknown[]> {
    const transaction = this.bus.getCurrentTransaction();
    const forwardEvent = async (): Promise<void> => {
      const tenant = getEventTenant(event);
      await this.bus.runHandlers(tenant, await this.bus.storeEvent(tenant, event, { transaction }));
    };
    return this.bus.runEmitScope(event, transaction, async () => {
      const forwarded = forwardEvent();
      try {
        return (await Promise.all([forwarded, Promise.try(runListeners)]))[1];
      } finally {
        // A listener's error makes the caller roll back, so the write must have ended before it is thrown.
        if (transaction !== undefined) await Promise.allSettled([forwarded]);
      }
    });
  }

  private logStoreFailure({ type, jobId }: JobEvent, error: unknown): void {
    const jobSuffix = jobId === undefined ? '' : ` of job ${quoteText(jobId)}`;
    const message = `${quoteText(type)}${jobSuffix} was not stored: ${getErrorMessage(error)}`;
    const isOutage = error instanceof WebhookError && error.getStatus() === 503;
    if (isOutage) this.throttledLogger.logError('Events from a plain emit are being lost', message);
    else this.logger.error(message);
  }
}

function getEventTenant({ tenantId }: JobEvent): TenantContext {
  if (tenantId !== undefined) return { tenantId };
  throw createProgrammingError(
    'A JobEvent on the event emitter must specify its tenant. Add a tenantId to it.',
  );
}

function isEmitter(value: unknown): value is ApplicationEmitter {
  return typeof value === 'object' && value !== null && 'emitAsync' in value && 'onAny' in value;
}
