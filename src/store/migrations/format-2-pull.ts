import type { Database } from '../database.js';

/** The part of format 2 that stores pull registrations. Every column is null for a push registration and its deliveries. */
export function addPullColumns({ tables, dialect }: Pick<Database, 'tables' | 'dialect'>): string[] {
  const registrations = tables.registrations.sql;
  const deliveries = tables.deliveries.sql;
  return [
    `alter table ${registrations} add column pull_token_digest ${dialect.types.name}`,
    `create unique index webhook_registrations_pull_token on ${registrations} (pull_token_digest) where pull_token_digest is not null`,
    `alter table ${deliveries} add column is_pull integer`,
    `alter table ${deliveries} add column leased_at bigint`,
    `alter table ${deliveries} add column lease_expires_at bigint`,
  ];
}
