import type { HeaderChanges } from '../../../../../model/registration/custom-headers.js';
import { InputError, trimPasted } from '../../utils/input.js';

export interface HeaderRow {
  name: string;
  value: string;
}

export interface HeaderEdits {
  /** The stored headers that the user has edited. An empty value keeps the header, and `null` removes it. */
  stored: { name: string; value: string | null }[];
  added: HeaderRow[];
}

export function getStoredHeaderEdit({ stored }: HeaderEdits, name: string): string | null {
  const edit = stored.find((candidate) => candidate.name === name);
  return edit ? edit.value : '';
}

export function removeHeaderValues({ stored, added }: HeaderEdits): HeaderEdits {
  return {
    stored: stored.filter(({ value }) => value === null),
    // Users often paste a whole "Name: value" line as the name.
    added: added.map(({ name }) => ({ name: trimPasted(name).replace(/[\s:].*/s, ''), value: '' })),
  };
}

/** Returns `undefined` if no header has changed. */
export function parseHeaderEdits({ stored, added }: HeaderEdits): HeaderChanges | undefined {
  const entriesByKey = new Map<string, [string, string | null]>();
  for (const { name, value } of stored)
    if (value === null || trimPasted(value))
      entriesByKey.set(name.toLowerCase(), [name, value && trimPasted(value)]);
  for (const row of added) {
    const [name, value] = [trimPasted(row.name).replace(/:$/, ''), trimPasted(row.value)];
    if (!name && !value) continue;
    if (!name || !value)
      throw new InputError('headers', 'Give each header a name and a value, or remove it.');
    if (entriesByKey.get(name.toLowerCase())?.[1])
      throw new InputError('headers', 'Two headers have the same name. Keep one.');
    entriesByKey.set(name.toLowerCase(), [name, value]);
  }
  return entriesByKey.size > 0 ? Object.fromEntries(entriesByKey.values()) : undefined;
}

/** Throws unless `changes` replaces or removes each of `names`. */
export function assertHeadersReplaced(names: readonly string[], changes: HeaderChanges = {}): void {
  const changedNames = Object.keys(changes).map((name) => name.toLowerCase());
  const missingName = names.find((name) => !changedNames.includes(name.toLowerCase()));
  if (missingName)
    throw new InputError(
      'headers',
      `The URL is on a different server. Enter the value of ${missingName} again, or remove it.`,
    );
}
