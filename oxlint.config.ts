import { defineConfig, type OxlintOverride } from 'oxlint';

/** The directories of `src`, from the top layer to the bottom. A directory may import only from its own row or below. */
const LAYERS = [
  ['testing', 'cli'],
  ['admin', 'observability'],
  ['jobs', 'tenancy', 'receiving'],
  ['services'],
  ['engine'],
  ['request', 'store', 'transport'],
  ['util'],
  ['model'],
  ['signing'],
];
const WIRING_FILES = ['**/index.js', '**/webhook.*.js', '**/webhook-options.js'];

const ENGINE_INTERNALS = {
  group: ['**/engine/**', '!**/engine/delivery-engine.js', '!**/engine/engine-events.js'],
  message: 'Outside engine/, import only delivery-engine.ts and engine-events.ts.',
};
const STORE_INTERNALS = {
  group: ['**/store/operations/**', '**/store/operations.js'],
  message: 'Outside store/, use the Store class and the records in store/types.ts.',
};

function restrictImports(files: string[], patterns: { group: string[]; message: string }[]): OxlintOverride {
  return { files, rules: { 'no-restricted-imports': ['error', { patterns }] } };
}

function restrictLayerImports(directory: string, layerIndex: number): OxlintOverride {
  const higherLayers = LAYERS.slice(0, layerIndex).flatMap((layer) => layer.map((name) => `**/${name}/**`));
  const upwardImports = {
    group: [...higherLayers, ...WIRING_FILES],
    message: 'Import only from the same layer or a lower one. See docs/architecture.md.',
  };
  return restrictImports(
    [`src/${directory}/**`],
    [...(layerIndex === 0 ? [] : [upwardImports]), ENGINE_INTERNALS, STORE_INTERNALS],
  );
}

export default defineConfig({
  plugins: ['typescript', 'unicorn', 'oxc', 'import', 'jest'],
  categories: { correctness: 'error' },
  rules: {
    'import/no-cycle': ['error', { ignoreTypes: false }],
    'typescript/no-misused-promises': 'error',
    eqeqeq: 'error',
  },
  overrides: [
    restrictImports(['src/*.ts'], [ENGINE_INTERNALS, STORE_INTERNALS]),
    // The module's wiring registers the engine's providers.
    restrictImports(['src/webhook.providers.ts'], [STORE_INTERNALS]),
    ...LAYERS.flatMap((layer, index) => layer.map((directory) => restrictLayerImports(directory, index))),
    {
      files: ['test/**'],
      rules: {
        'jest/expect-expect': ['error', { assertFunctionNames: ['expect', 'expect*', 'fc.assert'] }],
        'jest/no-standalone-expect': 'off',
        'jest/valid-title': 'off',
      },
    },
  ],
});
