import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { registerCleanup, LOOPBACK_EGRESS, createTempDirectory, type TestStore } from './app.js';

const toModuleSpecifier = (path: string) => JSON.stringify(new URL(`../../${path}`, import.meta.url));

interface ChildOptions {
  /** Default: the module's default store. */
  store?: TestStore;
  /** The module's options. They must be JSON-serializable. */
  options?: object;
  /** Passed to `main` as `context.input`. */
  input?: unknown;
  heapMiB?: number;
  timeoutMs?: number;
  cwd?: string;
  env?: Record<string, string>;
}

/**
 * Runs `main` in a Nest application in a child process, limited by `heapMiB` and `timeoutMs`. `main` is serialized as
 * source text, so it can use only its argument. The process must exit after `app.close()` and write nothing to stderr.
 */
export function runChildApp(main: (context: any) => Promise<unknown>, childOptions: ChildOptions = {}) {
  const {
    store,
    options,
    input,
    heapMiB = 256,
    timeoutMs = 60_000,
    cwd = createTempDirectory(),
    env = {},
  } = childOptions;
  const moduleOptions = {
    egress: LOOPBACK_EGRESS,
    encryptionKeys: store?.options.encryptionKeys,
    ...options,
  };
  const script = `
    import { NestFactory } from ${toModuleSpecifier('node_modules/@nestjs/core/index.js')};
    import * as webhooks from ${toModuleSpecifier('dist/index.js')};
    import { postgresStore } from ${toModuleSpecifier('dist/postgres.js')};
    const { location, options, input } = ${JSON.stringify({ location: store?.location, options: moduleOptions, input })};
    if (location) options.store = location.path ? webhooks.sqliteStore(location) : postgresStore(location);
    const app = await NestFactory.createApplicationContext(webhooks.WebhookModule.forRoot(options), {
      logger: false,
      abortOnError: false,
    });
    const result = await (${main.toString()})({
      input,
      tenant: { tenantId: 'acme' },
      manager: app.get(webhooks.WebhookManager),
      delivery: app.get(webhooks.WebhookDelivery),
      history: app.get(webhooks.WebhookHistory),
    });
    await app.close();
    setTimeout(() => { throw new Error('Kept alive by ' + process.getActiveResourcesInfo()); }, 2000).unref();
    console.log(JSON.stringify({ result, peakMiB: process.resourceUsage().maxRSS / 1024 }));`;
  const flags = [`--max-old-space-size=${heapMiB}`, '--expose-gc', '--input-type=module', '--eval', script];
  const execution = promisify(execFile)(process.execPath, flags, {
    cwd,
    env,
    timeout: timeoutMs,
    killSignal: 'SIGKILL',
  });
  registerCleanup(() => execution.child.kill('SIGKILL'));
  const resultPromise = execution.then(
    ({ stdout, stderr }): { result: any; peakMiB: number } => {
      expect(stderr).toBe('');
      return JSON.parse(stdout);
    },
    ({ signal, stderr }) =>
      Promise.reject(new Error(`The child process exited with ${signal ?? 'an error'}. ${stderr}`)),
  );
  return Object.assign(resultPromise, { child: execution.child });
}
