import type { StandardSchemaV1 } from '@standard-schema/spec';
import { createInvalidInputError, toSingleLine, quoteText } from '../errors.js';
import { validateIdentifier } from '../identifier.js';
import { assertKnownFields, isRecord } from '../validation.js';
import { matchesPattern } from './event-patterns.js';
import type { JobEventInit } from './job-event.js';

/** One event type of the catalogue. */
export interface EventDefinition {
  /** Shown to tenants when they choose what to subscribe to. */
  readonly description?: string | undefined;
  /** Any Standard Schema, such as Zod's or Valibot's. Its output is what is sent. */
  readonly schema?: StandardSchemaV1 | undefined;
}

/** The event types that an application sends. */
export type EventCatalogue = Readonly<Record<string, EventDefinition>>;

const BUILT_IN_EVENTS = {
  'job.started': { description: 'A job began to run.' },
  'job.progress': { description: 'A running job made progress.' },
  'job.completed': { description: 'A job finished.' },
  'job.failed': { description: 'A job failed and will not be tried again.' },
  'job.cancelled': { description: 'A job was cancelled.' },
} as const satisfies EventCatalogue;

// An enumerable symbol key survives spreading a catalogue, and is not an event type.
const OMITS_BUILT_IN: unique symbol = Symbol('omitsBuiltInEvents');

/** Marks a catalogue that was defined with `builtIn: false`. */
export type WithoutBuiltInEvents = { readonly [OMITS_BUILT_IN]: true };

/** The options of `defineEvents`. */
export interface CatalogueOptions {
  /** `false` leaves the `job.*` types out of the catalogue. Default: `true`. */
  readonly builtIn?: boolean | undefined;
}

type BuiltInTypeOf<Catalogue> = Catalogue extends WithoutBuiltInEvents ? never : keyof typeof BUILT_IN_EVENTS;

/** The event types that a catalogue allows. */
export type EventTypeOf<Catalogue extends EventCatalogue> =
  (keyof Catalogue & string) | BuiltInTypeOf<Catalogue>;

