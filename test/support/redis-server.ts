import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { tmpdir } from 'node:os';
import { findProgram, findFreePort } from './postgres-server.js';

const redisPath = findProgram('redis-server', []);

/** Whether redis-server, which `startRedis()` requires, is installed. */
export const redisAvailable: boolean = redisPath !== undefined;

export interface RedisServer extends AsyncDisposable {
  readonly host: string;
  readonly port: number;
  stop(): Promise<void>;
}

/** Starts a temporary server on loopback, with persistence disabled. */
export async function startRedis(): Promise<RedisServer> {
  if (!redisPath) throw new Error('redis-server is not installed.');
  const [host, port] = ['127.0.0.1', await findFreePort()];
  const server = spawn(redisPath, ['--bind', host, '--port', String(port), '--save', ''], {
    cwd: tmpdir(),
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  const exited = once(server, 'exit');
  await new Promise<void>((resolve, reject) => {
    let log = '';
    server.stdout.on('data', (chunk: Buffer) => {
      log += chunk.toString();
      if (log.includes('Ready to accept connections')) resolve();
    });
    exited.then(() => reject(new Error(`redis-server did not start:\n${log}`)), reject);
  });
  const stop = async (): Promise<void> => {
    server.kill();
    await exited;
  };
  return { host, port, stop, [Symbol.asyncDispose]: stop };
}
