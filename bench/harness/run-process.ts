import { startReceiver } from '../receiver/receiver.ts';
import { SCENARIOS } from '../scenarios/index.ts';
import { soak } from '../scenarios/soak.ts';
import { BenchmarkRun, type RunConfig } from './benchmark-run.ts';

process.on('disconnect', () => process.exit());
const config = JSON.parse(process.argv[2]!) as RunConfig;
const scenario = [...SCENARIOS, soak].find(({ name }) => name === config.scenario)!;
const benchmark = new BenchmarkRun(config, await startReceiver());
await scenario[config.step]!(benchmark);
await benchmark.stopProfile();
// Skip graceful shutdown, which would wait for hanging requests. The runner deletes the store.
process.disconnect!();
