import { Injectable } from '@nestjs/common';
import { LRUCache } from 'lru-cache';
import { ResolvedWebhookOptions } from '../../model/resolved-options.js';
import { RequestBuilder } from '../../request/request-builder.js';
import { decodeRegistration, decodeSettings, type StoredSettings } from '../../store/registration-codec.js';
import type { StoredEndpoint } from '../../store/types.js';

/** A decoded registration, as it was read for one batch or claim. */
export interface Endpoint {
  readonly registration: StoredEndpoint;
  readonly settings: StoredSettings;
  /** Throws if the secrets cannot be decrypted. It is lazy, because that error must not prevent storing an event. */
  readonly getRequestBuilder: () => RequestBuilder;
}

/** Registrations are always read from the store. This cache only avoids parsing and decrypting an unchanged one again. */
@Injectable()
export class EndpointCache {
  private readonly endpointsByKey = new LRUCache<number, Endpoint>({
    maxSize: 32 * 2 ** 20,
    sizeCalculation: ({ registration: { url, settings, secrets } }) =>
      2048 + 4 * (url.length + settings.length + secrets.length),
  });

  constructor(private readonly options: ResolvedWebhookOptions) {}

  getOrDecode(registration: StoredEndpoint): Endpoint {
    const cached = this.endpointsByKey.get(registration.key);
    if (
      cached?.registration.secrets === registration.secrets &&
      cached.registration.settings === registration.settings &&
      cached.registration.url === registration.url
    )
      return { registration, settings: cached.settings, getRequestBuilder: cached.getRequestBuilder };
    let builder: RequestBuilder | undefined;
    const endpoint: Endpoint = {
      registration,
      settings: decodeSettings(registration),
      getRequestBuilder: () =>
        (builder ??= new RequestBuilder(decodeRegistration(registration), this.options)),
    };
    this.endpointsByKey.set(registration.key, endpoint);
    return endpoint;
  }
}
