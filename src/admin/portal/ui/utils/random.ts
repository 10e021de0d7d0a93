// The page generates a new endpoint's id and each new secret. A request whose response was lost can then be repeated
// with the same values, so it has one effect and the page still knows the secret.

function generateBytes(byteCount: number): Uint8Array {
  return crypto.getRandomValues(new Uint8Array(byteCount));
}

export function generateSecret(): string {
  return `whsec_${btoa(String.fromCharCode(...generateBytes(32)))}`;
}

/** Returns a version 4 UUID. `crypto.randomUUID` is unavailable over plain HTTP. */
export function generateId(): string {
  const bytes = generateBytes(16);
  bytes[6] = (bytes[6]! & 0x0f) | 0x40;
  bytes[8] = (bytes[8]! & 0x3f) | 0x80;
  const digits = Array.from(bytes, (byte) => byte.toString(16).padStart(2, '0')).join('');
  return digits.replace(/(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
}
