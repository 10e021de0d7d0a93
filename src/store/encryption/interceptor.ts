import type { ThrottledLogger } from '../../util/throttled-logger.js';
import type { OperationName, Operations } from '../operations.js';
import type { DataKeyRepository, RawConnection } from './data-key-repository.js';

export interface InterceptorContext {
  readonly connection: RawConnection;
  readonly keys: DataKeyRepository;
  readonly logger: ThrottledLogger;
  /** The tenant of `Store.forTenant`, or `null` for a call that belongs to no single tenant. */
  readonly tenantId: string | null;
}

/** Each interceptor replaces its operation. It takes and returns plaintext, and runs the operation on ciphertext. */
export type Interceptors = {
  readonly [Name in OperationName]?: (
    context: InterceptorContext,
    ...args: Parameters<Operations[Name]>
  ) => ReturnType<Operations[Name]>;
};
