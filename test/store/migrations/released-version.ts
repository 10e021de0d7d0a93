import { execFileSync, fork, spawnSync } from 'node:child_process';
import { hash } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, mkdtempSync, realpathSync, renameSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import type { WebhookDelivery, WebhookHistory, WebhookManager, WebhookPortal } from '../../../src/index.js';
import { LOOPBACK_EGRESS, registerCleanup, type TestStore } from '../../support/app.js';

/** The release that writes store format 1. */
const RELEASED_COMMIT = '1ed1169';
export const COMPILER_PATH = resolve('node_modules/@typescript/native/bin/tsc');

const isHistoryAvailable = spawnSync('git', ['cat-file', '-e', `${RELEASED_COMMIT}^{commit}`]).status === 0;
/** Skips in a shallow clone or a source archive. */
export const describeWithHistory = isHistoryAvailable ? describe : describe.skip;

export function extractReleasedFiles(outputDirectory: string, paths: string[] = []): void {
  const archive = execFileSync('git', ['archive', RELEASED_COMMIT, ...paths], { maxBuffer: Infinity });
  execFileSync('tar', ['-x', '-C', outputDirectory], { input: archive });
}

/** Returns the directory of the built release, which is cached between test runs. */
export function buildReleasedPackage(): string {
  const modulesDirectory = realpathSync('node_modules');
  const cacheKey = hash('sha256', modulesDirectory).slice(0, 12);
  const cacheDirectory = join(tmpdir(), `webhooks-release-${RELEASED_COMMIT}-${cacheKey}`);
  if (existsSync(cacheDirectory)) return cacheDirectory;
  const cwd = mkdtempSync(`${cacheDirectory}-`);
  try {
    extractReleasedFiles(cwd);
    symlinkSync(modulesDirectory, join(cwd, 'node_modules'));
    execFileSync(process.execPath, [COMPILER_PATH, '-p', 'tsconfig.build.json', '--noCheck'], { cwd });
    execFileSync(process.execPath, ['src/portal/ui/build.js'], { cwd });
    renameSync(cwd, cacheDirectory);
  } catch (error) {
    rmSync(cwd, { recursive: true, force: true });
    // A concurrent test file may have filled the cache first.
    if (!existsSync(cacheDirectory)) throw error;
  }
  return cacheDirectory;
}

type Version = 'released' | 'current';
type RemoteService = Record<
  keyof WebhookManager | keyof WebhookDelivery | keyof WebhookHistory | keyof WebhookPortal,
  (...args: unknown[]) => Promise<any>
>;
export type Application = Awaited<ReturnType<typeof startApplication>>;

/** Starts an application in a child process. `started` resolves with its URL, or rejects with its boot error. */
export function spawnApplication(version: Version, store: TestStore, options: object = {}) {
  const settings = {
    packageDirectory: version === 'released' ? buildReleasedPackage() : resolve('.'),
    location: store.location,
    options: { egress: LOOPBACK_EGRESS, encryptionKeys: store.options.encryptionKeys, ...options },
  };
  const child = fork(new URL('application-process.js', import.meta.url), [JSON.stringify(settings)], {
    execArgv: [],
  });
  const exited = once(child, 'exit');
  const kill = async () => {
    child.kill('SIGKILL');
    await exited;
  };
  registerCleanup(kill);

  const calls = [Promise.withResolvers<any>()];
  child.on('message', ({ id, result, error }: any) => {
    if (error) calls[id]!.reject(Object.assign(new Error(error.message), error));
    else calls[id]!.resolve(result);
  });
  const createProxy = (service: string) =>
    new Proxy({} as RemoteService, {
      get:
        (_, method) =>
        (...args: unknown[]) => {
          child.send({ id: calls.length, service, method, args });
          calls.push(Promise.withResolvers());
          return calls.at(-1)!.promise;
        },
    });
  return {
    started: calls[0]!.promise as Promise<string>,
    kill,
    manager: createProxy('WebhookManager'),
    delivery: createProxy('WebhookDelivery'),
    history: createProxy('WebhookHistory'),
    portal: createProxy('WebhookPortal'),
  };
}

export async function startApplication(version: Version, store: TestStore, options: object = {}) {
  const application = spawnApplication(version, store, options);
  const url = await application.started;
  async function requestJson(method: string, path: string, headers = {}): Promise<any> {
    const response = await fetch(url + path, {
      method,
      headers: { 'content-type': 'application/json', ...headers },
      ...(method === 'POST' && { body: '{}' }),
    });
    expect(response.status).toBe(200);
    return response.json();
  }
  return { ...application, requestJson };
}
