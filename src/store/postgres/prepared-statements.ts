import { hash } from 'node:crypto';
import type pg from 'pg';
import { raw } from 'sql-template-tag';

const NAME_PREFIX = 'webhooks_';
const MAX_STATEMENTS_PER_CLIENT = 16;

/** Evaluates to the backend's process id and the names of this module's prepared statements, separated by spaces. */
export const SESSION_STATE = raw(
  `concat_ws(' ', pg_backend_pid(), (select string_agg(name, ' ') from pg_prepared_statements where starts_with(name, '${NAME_PREFIX}')))`,
);

const usedNamesByClient = new WeakMap<pg.Client, Set<string>>();

/**
 * Returns the name under which `client` prepares `text`, or `undefined` if it must run it unnamed. Planning is half the
 * cost of an event in an application's transaction. `sessionState` is `SESSION_STATE`, read in that transaction.
 */
export function chooseStatementName(
  client: pg.Client,
  text: string,
  sessionState: readonly string[],
): string | undefined {
  const [processId, ...preparedNames] = sessionState;
  // A connection pooler reports a process id of its own, and may run the next transaction on another backend.
  if (Number(processId) !== Reflect.get(client, 'processID')) return undefined;
  const name = NAME_PREFIX + hash('sha256', text).slice(0, 32);
  const usedNames = usedNamesByClient.getOrInsertComputed(client, () => new Set());
  // pg prepares a name once for each client, so it cannot be used after the application's DISCARD or DEALLOCATE.
  if (usedNames.has(name)) return preparedNames.includes(name) ? name : undefined;
  if (usedNames.size === MAX_STATEMENTS_PER_CLIENT) return undefined;
  usedNames.add(name);
  return name;
}
