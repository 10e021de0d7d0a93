import type * as ClassTransformer from 'class-transformer';
// oxlint-disable-next-line import/default -- the default export of a CommonJS module is module.exports
import loadClassTransformer from './load-class-transformer.cjs';

/** Bounds the cache for a class whose instances are used as dictionaries. */
const MAX_CACHED_KEYS = 1024;

const classTransformer = loadClassTransformer() as typeof ClassTransformer | undefined;
const exclusionsByClass = new WeakMap<object, Map<string, boolean>>();

/** Returns whether `class-transformer` omits the property `key` when it converts `instance` to a plain object. */
export function isExcludedProperty(instance: object, key: string): boolean {
  const type: unknown = Reflect.getPrototypeOf(instance)?.constructor;
  if (!classTransformer || typeof type !== 'function' || type === Object) return false;
  // class-transformer skips these two keys whatever the decorators say.
  if (key === 'constructor' || key === '__proto__') return false;
  const exclusions = exclusionsByClass.getOrInsertComputed(type, () => new Map());
  if (exclusions.size >= MAX_CACHED_KEYS) exclusions.clear();
  return exclusions.getOrInsertComputed(key, () => !isReadByTransformer(classTransformer, type, key));
}

/**
 * `class-transformer` does not export its metadata, and `instanceToPlain` on the real instance would discard nested
 * `toJSON` methods and copy the properties of errors. It therefore converts a probe that records whether `key` is read.
 */
function isReadByTransformer(transformer: typeof ClassTransformer, type: object, key: string): boolean {
  let isRead = false;
  // Every property is a circular reference, so no @Transform runs. `instanceof Array` skips @Type's discriminators.
  const target = Object.setPrototypeOf({ [key]: null }, Array.prototype) as object;
  const probe: object = new Proxy(target, {
    get(_target, property) {
      isRead ||= property === key;
      return property === 'constructor' ? type : probe;
    },
  });
  transformer.instanceToPlain(probe, { enableCircularCheck: true });
  return isRead;
}
