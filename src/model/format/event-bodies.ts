/** The result of one format's `buildBody` for one event. `skipped` means that it returned `undefined`. */
export type BuiltBody =
  | { readonly kind: 'body'; readonly bytes: Uint8Array }
  | { readonly kind: 'error'; readonly message: string }
  | { readonly kind: 'skipped' };

/** An event's results by format name. */
export type EventBodies = Map<string, BuiltBody>;

/** The index of a kind is its stored code, so the order never changes. */
const KINDS = ['body', 'error', 'skipped'] as const;
/** Each entry starts with its kind (1 byte), the length of its name (1 byte) and the length of its content (4 bytes). */
const ENTRY_HEADER_BYTES = 6;

/** Returns the value of an event's `bodies` column, which the store treats as opaque bytes. */
export function encodeEventBodies(bodies: EventBodies): Uint8Array {
  const parts: Uint8Array[] = [];
  for (const [formatName, result] of bodies) {
    const content =
      result.kind === 'body' ? result.bytes : Buffer.from(result.kind === 'error' ? result.message : '');
    const header = Buffer.allocUnsafe(ENTRY_HEADER_BYTES + formatName.length);
    header.writeUInt8(KINDS.indexOf(result.kind), 0);
    header.writeUInt8(formatName.length, 1);
    header.writeUInt32BE(content.length, 2);
    header.write(formatName, ENTRY_HEADER_BYTES, 'latin1');
    parts.push(header, content);
  }
  return Buffer.concat(parts);
}

/** The returned bodies share the memory of `encoded`. */
export function decodeEventBodies(encoded: Uint8Array | null | undefined): EventBodies {
  const bodies: EventBodies = new Map();
  if (!encoded) return bodies;
  const buffer = Buffer.from(encoded.buffer, encoded.byteOffset, encoded.length);
  for (let offset = 0; offset < buffer.length;) {
    const kind = KINDS[buffer.readUInt8(offset)]!;
    const nameStart = offset + ENTRY_HEADER_BYTES;
    const contentStart = nameStart + buffer.readUInt8(offset + 1);
    offset = contentStart + buffer.readUInt32BE(offset + 2);
    const bytes = buffer.subarray(contentStart, offset);
    bodies.set(
      buffer.toString('latin1', nameStart, contentStart),
      kind === 'body' ? { kind, bytes } : kind === 'error' ? { kind, message: bytes.toString() } : { kind },
    );
  }
  return bodies;
}
