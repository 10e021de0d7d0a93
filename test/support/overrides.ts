import { Store } from '../../src/store/store.js';
import { Resolver } from '../../src/transport/dns/resolver.js';
import { registerCleanup, type TestApp } from './app.js';

/** Calls `before` ahead of each store operation, which fails if `before` throws. Returns a function that undoes this. */
export function interceptStoreCalls(
  { app }: Pick<TestApp, 'app'>,
  before: (operation: string) => unknown,
): () => void {
  const { backend } = app.get(Store) as any;
  const { call } = backend;
  backend.call = async (operation, args) => {
    await before(operation);
    return call(operation, args);
  };
  const restore = () => void (backend.call = call);
  registerCleanup(restore);
  return restore;
}

/** Returns an `override` argument for `createTestApp` that resolves hostnames with `resolve` instead of DNS. */
export function overrideResolver(resolve: (hostname: string) => string[] | Promise<string[]>) {
  return (builder) =>
    builder.overrideProvider(Resolver).useValue({ resolve: async (hostname) => resolve(hostname) });
}
