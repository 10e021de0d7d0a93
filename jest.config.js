import { availableParallelism } from 'node:os';

export default {
  roots: ['<rootDir>/test'],
  testRegex: String.raw`\.test\.ts$`,
  testTimeout: 30_000,
  // Most tests wait for sockets and servers, so there are more workers than cores.
  maxWorkers: Math.min(availableParallelism() + 1, 6),
  globalSetup: '<rootDir>/scripts/build.js',
  extensionsToTreatAsEsm: ['.ts'],
  transform: { '\\.ts$': ['ts-jest', { useESM: true }] },
  moduleNameMapper: {
    // Tests run the built package, as worker threads and child processes must.
    '^(?:\\.\\./)+src/(.*)\\.js$': ['<rootDir>/dist/$1.js', '../src/$1.js'],
    '^(\\.{1,2}/.*)\\.js$': '$1',
  },
};
