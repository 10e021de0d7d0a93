import { isIPv6, type Socket } from 'node:net';
import { isLocalError } from '../transport-errors.js';

export interface ConnectedSocket {
  readonly socket: Socket;
  readonly address: string;
}

const CONNECTION_ATTEMPT_DELAY_MS = 250;
/** A tenant controls how many addresses its hostname has, and each attempt uses a socket. */
const MAX_ADDRESSES = 6;

/**
 * Happy Eyeballs (RFC 8305): starts an attempt on the next address every 250 ms or when an attempt fails, and resolves
 * with the first socket that connects. Node's `autoSelectFamily` aborts each attempt when it starts the next, so it
 * cannot reach a high-latency server whose other address is unreachable.
 */
export function connectHappyEyeballs(
  addresses: readonly string[],
  openSocket: (address: string, signal: AbortSignal) => Promise<Socket>,
  signal: AbortSignal,
): Promise<ConnectedSocket> {
  const { promise, resolve, reject } = Promise.withResolvers<ConnectedSocket>();
  const remainingAddresses = interleaveFamilies(addresses).slice(0, MAX_ADDRESSES);
  const attempts = new Set<AbortController>();
  const errors: unknown[] = [];
  let timer: NodeJS.Timeout | undefined;

  function abortAttempts(): void {
    remainingAddresses.length = 0;
    clearTimeout(timer);
    signal.removeEventListener('abort', abortAttempts);
    for (const attempt of attempts) attempt.abort();
  }

  function startNextAttempt(): void {
    clearTimeout(timer);
    const address = remainingAddresses.shift();
    if (address === undefined) return;
    if (remainingAddresses.length > 0) timer = setTimeout(startNextAttempt, CONNECTION_ATTEMPT_DELAY_MS);
    const attempt = new AbortController();
    attempts.add(attempt);
    openSocket(address, attempt.signal)
      .then((socket) => {
        if (attempt.signal.aborted) socket.destroy();
        attempt.signal.throwIfAborted();
        attempts.delete(attempt);
        abortAttempts();
        resolve({ socket, address });
      })
      .catch((error: unknown) => {
        attempts.delete(attempt);
        errors.push(error);
        startNextAttempt();
        if (attempts.size > 0) return;
        abortAttempts();
        reject(errors.find(isLocalError) ?? errors[0]);
      });
  }

  signal.addEventListener('abort', abortAttempts);
  startNextAttempt();
  return promise;
}

function interleaveFamilies(addresses: readonly string[]): string[] {
  const uniqueAddresses = [...new Set(addresses)];
  const firstFamily = uniqueAddresses.filter(
    (address) => isIPv6(address) === isIPv6(uniqueAddresses[0] ?? ''),
  );
  const otherFamily = uniqueAddresses.filter((address) => !firstFamily.includes(address));
  return uniqueAddresses.flatMap((_, index) => [firstFamily[index] ?? [], otherFamily[index] ?? []].flat());
}
