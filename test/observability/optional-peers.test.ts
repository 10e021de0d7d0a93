import { execFile } from 'node:child_process';
import { cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { createReceiver, createTempDirectory } from '../support/app.js';

const APPLICATION_SOURCE = `
import { Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { EmitsJobEvents, WebhookHealthIndicator, WebhookManager, WebhookModule } from 'nestjs-tenant-webhooks';

@Injectable()
class Jobs {
  @EmitsJobEvents({ tenantId: () => 'acme', jobId: (id) => id })
  async run(_id: string) {}
}

@Module({ imports: [WebhookModule.forRoot({ egress: { allow: ['127.0.0.1'], allowHttp: true } })], providers: [Jobs] })
class AppModule {}

async function main() {
  const app = await NestFactory.createApplicationContext(AppModule, { logger: ['warn', 'error'] });
  const manager = app.get(WebhookManager);
  await manager.register({ tenantId: 'acme' }, { url: process.argv[2], ordered: true });
  await app.get(Jobs).run('job-1');
  await manager.dispatch({ tenantId: 'acme' }, { type: 'last', jobId: 'job-1' });
  console.log((await app.get(WebhookHealthIndicator).isHealthy()).webhooks.status);
  await app.close();
}
void main();
`;

/** Creates a project with a copy of the package and only the dependencies that npm would install with it. */
function createMinimalProject() {
  const directory = createTempDirectory();
  const { name, dependencies, peerDependencies, peerDependenciesMeta } = JSON.parse(
    readFileSync('package.json', 'utf8'),
  );
  for (const part of ['dist', 'package.json'])
    cpSync(part, join(directory, 'node_modules', name, part), { recursive: true });
  const required = Object.keys({ ...dependencies, ...peerDependencies }).filter(
    (packageName) => !peerDependenciesMeta[packageName]?.optional,
  );
  for (const packageName of [...required, '@types/node']) {
    const link = join(directory, 'node_modules', packageName);
    mkdirSync(dirname(link), { recursive: true });
    symlinkSync(resolve('node_modules', packageName), link);
  }
  return directory;
}

test.each([
  ['an ESM', 'app.mts', 'app.mjs'],
  ['a CommonJS', 'app.cts', 'app.cjs'],
])(
  '%s application without optional packages type-checks, starts, delivers and exits',
  async (_kind, source, outputFile) => {
    const [cwd, receiver] = [createMinimalProject(), await createReceiver({ tls: false })];
    writeFileSync(join(cwd, source), APPLICATION_SOURCE);
    const run = (program: string, ...args: string[]) =>
      promisify(execFile)(program, args, { cwd }).catch((error) => ({
        stdout: error.stdout,
        stderr: error.message,
      }));

    const flags = '--strict --module nodenext --types node --experimentalDecorators --emitDecoratorMetadata';
    expect(await run(resolve('node_modules/.bin/tsc'), ...flags.split(' '), source)).toEqual({
      stdout: '',
      stderr: '',
    });
    expect(await run(process.execPath, outputFile, receiver.url)).toEqual({ stdout: 'up\n', stderr: '' });
    expect(receiver.requests.map(({ json }) => json.event_type)).toEqual([
      'job.started',
      'job.completed',
      'last',
    ]);
  },
  120_000,
);
