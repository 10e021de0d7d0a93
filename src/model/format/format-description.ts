import type { BuiltInSchemeName, SchemeDefinition } from '../../signing/schemes/scheme.js';
import { DELIVERY_ID_DESCRIPTION, getDefaultHeaderNames } from './built-in-formats.js';
import { DEFAULT_FORMAT } from './default-format.js';
import { callSynchronously, type HeaderDescription, type ResolvedFormat } from './format.js';

/** One signature of a format. The header fields are `null` where they do not apply or are not known. */
export interface SignatureDescription {
  scheme: BuiltInSchemeName | 'custom';
  /** Markdown. */
  description: string;
  header: string | null;
  timestampHeader: string | null;
  idHeader: string | null;
}

/** What a receiver needs to know about a format. */
export interface FormatDescription {
  name: string;
  description: string | null;
  /** Whether a new registration that names no format gets this one. */
  isDefault: boolean;
  contentType: string;
  /** Every header except `Content-Type`, `Content-Length`, `User-Agent` and the registration's own. */
  headers: HeaderDescription[];
  signatures: SignatureDescription[];
}

const TIMESTAMP_DESCRIPTION = 'Unix seconds of this attempt.';
const CUSTOM_SCHEME_DESCRIPTION = "Part of the sender's own signature scheme.";
const SAMPLE_ID = '00000000-0000-7000-8000-000000000000';

export function describeFormat(
  format: ResolvedFormat,
  isDefault: boolean,
  headerPrefix: string,
): FormatDescription {
  const customHeaderNames = format.customSchemes.map((scheme) =>
    sampleHeaderNames('sign', () =>
      scheme.sign({
        body: Buffer.from('{}'),
        secrets: ['sample-secret'],
        timestamp: 0,
        deliveryId: SAMPLE_ID,
      }),
    ),
  );
  return {
    name: format.name,
    description: format.description,
    isDefault,
    contentType: format.contentType,
    headers: mergeHeaders([
      ...describeOwnHeaders(format, headerPrefix),
      ...format.schemes.flatMap(describeSchemeHeaders),
      ...customHeaderNames
        .flat()
        .map((name) => ({ name, description: CUSTOM_SCHEME_DESCRIPTION, isRequired: false })),
    ]),
    signatures: [
      ...format.schemes.map(({ name, description, signatureHeader, timestampHeader, idHeader }) => ({
        scheme: name,
        description,
        header: signatureHeader,
        timestampHeader: timestampHeader ?? null,
        idHeader: idHeader ?? null,
      })),
      ...customHeaderNames.map((names) => ({
        scheme: 'custom' as const,
        description: "The sender's own signature scheme.",
        header: names.length === 1 ? names[0]! : null,
        timestampHeader: null,
        idHeader: null,
      })),
    ],
  };
}

function describeOwnHeaders(
  { name, buildHeaders }: ResolvedFormat,
  headerPrefix: string,
): HeaderDescription[] {
  if (name !== DEFAULT_FORMAT) {
    const context = {
      eventId: SAMPLE_ID,
      eventType: 'webhook.test',
      tenantId: 'sample',
      deliveryId: SAMPLE_ID,
      attempt: 1,
    };
    return sampleHeaderNames('buildHeaders', () => buildHeaders?.(context)).map((headerName) => ({
      name: headerName,
      description: 'Set by this format.',
      isRequired: false,
    }));
  }
  const { deliveryId, eventType, eventId } = getDefaultHeaderNames(headerPrefix);
  return [
    { name: deliveryId, description: DELIVERY_ID_DESCRIPTION, isRequired: true },
    {
      name: eventType,
      description: 'The event type, percent-encoded where it is not ASCII.',
      isRequired: true,
    },
    {
      name: eventId,
      description: 'The id that the sender gave the event, if any, percent-encoded where it is not ASCII.',
      isRequired: false,
    },
  ];
}

function describeSchemeHeaders(scheme: SchemeDefinition): HeaderDescription[] {
  const descriptions = [
    [scheme.idHeader, DELIVERY_ID_DESCRIPTION],
    [scheme.timestampHeader, TIMESTAMP_DESCRIPTION],
    [scheme.signatureHeader, scheme.description],
  ] as const;
  return descriptions.flatMap(([name, description]) =>
    name ? [{ name, description, isRequired: true }] : [],
  );
}

/** Combines the descriptions of a header that two schemes share. */
function mergeHeaders(headers: readonly HeaderDescription[]): HeaderDescription[] {
  return Array.from(Map.groupBy(headers, ({ name }) => name.toLowerCase()).values(), (group) => ({
    ...group[0]!,
    description: [...new Set(group.map(({ description }) => description))].join(' '),
  }));
}

/** An application's function declares no header names, so they are read from its result for a sample input. */
function sampleHeaderNames(functionName: string, buildHeaders: () => object | undefined): string[] {
  try {
    return Object.keys(callSynchronously(functionName, buildHeaders) ?? {});
  } catch {
    // It may require a real tenant or secret. A failure in a real attempt is reported as a dead letter.
    return [];
  }
}
