import { Injectable } from '@nestjs/common';
import { DeliveryEngine } from '../engine/delivery-engine.js';
import { createInvalidInputError, validateField, WebhookError } from '../model/errors.js';
import { serializeData } from '../model/event/event-data.js';
import { toJobEvent, type JobEventInit } from '../model/event/job-event.js';
import { Field } from '../model/field.decorator.js';
import { IsEventFilter, type EventFilter } from '../model/filter/event-filter.js';
import { ResolvedWebhookOptions } from '../model/resolved-options.js';
import { IDENTIFIER_SCHEMA, isRecord, parseDto, ValidateWith } from '../model/validation.js';

export class FilterTestDto {
  @ValidateWith(isRecord, 'must be an object, like { "data.region": "eu" }')
  @IsEventFilter()
  @Field({ isRequired: true })
  filter!: EventFilter;

  @ValidateWith(isRecord, 'must be an object, like { "type": "job.completed", "data": {} }', {
    type: 'object',
    properties: { type: IDENTIFIER_SCHEMA, jobId: { ...IDENTIFIER_SCHEMA, nullable: true }, data: {} },
    required: ['type'],
  })
  @Field({
    isRequired: true,
    description: 'The sample event, with its data as an endpoint would receive it.',
  })
  event!: JobEventInit;
}

/** Evaluates a filter on a sample event with the code that routes real events. It stores and sends nothing. */
@Injectable()
export class FilterTestService {
  constructor(
    private readonly options: ResolvedWebhookOptions,
    private readonly engine: DeliveryEngine,
  ) {}

  async testFilter(tenantId: string, input: unknown): Promise<boolean> {
    const { filter, event } = parseDto(FilterTestDto, input, 'The filter test');
    const sample = validateField('event', 'The filter test: event', () => {
      const { type, jobId, data } = toJobEvent(event);
      return { type, jobId: jobId ?? null, data: this.serializeSample(data) };
    });
    return this.engine.matchFilter(tenantId, filter, sample);
  }

  private serializeSample(data: unknown): Uint8Array {
    try {
      return serializeData(data, this.options.maxPayloadBytes);
    } catch (error) {
      // The sample comes from an HTTP client, so data that is too large or too deep is the client's error.
      throw error instanceof WebhookError ? createInvalidInputError(error.message) : error;
    }
  }
}
