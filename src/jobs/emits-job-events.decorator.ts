import { Inject, Injectable, type OnModuleInit } from '@nestjs/common';
import { DiscoveryService } from '@nestjs/core';
import { createProgrammingError, createInvalidInputError } from '../model/errors.js';
import { assertKnownFields } from '../model/validation.js';
import type { EmitsJobEventsOptions, MaybePromise } from './emits-job-events.options.js';
import { JobEvents } from './job-events.js';
import { JobRun } from './job-run.js';

const JOB_EVENTS = Symbol('JobEvents');

/** Injects `JobEvents` into `useFactory` and `useValue` providers, for which Nest does no property injection. */
@Injectable()
export class JobEventsInjector implements OnModuleInit {
  constructor(
    private readonly discovery: DiscoveryService,
    private readonly bus: JobEvents,
  ) {}

  onModuleInit(): void {
    for (const { instance } of this.discovery.getProviders()) {
      if (typeof instance === 'object' && instance !== null && Reflect.hasMetadata(JOB_EVENTS, instance))
        Reflect.set(instance, JOB_EVENTS, this.bus);
    }
  }
}

/**
 * Decorates a job handler of a provider or controller. Emits `job.started`, then `job.completed`, `job.failed` or
 * `job.cancelled`. The decorated method returns a promise that settles with the handler's result or error.
 */
export function EmitsJobEvents<Args extends unknown[] = any[], Result = any>(
  options: NoInfer<EmitsJobEventsOptions<Args, Result>>,
): MethodDecorator {
  validateOptions(options);
  return (target, method, descriptor: PropertyDescriptor) => {
    // Property injection gives each instance the JobEvents of its own application.
    Inject(JobEvents)(target, JOB_EVENTS);
    Reflect.defineMetadata(JOB_EVENTS, true, target);
    const handler = descriptor.value as (...args: Args) => MaybePromise<Result>;
    const name = `${target.constructor.name}.${String(method)}`;

    async function runWithEvents(
      this: { [JOB_EVENTS]?: JobEvents } | undefined,
      ...args: Args
    ): Promise<Result> {
      const bus = this?.[JOB_EVENTS];
      if (bus) {
        const tenant = { tenantId: await options.tenantId(...args) };
        // A job must have an id, so `undefined` becomes a value that the event's validation rejects.
        const jobId = (await options.jobId(...args)) ?? '';
        return new JobRun(bus, options, args, tenant, jobId).execute(() => handler.apply(this, args));
      }
      throw createProgrammingError(
        `@EmitsJobEvents on ${name} needs an instance that Nest provides. List its class in providers, inject it, and call the method on that instance.`,
      );
    }

    // Nest's decorators store their metadata on the function, so it is copied to the wrapper.
    for (const key of Reflect.getOwnMetadataKeys(handler))
      Reflect.defineMetadata(key, Reflect.getOwnMetadata(key, handler), runWithEvents);
    descriptor.value = Object.defineProperties(runWithEvents, {
      name: { value: handler.name },
      length: { value: handler.length },
    });
  };
}

function validateOptions(options: unknown): void {
  const fields = assertKnownFields(options, ['tenantId', 'jobId', 'data', 'isFinal'], '@EmitsJobEvents');
  const { tenantId, jobId, data = () => {}, isFinal = () => {} } = fields;
  for (const [name, value] of Object.entries({ tenantId, jobId, data, isFinal })) {
    if (typeof value !== 'function')
      throw createInvalidInputError(
        `@EmitsJobEvents: ${name} must be a function, like jobId: (job) => job.id.`,
      );
  }
}
