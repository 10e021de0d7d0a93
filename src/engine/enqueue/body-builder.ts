import { Injectable } from '@nestjs/common';
import { quoteText, toSingleLine } from '../../model/errors.js';
import type { StoredEvent } from '../../model/event/payload.js';
import { encodeEventBodies, type BuiltBody, type EventBodies } from '../../model/format/event-bodies.js';
import { DEFAULT_FORMAT } from '../../model/format/default-format.js';
import { createFormatError } from '../../model/format/format.js';
import { ResolvedWebhookOptions } from '../../model/resolved-options.js';
import { ThrottledLogger } from '../../util/throttled-logger.js';
import type { Endpoint } from '../attempt/endpoint-cache.js';

/** The bodies of one event, and the endpoints whose formats do not skip it. */
export interface FormattedEvent {
  readonly endpoints: readonly Endpoint[];
  /** The value of the event's `bodies` column, or `undefined` if every endpoint has the default format. */
  readonly bodies: Uint8Array | undefined;
}

/** The only caller of the formats' `buildBody`. It never throws: a failure is a result of the kind `error`. */
@Injectable()
export class BodyBuilder {
  /** An event is routed again after a stale cache or a failed write, which must not build its bodies again. */
  private readonly bodiesByEvent = new WeakMap<StoredEvent, EventBodies>();

  constructor(
    private readonly options: ResolvedWebhookOptions,
    private readonly logger: ThrottledLogger,
  ) {}

  /** Builds one body for each format of `endpoints`. A format that this process lacks is left to the worker that sends it. */
  buildForEndpoints(event: StoredEvent, endpoints: readonly Endpoint[]): FormattedEvent {
    const bodies = this.getOrBuildBodies(event, endpoints);
    if (!bodies?.size) return { endpoints, bodies: undefined };
    return {
      endpoints: endpoints.filter(({ registration }) => bodies.get(registration.format)?.kind !== 'skipped'),
      bodies: encodeEventBodies(bodies),
    };
  }

  /** Builds the bodies that `buildForEndpoints` will return, and returns their total size. */
  countBodyBytes(event: StoredEvent, endpoints: readonly Endpoint[]): number {
    const bodies = this.getOrBuildBodies(event, endpoints);
    return (
      bodies?.values().reduce((sum, body) => sum + (body.kind === 'body' ? body.bytes.length : 0), 0) ?? 0
    );
  }

  /** Returns `undefined` for the default format and for a format that this process lacks. */
  buildBody(event: StoredEvent, formatName: string): BuiltBody | undefined {
    const build = this.options.formats.findFormat(formatName)?.buildBody;
    if (!build) return undefined;
    try {
      const bytes = build(event);
      return bytes ? { kind: 'body', bytes } : { kind: 'skipped' };
    } catch (error) {
      const { message, logMessage } = createFormatError(formatName, 'buildBody', error);
      this.logger.logError(
        `A body in the format ${quoteText(formatName)} could not be built`,
        toSingleLine(logMessage),
      );
      return { kind: 'error', message: toSingleLine(message) };
    }
  }

  private getOrBuildBodies(event: StoredEvent, endpoints: readonly Endpoint[]): EventBodies | undefined {
    let bodies: EventBodies | undefined;
    for (const {
      registration: { format },
    } of endpoints) {
      if (format === DEFAULT_FORMAT) continue;
      bodies ??= this.bodiesByEvent.getOrInsert(event, new Map());
      const result = bodies.get(format) ?? this.buildBody(event, format);
      if (result) bodies.set(format, result);
    }
    return bodies;
  }
}
