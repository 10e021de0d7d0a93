import type { StoredEvent } from '../model/event/payload.js';
import { getDefaultHeaderNames } from '../model/format/built-in-formats.js';
import { DEFAULT_FORMAT } from '../model/format/default-format.js';
import {
  callSynchronously,
  createFormatError,
  FormatError,
  type ResolvedFormat,
} from '../model/format/format.js';
import { omitHeaders, parseHeaders, type CustomHeaders } from '../model/registration/custom-headers.js';
import type { RegistrationRecord } from '../model/registration/secret-rotation.js';
import type { ResolvedWebhookOptions } from '../model/resolved-options.js';
import { isRecord } from '../model/validation.js';
import type { SchemeDefinition, SignedMessage, SigningKeys } from '../signing/schemes/scheme.js';

const PRINTABLE_ASCII = /^[ -~]*$/;

/** One attempt of one delivery. */
export interface AttemptContext {
  readonly deliveryId: string;
  readonly event: StoredEvent;
  readonly attemptNumber: number;
  /** Unix milliseconds. */
  readonly startedAt: number;
}

/** The keys that sign either during or after a rotation overlap. */
interface KeySet {
  readonly secrets: SigningKeys;
  readonly signers: readonly { scheme: SchemeDefinition; sign: (message: SignedMessage) => string }[];
}

/** Builds the headers, including the signatures, of one registration's requests in one format. */
export class HeaderBuilder {
  private readonly fixedHeaders: CustomHeaders;
  private readonly defaultHeaderNames: ReturnType<typeof getDefaultHeaderNames> | undefined;
  private readonly currentKeys: KeySet;
  private readonly overlap: { readonly keys: KeySet; readonly endsAt: number } | undefined;

  constructor(
    { headers, secret, overlap, keyPair }: RegistrationRecord,
    private readonly format: ResolvedFormat,
    { headerPrefix, userAgent }: ResolvedWebhookOptions,
  ) {
    this.fixedHeaders = {
      ...omitHeaders(headers, [...format.fixedHeaderNames]),
      'Content-Type': format.contentType,
      'User-Agent': userAgent,
    };
    this.defaultHeaderNames =
      format.name === DEFAULT_FORMAT ? getDefaultHeaderNames(headerPrefix) : undefined;
    const privateKeys: SigningKeys | undefined = keyPair && [keyPair.privateKey];
    this.currentKeys = this.createKeySet([secret], privateKeys);
    this.overlap = overlap && {
      endsAt: overlap.endsAt,
      keys: this.createKeySet(
        [secret, overlap.secret],
        keyPair?.previousPrivateKey ? [keyPair.privateKey, keyPair.previousPrivateKey] : privateKeys,
      ),
    };
  }

  /** @throws {FormatError} if one of the format's functions throws or returns an invalid header. */
  buildHeaders(attempt: AttemptContext, body: readonly Uint8Array[]): Record<string, string> {
    const { deliveryId, event, startedAt } = attempt;
    const { secrets, signers } =
      this.overlap && this.overlap.endsAt > startedAt ? this.overlap.keys : this.currentKeys;
    const timestamp = Math.floor(startedAt / 1000);
    const headers = Object.assign<Record<string, string>, object>({}, this.fixedHeaders);
    if (this.defaultHeaderNames) {
      headers[this.defaultHeaderNames.deliveryId] = deliveryId;
      headers[this.defaultHeaderNames.eventType] = encodeHeaderValue(event.type);
      if (event.hasCustomId) headers[this.defaultHeaderNames.eventId] = encodeHeaderValue(event.id);
    }
    const { buildHeaders, customSchemes } = this.format;
    if (buildHeaders) {
      const { id: eventId, type: eventType, tenantId } = event;
      const context = { eventId, eventType, tenantId, deliveryId, attempt: attempt.attemptNumber };
      this.addApplicationHeaders(headers, 'buildHeaders', () => buildHeaders(context) ?? {});
    }
    const message = { id: deliveryId, timestamp: String(timestamp), body };
    for (const { scheme, sign } of signers) {
      if (scheme.idHeader) headers[scheme.idHeader] = deliveryId;
      if (scheme.timestampHeader) headers[scheme.timestampHeader] = message.timestamp;
      const otherSignatures = headers[scheme.signatureHeader];
      headers[scheme.signatureHeader] = otherSignatures
        ? `${otherSignatures} ${sign(message)}`
        : sign(message);
    }
    for (const scheme of customSchemes) {
      // `body` is shared by the event's other deliveries, so the application gets a copy.
      const input = { body: Buffer.concat(body), secrets: [...secrets] as const, timestamp, deliveryId };
      this.addApplicationHeaders(headers, 'sign', () => scheme.sign(input));
    }
    return headers;
  }

  private createKeySet(secrets: SigningKeys, privateKeys: SigningKeys | undefined): KeySet {
    // A registration lacks a key pair only if a process without the `ed25519` scheme stored it after this one started.
    const signers = this.format.schemes.flatMap((scheme) => {
      const keys = scheme.usesKeyPair ? privateKeys : secrets;
      return keys ? [{ scheme, sign: scheme.createSigner(keys) }] : [];
    });
    if (signers.length === 0 && this.format.schemes.length > 0)
      throw new FormatError(
        'The registration has no Ed25519 key pair. Update it to generate one, then replay the delivery.',
      );
    return { secrets, signers };
  }

  /** Validates the result of `build` and adds it to `headers`, replacing a header that has the same name in any letter case. */
  private addApplicationHeaders(
    headers: Record<string, string>,
    functionName: string,
    build: () => unknown,
  ): void {
    let addedHeaders: CustomHeaders;
    try {
      const result = stringifyValues(callSynchronously(functionName, build));
      addedHeaders = parseHeaders(result, 'its headers', this.format.fixedHeaderNames);
    } catch (error) {
      throw createFormatError(this.format.name, functionName, error);
    }
    const addedNames = Object.keys(addedHeaders).map((name) => name.toLowerCase());
    for (const name of Object.keys(headers))
      if (addedNames.includes(name.toLowerCase())) delete headers[name];
    Object.assign(headers, addedHeaders);
  }
}

function encodeHeaderValue(text: string): string {
  return PRINTABLE_ASCII.test(text) ? text : encodeURIComponent(text);
}

/** Converts numbers to strings and omits `undefined` values. */
function stringifyValues(headers: unknown): unknown {
  if (!isRecord(headers)) return headers;
  const entries = Object.entries(headers).filter(([, value]) => value !== undefined);
  return Object.fromEntries(
    entries.map(([name, value]) => [name, typeof value === 'number' ? String(value) : value]),
  );
}
