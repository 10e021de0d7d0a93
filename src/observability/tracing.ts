import type * as OpenTelemetry from '@opentelemetry/api';
import type { AttemptFinishedEvent, EngineEvents } from '../engine/engine-events.js';

const TRACEPARENT = /^00-([\da-f]{32})-([\da-f]{16})-([\da-f]{2})$/;

/** Creates a span for each attempt, with a link to the trace that was stored with its event. */
export function traceAttempts(
  api: typeof OpenTelemetry,
  tracer: OpenTelemetry.Tracer,
  events: EngineEvents,
): void {
  events.on('attemptFinished', (event) => {
    const { startedAt, durationMs, error, httpStatus } = event.attempt;
    // The span is a root span, because a retry may run days after the trace of the dispatch has ended.
    const span = tracer.startSpan('webhook attempt', {
      root: true,
      kind: event.url ? api.SpanKind.CLIENT : api.SpanKind.PRODUCER,
      startTime: startedAt,
      links: buildSpanLinks(event.trace),
    });
    if (!span.isRecording()) return;
    span.setAttributes(buildSpanAttributes(event));
    if (error !== null) {
      span.setAttribute('error.type', getErrorType(event));
      // The error message of a redirect contains the path of its Location header.
      const isRedirect = httpStatus !== null && httpStatus < 400;
      span.setStatus({ code: api.SpanStatusCode.ERROR, ...(!isRedirect && { message: error }) });
    }
    span.end(new Date(startedAt.getTime() + durationMs));
  });
}

/** Returns the W3C `traceparent` of the active span, if there is one. */
export function getActiveTraceparent(api: typeof OpenTelemetry): string | undefined {
  const span = api.trace.getSpanContext(api.context.active());
  if (!span || !api.trace.isSpanContextValid(span)) return undefined;
  return `00-${span.traceId}-${span.spanId}-${span.traceFlags.toString(16).padStart(2, '0')}`;
}

/** The status code, or else the kind of transport failure, as the OpenTelemetry HTTP conventions specify. */
function getErrorType({ attempt, failure }: AttemptFinishedEvent): string {
  return String(attempt.httpStatus ?? failure ?? '_OTHER');
}

function buildSpanLinks(traceparent: string | null | undefined): OpenTelemetry.Link[] {
  const [, traceId, spanId, flags] = (traceparent && TRACEPARENT.exec(traceparent)) || [];
  if (!traceId || !spanId || !flags) return [];
  return [{ context: { traceId, spanId, traceFlags: Number.parseInt(flags, 16), isRemote: true } }];
}

// The URL's path and query are omitted, because they often contain a token.
function buildSpanAttributes({
  attempt,
  url,
  responseClass,
  ...ids
}: AttemptFinishedEvent): OpenTelemetry.Attributes {
  return {
    'webhook.tenant_id': ids.tenantId,
    'webhook.registration_id': ids.registrationId,
    'webhook.delivery_id': ids.deliveryId,
    'webhook.event_type': ids.eventType,
    'webhook.attempt': attempt.number,
    'webhook.outcome': responseClass,
    'http.request.method': url && 'POST',
    'http.response.status_code': attempt.httpStatus ?? undefined,
    'server.address': url?.hostname,
    'server.port': url && (Number(url.port) || (url.protocol === 'https:' ? 443 : 80)),
  };
}
