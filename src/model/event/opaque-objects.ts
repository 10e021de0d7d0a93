import { types } from 'node:util';
import { isObservable } from 'rxjs';

/** Returns whether `value` keeps its content outside its enumerable properties, where `JSON.stringify` omits it. */
export function isOpaqueObject(value: object): boolean {
  const isLazy =
    typeof Reflect.get(value, 'then') === 'function' ||
    Symbol.asyncIterator in value ||
    (Symbol.iterator in value && typeof Reflect.get(value, 'next') === 'function') ||
    isObservable(value);
  if (isLazy || types.isRegExp(value)) return true;
  if (Object.keys(value).length > 0) return false;
  return Symbol.toStringTag in value || Symbol.iterator in value || hasHiddenState(value);
}

/** Returns whether a class of `instance` declares a getter or uses a private field. */
function hasHiddenState(instance: object): boolean {
  const prototype = Reflect.getPrototypeOf(instance);
  // The last prototype of the chain is Object.prototype, possibly of another realm.
  if (!prototype || !Reflect.getPrototypeOf(prototype)) return false;
  return (
    Object.values(Object.getOwnPropertyDescriptors(prototype)).some((descriptor) => 'get' in descriptor) ||
    String(prototype.constructor).includes('this.#') ||
    hasHiddenState(prototype)
  );
}

/** Returns the name of the type of `value`, for an error message. */
export function getTypeName(value: unknown): string {
  if (typeof value !== 'object' || value === null) return value === null ? 'null' : typeof value;
  const tag: unknown = Reflect.get(value, Symbol.toStringTag);
  return typeof tag === 'string' ? tag : Reflect.getPrototypeOf(value)?.constructor?.name || 'object';
}
