import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createTempDirectory, registerCleanup, waitUntil } from './app.js';
import { ca, loopbackCertificate } from './certificates.js';
import { findFreePort, findProgram } from './postgres-server.js';

const nginxPath = findProgram('nginx', ['/usr/sbin']);

/** Whether nginx, which `startNginx()` requires, is installed. */
export const nginxAvailable: boolean = nginxPath !== undefined;

/** What nginx saw of a request's TLS connection. It is the body of each 200 response. */
export interface NginxReport {
  /** The SHA-1 of the client certificate, in lowercase hex. */
  readonly fingerprint: string;
  readonly connection: number;
  /** `r` if the TLS session was resumed. */
  readonly resumed: string;
}

/**
 * Starts nginx on loopback until the end of the test, and resolves with its origin. It requires a client certificate
 * of the test CA. It closes the connection after a request for `/close`.
 */
export async function startNginx(protocol = 'TLSv1.3'): Promise<string> {
  const [directory, port] = [createTempDirectory(), await findFreePort()];
  const respond = `return 200 '{"fingerprint":"$ssl_client_fingerprint","connection":$connection,"resumed":"$ssl_session_reused"}';`;
  const files = {
    'ca.pem': ca,
    'cert.pem': loopbackCertificate.cert,
    'key.pem': loopbackCertificate.key,
    'nginx.conf': `
      daemon off;
      master_process off;
      pid nginx.pid;
      events {}
      http {
        access_log off;
        ${['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((name) => `${name}_temp_path ${name};`).join('\n')}
        server {
          listen 127.0.0.1:${port} ssl;
          ssl_protocols ${protocol};
          ssl_certificate cert.pem;
          ssl_certificate_key key.pem;
          ssl_client_certificate ca.pem;
          ssl_verify_client on;
          location / { ${respond} }
          location /close { keepalive_timeout 0; ${respond} }
        }
      }`,
  };
  for (const [name, content] of Object.entries(files)) writeFileSync(join(directory, name), content);
  const server = spawn(nginxPath!, ['-p', directory, '-c', 'nginx.conf', '-e', 'stderr'], {
    stdio: ['ignore', 'ignore', 'inherit'],
  });
  const exited = once(server, 'exit');
  registerCleanup(() => {
    server.kill('SIGKILL');
    return exited;
  });
  // nginx writes this file after it has started to listen.
  await waitUntil(() => expect(existsSync(join(directory, 'nginx.pid'))).toBe(true));
  return `https://127.0.0.1:${port}`;
}
