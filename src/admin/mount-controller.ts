import { posix } from 'node:path';
import { Controller, type Type } from '@nestjs/common';
import { METHOD_METADATA, PATH_METADATA } from '@nestjs/common/constants.js';
import type { VersionValue } from '@nestjs/common/interfaces';
import { MetadataScanner } from '@nestjs/core';
import { createInvalidInputError } from '../model/errors.js';

/** The path of a mounted controller, and the decorators to apply to it. */
export interface MountOptions {
  readonly path: string;
  readonly version?: VersionValue;
  readonly classDecorators: readonly ClassDecorator[];
  readonly routeDecorators?: readonly MethodDecorator[];
}

type Handler = (this: unknown, ...args: unknown[]) => unknown;

// Nest's own metadata, such as __guards__, would be applied twice if it were copied to the class.
const NEST_KEY = /^__\w+__$/;

/** Returns a subclass of `controller` at another path. `controller` is not modified, so it can be mounted several times. */
export function mountController(
  controller: Type,
  { path, version, classDecorators, routeDecorators = [] }: MountOptions,
): Type {
  const mounted: Type = Object.defineProperty(class extends controller {}, 'name', {
    value: controller.name,
  });
  const ownPath = Reflect.getMetadata(PATH_METADATA, controller) as string;
  Controller({ path: posix.join('/', path, ownPath), version })(mounted);
  for (const decorate of classDecorators) decorate(mounted);
  if (routeDecorators.length > 0) {
    for (const name of new MetadataScanner().getAllMethodNames(controller.prototype as object))
      decorateRoute(mounted, name, routeDecorators);
  }
  return mounted;
}

/**
 * Applies `decorators` to a wrapper of the inherited handler. Route metadata is stored on the function, which every
 * mount of the controller shares.
 */
function decorateRoute(mounted: Type, name: string, decorators: readonly MethodDecorator[]): void {
  const prototype = mounted.prototype as Record<string, Handler>;
  const inherited = prototype[name]!;
  if (!Reflect.hasMetadata(METHOD_METADATA, inherited)) return;
  const wrapper: Handler = function (...args) {
    return inherited.apply(this, args);
  };
  Object.defineProperty(wrapper, 'name', { value: name });
  copyMetadata(inherited, wrapper, () => true);
  const descriptor = { value: wrapper, writable: true, configurable: true };
  const decorated: unknown = Reflect.decorate([...decorators], prototype, name, descriptor);
  if (typeof decorated !== 'object')
    throw createInvalidInputError(
      'The decorators option contains a decorator factory that was not called. Write Public(), not Public.',
    );
  Object.defineProperty(prototype, name, decorated as PropertyDescriptor);
  // The application's guard may read its metadata from the handler or from the class.
  copyMetadata(
    wrapper,
    mounted,
    (key) => !Reflect.hasMetadata(key, inherited) && !NEST_KEY.test(String(key)),
  );
}

function copyMetadata(from: object, to: object, shouldCopy: (key: unknown) => boolean): void {
  for (const key of Reflect.getOwnMetadataKeys(from).filter(shouldCopy))
    Reflect.defineMetadata(key, Reflect.getMetadata(key, from), to);
}
