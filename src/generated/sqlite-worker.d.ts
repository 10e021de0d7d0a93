// scripts/build.js generates the implementation from src/store/sqlite/worker.ts.

/** The SQLite worker thread's program, as one CommonJS script that requires only Node.js built-in modules. */
export declare const SQLITE_WORKER_SOURCE: string;
