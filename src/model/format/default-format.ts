// This file has no imports, because the SQLite worker's bundle includes it.

/** The format whose body is assembled for each delivery. It stores no body. */
export const DEFAULT_FORMAT = 'default';
