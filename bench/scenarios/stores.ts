import { execFileSync } from 'node:child_process';
import { formatNumber } from '../harness/report.ts';
import type { Scenario } from '../harness/scenario.ts';
import { computeMedian, getMonotonicMs } from '../harness/statistics.ts';
import type { BenchmarkRun } from '../harness/benchmark-run.ts';
import { LARGE_TENANT_ID, registerLargeTenant, seedHistory } from '../seed/seed.ts';
import { resolveFromBuild } from '../senders/build.ts';
import { startProduct } from '../senders/product.ts';
import { AdminApi } from './admin-api.ts';
import { LINEAR_SCALING_TARGET } from './scaling.ts';
import { LoadGenerator } from './load-generator.ts';

export const largeStore: Scenario = {
  name: 'large-store',
  description:
    "1,000,000 deliveries in history, 100,000 of them one tenant's, and 10,000 registrations with pending retries",
  prepare: (benchmark) =>
    seedHistory(benchmark, {
      storeName: 'large',
      deliveryCount: benchmark.scaleCount(1_000_000),
      retryCount: benchmark.scaleCount(10_000),
    }),
  async run(benchmark) {
    const measureThroughput = async (storeName: string): Promise<number> => {
      const product = await startProduct(benchmark, { storeName });
      const loadGenerator = await LoadGenerator.start(benchmark, product);
      if (storeName === 'large') await benchmark.endWarmUp();
      const { perSecond } = await loadGenerator.sendBurst();
      await benchmark.stopProfile();
      await product.app.close();
      return perSecond;
    };
    // Measure an empty store before and after the large one, to cancel out continuing JIT optimization.
    const [before, large, after] = [
      await measureThroughput('before'),
      await measureThroughput('large'),
      await measureThroughput('after'),
    ];
    const empty = (before + after) / 2;
    benchmark.report('deliveries/s, empty store', empty);
    benchmark.report('deliveries/s, large store', large);
    benchmark.report('relative throughput, %', (100 * large) / empty, { atLeast: 80 });

    const api = await AdminApi.start(benchmark, 'large');
    await api.callReadRoutes();
    for (const [route, ms] of api.getMedianDurations()) benchmark.report(`${route}, ms`, ms, { atMost: 100 });
  },
};

const SIZES = { small: 10_000, large: 100_000 };

async function seedBothSizes(benchmark: BenchmarkRun): Promise<void> {
  for (const [storeName, size] of Object.entries(SIZES)) {
    const deliveryCount = Math.max(benchmark.scaleCount(size), size / 10);
    await seedHistory(benchmark, { storeName, deliveryCount, retryCount: deliveryCount / 100 });
  }
}

async function measureBootMs(benchmark: BenchmarkRun, storeName: string): Promise<number> {
  const durationsMs: number[] = [];
  while (durationsMs.length < 3) {
    const startedAt = getMonotonicMs();
    const { app } = await startProduct(benchmark, { storeName });
    durationsMs.push(getMonotonicMs() - startedAt);
    await app.close();
  }
  return computeMedian(durationsMs);
}

/** Measures the time to import the package in a process that has already imported Nest. */
function measureImportMs(): number {
  const [nestUrl, packageUrl] = ['@nestjs/core', './dist/index.js'].map((specifier) =>
    JSON.stringify(resolveFromBuild(specifier)),
  );
  const script = `await import(${nestUrl}); const startedAt = performance.now();
    await import(${packageUrl}); console.log(String(performance.now() - startedAt));`;
  return Number(
    execFileSync(process.execPath, ['--input-type=module', '--eval', script], { encoding: 'utf8' }),
  );
}

export const routes: Scenario = {
  name: 'routes',
  description: `boot and each HTTP route, on stores of ${formatNumber(SIZES.small)} and ${formatNumber(SIZES.large)} deliveries`,
  prepare: seedBothSizes,
  async run(benchmark) {
    benchmark.report('package import, ms', measureImportMs());
    const measureRoutes = async (storeName: string): Promise<Map<string, number>> => {
      const bootMs = await measureBootMs(benchmark, storeName);
      const api = await AdminApi.start(benchmark, storeName);
      await registerLargeTenant(benchmark, api.product);
      if (storeName === 'large') await benchmark.endWarmUp();
      await api.callReadRoutes();
      await api.callWriteRoutes(benchmark.receiver.getEndpoint('extra', LARGE_TENANT_ID));
      await benchmark.stopProfile();
      await api.product.app.close();
      return new Map([['boot', bootMs], ...api.getMedianDurations()]);
    };
    const small = await measureRoutes('small');
    const large = [...(await measureRoutes('large'))];
    for (const [route, ms] of large) benchmark.report(`${route}, ms on the large store`, ms);
    const ratios = large.map(([route, ms]) => ({ route, ratio: ms / small.get(route)! }));
    const { route, ratio } = ratios.reduce((worst, next) => (next.ratio > worst.ratio ? next : worst));
    benchmark.report(`max duration ratio, large ÷ small store: ${route}`, ratio, LINEAR_SCALING_TARGET);
  },
};
