/** Reads the caller's trace context, which is stored with each event. The class is also its injection token. */
export abstract class TraceContextReader {
  /** Returns the W3C `traceparent` of the active span, if there is one. Never throws. */
  abstract getTraceparent(): string | undefined;
}
