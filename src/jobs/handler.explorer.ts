import { Injectable, Logger, type OnModuleInit } from '@nestjs/common';
import { DiscoveryService, MetadataScanner } from '@nestjs/core';
import { createInvalidInputError, getErrorMessage } from '../model/errors.js';
import { matchesAnyPattern } from '../model/event/event-patterns.js';

const CHANNELS = {
  OnJobEvent: Symbol('OnJobEvent'),
  OnWebhookAlert: Symbol('OnWebhookAlert'),
};
type Channel = keyof typeof CHANNELS;

interface Handler {
  readonly channel: Channel;
  readonly name: string;
  readonly patterns: readonly string[];
  readonly call: (...args: unknown[]) => unknown;
}

/** Marks a method as a handler. The metadata is on the prototype, so it survives a decorator that replaces the method. */
export function createHandlerDecorator(channel: Channel, patterns: readonly string[]): MethodDecorator {
  return (target, method) => {
    const existingPatterns = (Reflect.getOwnMetadata(CHANNELS[channel], target, method) ?? []) as string[];
    const allPatterns = [...existingPatterns, ...(patterns.length > 0 ? patterns : ['*'])];
    Reflect.defineMetadata(CHANNELS[channel], allPatterns, target, method);
  };
}

/** Discovers and calls the application's `@OnJobEvent` and `@OnWebhookAlert` methods. */
@Injectable()
export class HandlerExplorer implements OnModuleInit {
  private readonly logger = new Logger('Webhooks');
  private handlers: Handler[] | undefined;

  constructor(
    private readonly discovery: DiscoveryService,
    private readonly scanner: MetadataScanner,
  ) {}

  onModuleInit(): void {
    this.handlers = this.discoverHandlers();
  }

  hasHandler(channel: Channel, topic: string): boolean {
    return this.listMatchingHandlers(channel, topic).length > 0;
  }

  /** Calls the handlers that match `topic` concurrently, and resolves with whether all succeeded. Their errors are logged. */
  async runHandlers(channel: Channel, topic: string, ...args: unknown[]): Promise<boolean> {
    let hasSucceeded = true;
    await Promise.all(
      this.listMatchingHandlers(channel, topic).map(async ({ name, call }) => {
        try {
          await call(...args);
        } catch (error) {
          hasSucceeded = false;
          const stack = Error.isError(error) ? error.stack : undefined;
          this.logger.error(
            `The @${channel} handler ${name} failed on ${topic}: ${getErrorMessage(error)}`,
            stack,
          );
        }
      }),
    );
    return hasSucceeded;
  }

  private listMatchingHandlers(channel: Channel, topic: string): Handler[] {
    // Another module's onModuleInit may emit before this provider's has run.
    this.handlers ??= this.discoverHandlers();
    return this.handlers.filter(
      (handler) => handler.channel === channel && matchesAnyPattern(handler.patterns, topic),
    );
  }

  private discoverHandlers(): Handler[] {
    const wrappers = [...this.discovery.getProviders(), ...this.discovery.getControllers()];
    const visitedInstances = new Set<unknown>();
    return wrappers.flatMap((wrapper) => {
      const instance: unknown = wrapper.instance;
      if (typeof instance !== 'object' || instance === null || visitedInstances.has(instance)) return [];
      visitedInstances.add(instance);
      const handlers = this.listInstanceHandlers(instance);
      const [first] = handlers;
      if (!first || (wrapper.isDependencyTreeStatic() && !wrapper.isTransient)) return handlers;
      throw createInvalidInputError(
        `@${first.channel} on ${first.name} needs a singleton, but its class is request-scoped or transient, or injects a request-scoped provider. Move the method to another provider.`,
      );
    });
  }

  private listInstanceHandlers(instance: object): Handler[] {
    const methods = this.scanner.getAllMethodNames(Object.getPrototypeOf(instance) as object | null);
    return methods.flatMap((method) =>
      (Object.keys(CHANNELS) as Channel[]).flatMap((channel) => {
        const patterns = Reflect.getMetadata(CHANNELS[channel], instance, method) as string[] | undefined;
        if (!patterns) return [];
        // Looked up at each call, so that a test's spy on the method is used.
        const call = (...args: unknown[]): unknown =>
          Reflect.apply(Reflect.get(instance, method), instance, args);
        return { channel, name: `${instance.constructor.name}.${method}`, patterns, call };
      }),
    );
  }
}
