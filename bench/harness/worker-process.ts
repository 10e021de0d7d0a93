import { startProduct } from '../senders/product.ts';
import type { RunConfig } from './benchmark-run.ts';

process.on('disconnect', () => process.exit());
await startProduct({ config: JSON.parse(process.argv[2]!) as RunConfig, receiver: { ca: process.argv[3]! } });
process.send!('ready');
