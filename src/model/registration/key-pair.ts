import { generateEd25519KeyPair } from '../../signing/schemes/ed25519.js';
import { isSecretRotated, startsOverlap, type RegistrationRecord } from './secret-rotation.js';

/**
 * Returns `record` with the key pair to store. The pair is replaced together with the secret, and the previous private
 * key signs until the same overlap ends. A change of format keeps the pair, because pending deliveries may still need it.
 */
export function applyKeyPair(
  record: RegistrationRecord,
  stored: RegistrationRecord | undefined,
  usesKeyPair: boolean,
): RegistrationRecord {
  const storedPair = stored?.keyPair;
  if (!storedPair && !usesKeyPair) return { ...record, keyPair: undefined, publicKey: undefined };
  const previousPrivateKey = startsOverlap(record, stored)
    ? storedPair?.privateKey
    : storedPair?.previousPrivateKey;
  const keyPair = {
    ...(storedPair && !isSecretRotated(record, stored) ? storedPair : generateEd25519KeyPair()),
    previousPrivateKey: record.overlap && previousPrivateKey,
  };
  return { ...record, keyPair, publicKey: usesKeyPair ? keyPair.publicKey : undefined };
}
