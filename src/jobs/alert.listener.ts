import { Injectable, Logger, type BeforeApplicationShutdown } from '@nestjs/common';
import { DeliveryEngine } from '../engine/delivery-engine.js';
import { EngineEvents } from '../engine/engine-events.js';
import { waitWithTimeout } from '../util/wait-with-timeout.js';
import { HandlerExplorer } from './handler.explorer.js';

export const HANDLER_SHUTDOWN_TIMEOUT_MS = 5000;

/** Passes the engine's alerts to the `@OnWebhookAlert` handlers, without making the engine wait for them. */
@Injectable()
export class AlertListener implements BeforeApplicationShutdown {
  private readonly pendingRuns = new Set<Promise<unknown>>();

  constructor(
    events: EngineEvents,
    handlers: HandlerExplorer,
    private readonly engine: DeliveryEngine,
  ) {
    events.on('alert', (alert) => {
      const run = handlers
        .runHandlers('OnWebhookAlert', alert.kind, alert)
        .finally(() => this.pendingRuns.delete(run));
      this.pendingRuns.add(run);
    });
  }

  /** Waits for running handlers while the store is still open. */
  async beforeApplicationShutdown(): Promise<void> {
    // The attempts that finish during the engine's drain can publish alerts too.
    await this.engine.beforeApplicationShutdown();
    if (await waitWithTimeout(this.waitUntilIdle(), HANDLER_SHUTDOWN_TIMEOUT_MS)) return;
    new Logger('Webhooks').warn(
      `The @OnWebhookAlert handlers of ${this.pendingRuns.size} alert(s) did not finish within the shutdown timeout of ${HANDLER_SHUTDOWN_TIMEOUT_MS} ms.`,
    );
  }

  private async waitUntilIdle(): Promise<void> {
    while (this.pendingRuns.size > 0) await Promise.allSettled(this.pendingRuns);
  }
}
