import { ThrottledLogger } from '../../util/throttled-logger.js';
import type { Keyring } from '../keyring.js';
import type { OperationCaller, OperationName } from '../operations.js';
import { ATTEMPT_INTERCEPTORS } from './attempt-interceptors.js';
import { DataKeyRepository, type RawConnection } from './data-key-repository.js';
import { EVENT_INTERCEPTORS } from './event-interceptors.js';
import type { InterceptorContext, Interceptors } from './interceptor.js';
import { REGISTRATION_INTERCEPTORS } from './registration-interceptors.js';

/** An operation that reads or writes an encrypted column must have an interceptor. */
const INTERCEPTORS: Interceptors = {
  ...REGISTRATION_INTERCEPTORS,
  ...EVENT_INTERCEPTORS,
  ...ATTEMPT_INTERCEPTORS,
};

type AnyInterceptor = (context: InterceptorContext, ...args: unknown[]) => Promise<unknown>;

export function createRawConnection(call: OperationCaller, isApplicationTransaction = false): RawConnection {
  return { call: (name, ...args) => call(name, args) as never, isApplicationTransaction };
}

/** The boundary of encryption at rest. Its callers see plaintext, and the operations and databases see ciphertext. */
export class StoreEncryption {
  readonly keys: DataKeyRepository;
  private readonly logger = new ThrottledLogger();

  constructor(keyring: Keyring) {
    this.keys = new DataKeyRepository(keyring);
  }

  runOperation(
    connection: RawConnection,
    tenantId: string | null,
    name: OperationName,
    args: unknown[],
  ): Promise<unknown> {
    const intercept = INTERCEPTORS[name] as AnyInterceptor | undefined;
    return intercept
      ? intercept({ connection, keys: this.keys, logger: this.logger, tenantId }, ...args)
      : connection.call(name, ...(args as never));
  }
}
