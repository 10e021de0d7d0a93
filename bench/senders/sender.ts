import type { PoolClient } from 'pg';
import type { BenchmarkRun } from '../harness/benchmark-run.ts';
import type { BenchEvent } from '../harness/load.ts';
import type { Endpoint } from '../receiver/receiver.ts';

export type SenderContext = Pick<BenchmarkRun, 'config' | 'receiver'>;

/** The operations that every implementation provides. */
export interface Sender {
  /** Creates or replaces the tenant's single endpoint. */
  register(tenantId: string, endpoint: Endpoint): Promise<unknown>;
  /** Resolves once the event is durable, or is written in `transaction`. Only the PostgreSQL implementations take one. */
  enqueue(tenantId: string, event: BenchEvent, transaction?: PoolClient): Promise<unknown>;
  /** Stores the events with one call. Only the product and BullMQ have it. */
  enqueueMany?(events: readonly (BenchEvent & { tenantId: string })[]): Promise<unknown>;
}
