// The arguments and results of the operations on data keys and on rows that await encryption. See `types.ts`.

export interface StoredDataKey {
  id: string;
  tenantId: string;
  /** 1 for at most one key of a tenant. */
  isPrimary: number;
  wrappedKey: string;
  /** The id of the entry of `encryptionKeys` that wraps it. */
  encryptionKeyId: string;
}

/** `dataKeyId` is `null` if the registration is plaintext, or was encrypted by format 1. */
export interface RegistrationOwner {
  key: number;
  tenantId: string;
  dataKeyId: string | null;
}

export interface ByteRange {
  readonly offset: number;
  readonly size: number;
}

/** The positions of an event's ciphertexts in its batch's `data` and `bodies`. */
export interface EventCiphertext {
  readonly dataKeyId: string;
  readonly data: ByteRange;
  readonly bodies: ByteRange | undefined;
}

/** The tables with encrypted columns, in the order in which `reencrypt` must process them: no row moves to an earlier one. */
export const ENCRYPTED_TABLES = [
  'data_keys',
  'registrations',
  'staged_batches',
  'events',
  'deliveries',
  'attempts',
  'endpoint_health',
  'alerts',
] as const;
export type EncryptedTable = (typeof ENCRYPTED_TABLES)[number];

export type AnyRow = Record<string, string | number | Uint8Array | null>;

/** `previous` has the primary key, and the values that the row must still have. `changes` has the new values. */
export interface RowReplacement {
  readonly previous: AnyRow;
  readonly changes: AnyRow;
}
