/** A response whose status was received. */
export interface HttpResponse {
  readonly status: number;
  readonly retryAfter?: string | undefined;
  readonly location?: string | undefined;
  /** The start of the response body, by default at most `RESPONSE_SNIPPET_BYTES`. */
  readonly body: Uint8Array;
  /** Set if `body` is not the whole body, because of its size, a timeout or a connection error. */
  readonly isTruncated?: true | undefined;
}

/** A request that ended without a status. */
export interface TransportError {
  /**
   * `local` is a failure of this process, such as EMFILE. It is unrelated to the receiver and consumes no attempt.
   * `auth` is a response of the token server that contains no usable token.
   */
  readonly failure:
    'egress_refused' | 'format_error' | 'dns' | 'timeout' | 'tls' | 'connection' | 'auth' | 'local';
  /** Shown to the tenant, so it contains no header, path, query, body or internal address. */
  readonly message: string;
  /** Replaces `message` in the application's log. It is never stored or shown to the tenant. */
  readonly logMessage?: string;
}

export type TransportResult = HttpResponse | TransportError;

export const RESPONSE_SNIPPET_BYTES = 2048;
