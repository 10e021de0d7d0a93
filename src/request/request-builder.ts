import type { TransportError } from '../model/delivery/transport-result.js';
import { quoteText, toSingleLine } from '../model/errors.js';
import { buildEnvelope } from '../model/event/payload.js';
import type { BuiltBody } from '../model/format/event-bodies.js';
import { DEFAULT_FORMAT } from '../model/format/default-format.js';
import { FormatError } from '../model/format/format.js';
import type { RegistrationRecord } from '../model/registration/secret-rotation.js';
import type { ResolvedWebhookOptions } from '../model/resolved-options.js';
import { ClientIdentity } from '../transport/client-identity.js';
import { OAuth2Client } from '../transport/oauth2/oauth2-client.js';
import type { OutgoingRequest } from '../transport/transport.js';
import { HeaderBuilder, type AttemptContext } from './header-builder.js';
import { listRedactedValues, redactSecrets } from './response-redactor.js';

/** Up to this size, copying the event data is faster than signing and writing the body in parts. */
const MAX_COPIED_DATA_BYTES = 16_384;

/** The result of `buildBody` in a format other than the default one. */
export interface FormattedContent {
  readonly formatName: string;
  readonly body: BuiltBody;
}

/** The parts of a request that a pull consumer also gets. */
export type SignedContent = Pick<OutgoingRequest, 'headers' | 'body'>;

/** Builds the signed requests of one registration. */
export class RequestBuilder {
  /** The values to redact from a response before it is stored. */
  readonly secrets: readonly string[];
  readonly oauth2Client: OAuth2Client | undefined;
  /** `undefined` for a pull registration. */
  readonly url: URL | undefined;
  private readonly identity: ClientIdentity | undefined;
  private readonly timeoutMs: number;
  /** By format name. A pending delivery keeps its format when the registration's changes. */
  private readonly headerBuilders = new Map<string, HeaderBuilder>();

  constructor(
    private readonly record: RegistrationRecord,
    private readonly options: ResolvedWebhookOptions,
  ) {
    this.url = record.mode === 'pull' ? undefined : new URL(record.url);
    this.timeoutMs = Math.min(record.timeoutMs ?? Infinity, options.timeoutMs);
    this.oauth2Client = record.auth && new OAuth2Client(record, record.auth);
    this.identity = record.tls && new ClientIdentity(record.tenantId, record.tls);
    this.secrets = listRedactedValues(record);
  }

  /** Returns a `format_error` failure if the format cannot build the request. Without `content`, it uses the default format. */
  buildRequest(
    attempt: AttemptContext,
    content: FormattedContent | undefined,
  ): OutgoingRequest | TransportError {
    const { url, timeoutMs, identity } = this;
    if (!url) throw new Error('A pull registration has no URL to send a request to.');
    const signed = this.signContent(attempt, content);
    return 'failure' in signed
      ? signed
      : { url, headers: signed.headers, body: signed.body, timeoutMs, identity };
  }

  /** Like `buildRequest`, for the headers and the body only. */
  signContent(
    attempt: AttemptContext,
    content: FormattedContent | undefined,
  ): SignedContent | TransportError {
    try {
      const body = content ? [requireBodyBytes(content)] : buildDefaultBody(attempt);
      const headers = this.getHeaderBuilder(content?.formatName ?? DEFAULT_FORMAT).buildHeaders(
        attempt,
        body,
      );
      return { headers, body };
    } catch (error) {
      if (!(error instanceof FormatError)) throw error;
      const redactText = (text: string): string => toSingleLine(redactSecrets(text, this.secrets));
      return {
        failure: 'format_error',
        message: redactText(error.message),
        logMessage: redactText(error.logMessage),
      };
    }
  }

  private getHeaderBuilder(formatName: string): HeaderBuilder {
    return this.headerBuilders.getOrInsertComputed(
      formatName,
      () => new HeaderBuilder(this.record, this.options.formats.findFormat(formatName)!, this.options),
    );
  }
}

function requireBodyBytes({ formatName, body }: FormattedContent): Uint8Array {
  if (body.kind === 'body') return body.bytes;
  throw new FormatError(
    body.kind === 'error'
      ? body.message
      : `The format ${quoteText(formatName)} has no body for this event, so nothing was sent.`,
  );
}

function buildDefaultBody({ deliveryId, event }: AttemptContext): Uint8Array[] {
  const [head, tail] = buildEnvelope(deliveryId, event);
  const parts = [Buffer.from(head), event.data, Buffer.from(tail)];
  return event.data.length > MAX_COPIED_DATA_BYTES ? parts : [Buffer.concat(parts)];
}
