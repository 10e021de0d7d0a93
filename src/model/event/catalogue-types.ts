import type { StandardSchemaV1 } from '@standard-schema/spec';
import type { WebhookBody } from '../../signing/body.js';
import type { EventCatalogue, EventTypeOf } from './event-catalogue.js';

type Prefix<Pattern> = Pattern extends `${infer Text}*` ? `${Text}${string}` : Pattern;

/**
 * `Pattern` if it matches a type of the catalogue, and otherwise the catalogue's types, which the compiler's error then
 * lists. A pattern of type `string`, such as one from a request, is checked only at run time.
 */
type CheckedPattern<Catalogue extends EventCatalogue, Pattern extends string> = string extends
  Pattern | keyof Catalogue
  ? Pattern
  : Pattern extends unknown
    ? [Extract<EventTypeOf<Catalogue>, Prefix<Pattern> | Pattern>] extends [never]
      ? EventTypeOf<Catalogue>
      : Pattern
    : never;

/** `Input`, with the literals in its `events` checked against the catalogue. */
export type WithCheckedEvents<Input, Catalogue extends EventCatalogue, Pattern extends string> = Input & {
  events?: readonly CheckedPattern<Catalogue, Pattern>[] | null | undefined;
};

/** `Query`, with a literal `eventType` checked against the catalogue. */
export type WithCheckedEventType<Query, Catalogue extends EventCatalogue, Pattern extends string> = Query & {
  eventType?: CheckedPattern<Catalogue, Pattern> | undefined;
};

/** The type of a value after it has been serialized as event data and parsed again. */
type Serialized<Value> = unknown extends Value
  ? Value
  : Value extends { toJSON(): infer Json }
    ? Json
    : Value extends ReadonlySet<infer Element>
      ? Serialized<Element>[]
      : Value extends ReadonlyMap<unknown, infer Entry>
        ? Record<string, Serialized<Entry>>
        : Value extends object
          ? { [Key in keyof Value]: Serialized<Value[Key]> }
          : Value;

type SentData<Catalogue, Type extends string> =
  Catalogue extends Record<Type, { schema: infer Schema extends StandardSchemaV1 }>
    ? Serialized<StandardSchemaV1.InferOutput<Schema>>
    : unknown;

type TypedBody<Catalogue, Type extends string> = Type extends unknown
  ? WebhookBody<SentData<Catalogue, Type>> & { event_type: Type }
  : never;

/** The default format's bodies for a catalogue. Comparing `event_type` narrows `data` to that schema's output. */
export type WebhookBodyOf<Catalogue extends EventCatalogue> = string extends keyof Catalogue
  ? WebhookBody
  : TypedBody<Catalogue, EventTypeOf<Catalogue> | 'webhook.test'>;
