import { hash } from 'node:crypto';
import { Field } from '../field.decorator.js';
import { IsDuration, parseDto } from '../validation.js';
import type { RegistrationFields } from './registration-fields.js';
import { generateSecret, IsSecret } from './secret.js';

const MAX_RETIRED_DIGESTS = 100;

export class RotationDto {
  /** The new secret. Default: a generated one. */
  @IsSecret()
  secret?: string | undefined;

  /** How long the old secret stays in use. 0 ends its use immediately. Default: 24 hours. */
  @IsDuration()
  @Field({ description: 'How long the old secret stays in use.' })
  overlapMs?: number | undefined = 24 * 3_600_000;
}

/** The options of `rotateSecret`. */
export interface RotationOptions extends RotationDto {}

/** A registration's fields and the history of its secrets. */
export interface RegistrationRecord extends RegistrationFields {
  /** The digest of the last secret that `register` set. Passing that secret again, as at each boot, changes nothing. */
  readonly registeredDigest: string;
  /** The digests of the latest secrets that `rotateSecret` or `update` replaced. `register` never restores one. */
  readonly retiredDigests?: readonly string[] | undefined;
  readonly overlap: { readonly secret: string; readonly endsAt: number } | undefined;
  /** Set for a stored registration whose mode is `pull`. */
  readonly pullTokenDigest?: string | undefined;
  /** For the `ed25519` scheme. `previousPrivateKey` is used until `overlap` ends. */
  readonly keyPair?:
    | {
        readonly publicKey: string;
        readonly privateKey: string;
        readonly previousPrivateKey: string | undefined;
      }
    | undefined;
}

/** Returns the record that `register` stores. `isSecretExplicit` is false if `fields.secret` was generated or read from a store. */
export function applyRegistration(
  fields: RegistrationFields,
  isSecretExplicit: boolean,
  stored?: RegistrationRecord,
): RegistrationRecord {
  const digest = computeDigest(fields.secret);
  if (!stored) return { ...fields, registeredDigest: digest, overlap: undefined };
  const { secret, registeredDigest, retiredDigests, overlap } = stored;
  const isKnownSecret =
    fields.secret === secret ||
    fields.secret === overlap?.secret ||
    digest === registeredDigest ||
    retiredDigests?.includes(digest);
  if (!isSecretExplicit || isKnownSecret)
    return { ...fields, secret, registeredDigest, retiredDigests, overlap };
  // If a rotation had replaced the previously registered secret, it stays retired.
  const wasRotated = registeredDigest !== computeDigest(secret);
  return {
    ...fields,
    registeredDigest: digest,
    retiredDigests: wasRotated ? addRetiredDigest(stored, registeredDigest) : retiredDigests,
    overlap: undefined,
  };
}

/** Returns the record that `update` stores. A new secret takes effect immediately, with no overlap. */
export function applyUpdate(fields: RegistrationFields, stored: RegistrationRecord): RegistrationRecord {
  if (fields.secret === stored.secret) return { ...stored, ...fields };
  return replaceSecret({ ...stored, ...fields, secret: stored.secret }, fields.secret, undefined);
}

/**
 * Returns the record that `rotateSecret` stores. A rotation during an overlap replaces only the current secret, which
 * the caller may never have received. The previous secret and the end of its overlap stay unchanged.
 */
export function applySecretRotation(
  stored: RegistrationRecord,
  options: RotationOptions,
  now: number,
): RegistrationRecord {
  const { secret = generateSecret(), overlapMs = 0 } = parseDto(RotationDto, options, 'The rotation');
  if (overlapMs === 0) return replaceSecret(stored, secret, undefined);
  const isInOverlap = stored.overlap !== undefined && stored.overlap.endsAt > now;
  return replaceSecret(
    stored,
    secret,
    isInOverlap ? stored.overlap : { secret: stored.secret, endsAt: now + overlapMs },
  );
}

/** Whether `record` has another secret than `stored`, or starts an overlap. */
export function isSecretRotated(record: RegistrationRecord, stored: RegistrationRecord | undefined): boolean {
  return record.secret !== stored?.secret || startsOverlap(record, stored);
}

export function startsOverlap(record: RegistrationRecord, stored: RegistrationRecord | undefined): boolean {
  return record.overlap !== undefined && record.overlap.endsAt !== stored?.overlap?.endsAt;
}

function replaceSecret(
  stored: RegistrationRecord,
  secret: string,
  overlap: RegistrationRecord['overlap'],
): RegistrationRecord {
  return {
    ...stored,
    secret,
    overlap,
    retiredDigests: addRetiredDigest(stored, computeDigest(stored.secret)),
  };
}

function addRetiredDigest({ retiredDigests = [] }: RegistrationRecord, digest: string): string[] {
  return [...retiredDigests.filter((retired) => retired !== digest), digest].slice(-MAX_RETIRED_DIGESTS);
}

function computeDigest(secret: string): string {
  return hash('sha256', secret, 'base64');
}