/** The separators, quotes and brackets in a list of event types that a user entered as one string. */
const LIST_SEPARATOR = /[\s,;|"'[\]]+/;

type DataOf<Definition> = Definition extends { schema: infer Schema extends StandardSchemaV1 }
  ? StandardSchemaV1.InferInput<Schema>
  : unknown;

type EventWith<Type extends string, Data> = JobEventInit<Type, Data> &
  ({} extends Data ? unknown : { data: Data });

type UntypedEvent<Type extends string> = [Type] extends [never] ? never : JobEventInit<Type>;

/** The events that a catalogue allows. */
export type EventOf<Catalogue extends EventCatalogue> = string extends keyof Catalogue
  ? JobEventInit
  : | { [Type in keyof Catalogue & string]: EventWith<Type, DataOf<Catalogue[Type]>> }[keyof Catalogue &
        string]
    | UntypedEvent<Exclude<BuiltInTypeOf<Catalogue>, keyof Catalogue>>;

/** Declares the catalogue, keeping its types for `WebhookManager<typeof events>`. */
export function defineEvents<const Catalogue extends EventCatalogue>(
  catalogue: Catalogue,
  options: { readonly builtIn: false },
): Catalogue & WithoutBuiltInEvents;
export function defineEvents<const Catalogue extends EventCatalogue>(
  catalogue: Catalogue,
  options?: CatalogueOptions,
): Catalogue;
export function defineEvents(catalogue: EventCatalogue, options: CatalogueOptions = {}): EventCatalogue {
  const { builtIn = true } = assertKnownFields(options, ['builtIn'], 'The options of defineEvents');
  if (typeof builtIn !== 'boolean')
    throw createInvalidInputError('The options of defineEvents: builtIn must be true or false.');
  if (!isRecord(catalogue))
    throw createInvalidInputError(
      'events must be an object whose keys are event types. Create it with defineEvents({ … }).',
    );
  for (const [type, definition] of Object.entries(catalogue)) {
    const subject = `events: ${quoteText(type)}`;
    if (validateIdentifier(type, subject) !== type.trim())
      throw createInvalidInputError(`${subject} has spaces around it. Remove them.`);
    const { description = '', schema } = assertKnownFields(definition, ['description', 'schema'], subject);
    if (typeof description !== 'string')
      throw createInvalidInputError(`${subject}: description must be a string.`);
    if (
      schema !== undefined &&
      typeof (schema as StandardSchemaV1 | null)?.['~standard']?.validate !== 'function'
    ) {
      throw createInvalidInputError(
        `${subject}: schema must be a Standard Schema, such as one made with Zod or Valibot.`,
      );
    }
  }
  if (builtIn) return catalogue;
  if (Object.keys(catalogue).length === 0)
    throw createInvalidInputError('events must have at least one event type when builtIn is false.');
  return { ...catalogue, [OMITS_BUILT_IN]: true };
}

/** The built-in event types and the application's own. Without a catalogue, every type is allowed. */
export class EventTypes {
  readonly definitions: ReadonlyMap<string, EventDefinition>;
  private readonly allowsAnyType: boolean;

  constructor(catalogue: EventCatalogue | undefined) {
    this.allowsAnyType = catalogue === undefined;
    const ownEvents: EventCatalogue = defineEvents(catalogue ?? {});
    const builtInEvents = OMITS_BUILT_IN in ownEvents ? {} : BUILT_IN_EVENTS;
    this.definitions = new Map(Object.entries({ ...builtInEvents, ...ownEvents }));
  }

  validatePatterns(patterns: readonly string[]): void {
    if (this.allowsAnyType) return;
    const unknown = patterns.find((pattern) => !this.matchesKnownType(pattern));
    if (unknown !== undefined)
      throw this.createUnknownTypeError(unknown, this.suggestCorrection(unknown, 'events'));
  }

  /**
   * Throws if `pattern` is a known type in another letter case, or several types in one string. Other unknown
   * patterns pass, because an application without a catalogue has types that the module does not know.
   */
  assertNotMistyped(pattern: string, field: 'events' | 'eventType'): void {
    if (this.matchesKnownType(pattern)) return;
    const correction = this.suggestCorrection(pattern, field);
    if (correction)
      throw createInvalidInputError(`${field}: ${quoteText(pattern)} matches no event type. ${correction}`);
  }

  private matchesKnownType(pattern: string): boolean {
    return this.definitions.keys().some((type) => matchesPattern(pattern, type));
  }

  /** Returns `pattern` in the letter case of a known type that it matches when case is ignored. */
  private findKnownSpelling(pattern: string): string | undefined {
    const type = this.definitions
      .keys()
      .find((known) => matchesPattern(pattern.toLowerCase(), known.toLowerCase()));
    return type !== undefined && pattern.endsWith('*') ? `${type.slice(0, pattern.length - 1)}*` : type;
  }

  private suggestCorrection(pattern: string, field: 'events' | 'eventType'): string | undefined {
    const parts = pattern.split(LIST_SEPARATOR).filter(Boolean);
    const spellings = parts.map((part) => this.findKnownSpelling(part));
    const spelling = this.findKnownSpelling(pattern) ?? (parts.length === 1 ? spellings[0] : undefined);
    if (spelling !== undefined) return `Did you mean ${quoteText(spelling)}?`;
    // An application's own type may contain a space, so a space separates a list only next to a known type.
    if (parts.length < 2 || !(pattern.includes(',') || spellings.some(Boolean))) return undefined;
    if (field === 'eventType') return 'Use one event type or one prefix, like job.*, not a list.';
    const entries = parts.map((part, index) => quoteText(spellings[index] ?? part));
    return `Use a list with one entry for each type: [${entries.join(', ')}].`;
  }

  /** Calls `use` with the validated data, in the same tick unless the schema is asynchronous. */
  validateData<Result>(
    type: string,
    data: unknown,
    use: (data: unknown) => Promise<Result>,
  ): Promise<Result> {
    const definition = this.definitions.get(type);
    if (!definition && !this.allowsAnyType) throw this.createUnknownTypeError(type);
    if (!definition?.schema) return use(data);
    const result = definition.schema['~standard'].validate(data);
    return 'then' in result
      ? result.then((asyncResult) => use(getSchemaOutput(type, asyncResult)))
      : use(getSchemaOutput(type, result));
  }

  private createUnknownTypeError(type: string, correction?: string): Error {
    const known = this.definitions.keys().take(20).toArray().join(', ');
    const advice = [correction, `Known types include ${known}.`].filter(Boolean).join(' ');
    return createInvalidInputError(`The event type ${quoteText(type)} is not in the catalogue. ${advice}`);
  }
}

function getSchemaOutput(type: string, result: StandardSchemaV1.Result<unknown>): unknown {
  if (!result.issues) return result.value === undefined ? {} : result.value;
  const issues = result.issues.slice(0, 5).map(({ path = [], message }) => {
    const steps = path.map((step) => String(typeof step === 'object' ? step.key : step));
    return `${quoteText(['data', ...steps].join('.'))}: ${toSingleLine(message.slice(0, 200))}`;
  });
  throw createInvalidInputError(`The data of ${quoteText(type)} fails its schema. ${issues.join('; ')}`);
}
