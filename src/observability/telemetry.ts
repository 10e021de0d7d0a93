import type { OnModuleDestroy, Provider } from '@nestjs/common';
import type * as OpenTelemetry from '@opentelemetry/api';
import { EngineEvents } from '../engine/engine-events.js';
import { TraceContextReader } from '../services/trace-context-reader.js';
import { Store } from '../store/store.js';
import { ThrottledLogger } from '../util/throttled-logger.js';
import { countAttempts, observeTotals } from './metrics.js';
import { getActiveTraceparent, traceAttempts } from './tracing.js';

const SCOPE = 'nestjs-tenant-webhooks';

/**
 * Reports to OpenTelemetry if the application has `@opentelemetry/api` installed. It is a factory provider so that it
 * subscribes before any lifecycle hook can dispatch an event.
 */
export const telemetryProvider: Provider = {
  provide: TraceContextReader,
  inject: [EngineEvents, Store, ThrottledLogger],
  async useFactory(
    events: EngineEvents,
    store: Store,
    logger: ThrottledLogger,
  ): Promise<TraceContextReader & Partial<OnModuleDestroy>> {
    const api = await importOpenTelemetryApi();
    if (!api) return { getTraceparent: () => undefined };
    const meter = api.metrics.getMeter(SCOPE);
    traceAttempts(api, api.trace.getTracer(SCOPE), events);
    countAttempts(meter, events);
    return {
      onModuleDestroy: observeTotals(meter, store),
      getTraceparent() {
        try {
          return getActiveTraceparent(api);
        } catch (error) {
          logger.logErrorWithStack('Could not read the active OpenTelemetry span', error);
          return undefined;
        }
      },
    };
  },
};

async function importOpenTelemetryApi(): Promise<typeof OpenTelemetry | undefined> {
  // Rspack treats an import as optional only inside a `try` block. With `.catch()`, a missing package fails the build.
  try {
    return await import('@opentelemetry/api');
  } catch {
    return undefined;
  }
}
