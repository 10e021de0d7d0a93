import { Injectable } from '@nestjs/common';
import { describeEventTypes, type EventTypeDescription } from '../model/event/event-descriptions.js';
import {
  buildWebhooksDocument,
  type WebhooksDocument,
  type WebhooksDocumentInfo,
} from '../model/event/webhooks-document.js';
import { describeFormat, type FormatDescription } from '../model/format/format-description.js';
import { ResolvedWebhookOptions } from '../model/resolved-options.js';

/** Describes the event catalogue for the application's customers. */
@Injectable()
export class WebhookCatalogue {
  private descriptions: EventTypeDescription[] | undefined;
  private formatDescriptions: FormatDescription[] | undefined;

  constructor(private readonly options: ResolvedWebhookOptions) {}

  /** The built-in types and the catalogue's, each with the JSON Schema of its `data`. */
  eventTypes(): EventTypeDescription[] {
    this.descriptions ??= describeEventTypes(this.options.eventTypes);
    return structuredClone(this.descriptions);
  }

  /** The built-in formats and the application's, each with its headers and signatures. */
  listFormats(): FormatDescription[] {
    const { formats, headerPrefix } = this.options;
    this.formatDescriptions ??= formats
      .listFormats()
      .map((format) => describeFormat(format, format === formats.defaultFormat, headerPrefix));
    return structuredClone(this.formatDescriptions);
  }

  /** An OpenAPI 3.1 document whose `webhooks` are the requests that a receiver of `info.format` gets. */
  toOpenApi(info: WebhooksDocumentInfo = {}): WebhooksDocument {
    return buildWebhooksDocument(this.eventTypes(), this.options, info);
  }
}
