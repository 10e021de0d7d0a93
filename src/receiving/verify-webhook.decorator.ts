import {
  Dependencies,
  mixin,
  UnauthorizedException,
  UseGuards,
  type CanActivate,
  type ExecutionContext,
  type InjectionToken,
} from '@nestjs/common';
import {
  assertStandardSecrets,
  parseSettings,
  type VerifySettings,
  type WebhookSecrets,
} from '../signing/verify-options.js';
import { verifyWebhook, verifyWebhookSignature, WebhookVerificationError } from '../signing/verify.js';
import { getMediaType, isJsonMediaType, readRawBody, type RawRequest } from './raw-body.js';

type SecretLookupResult = WebhookSecrets | null | undefined;

/** Returns the secret for a request. It also receives the providers in `inject`. `undefined` or `null` rejects the request. */
export type SecretResolver = (
  request: any,
  ...injected: any[]
) => SecretLookupResult | Promise<SecretLookupResult>;

/** The options of `@VerifyWebhook()`. */
export interface VerifyWebhookOptions extends Omit<VerifySettings, 'secret' | 'publicKey'> {
  /** Required unless `publicKey` is set. */
  secret?: WebhookSecrets | SecretResolver | undefined;
  /** The endpoint's `whpk_` key for the `ed25519` scheme. */
  publicKey?: WebhookSecrets | SecretResolver | undefined;
  /** The media type of a format whose body is not JSON. Default: `application/json` and every `+json` type. */
  contentType?: string | undefined;
  /** Providers to pass to the `secret` and `publicKey` functions after the request. */
  inject?: readonly InjectionToken[] | undefined;
}

const PLACEHOLDER_PUBLIC_KEY = `whpk_${'A'.repeat(43)}=`;

/** Guards a receiver's controller or route: responds with 401 unless the signature and timestamp are valid. Requires `rawBody: true`. */
export function VerifyWebhook(options: VerifyWebhookOptions): MethodDecorator & ClassDecorator {
  if (!options?.secret && !options?.publicKey) {
    throw new TypeError(
      '@VerifyWebhook({ secret }) was given no secret. If it is not loaded yet, pass a function: secret: () => process.env.WEBHOOK_SECRET.',
    );
  }
  const { secret, publicKey, contentType, inject = [], ...settings } = options;
  const expectedMediaType = contentType === undefined ? undefined : getMediaType(contentType);
  // Validate the settings now, so that an invalid one fails at startup instead of on the first request.
  assertStandardSecrets(
    parseSettings({
      ...settings,
      secret: typeof secret === 'function' ? 'placeholder' : secret,
      publicKey: typeof publicKey === 'function' ? PLACEHOLDER_PUBLIC_KEY : publicKey,
    }),
  );

  @Dependencies(...inject)
  class VerifyWebhookGuard implements CanActivate {
    private readonly injected: unknown[];

    constructor(...injected: unknown[]) {
      this.injected = injected;
    }

    async canActivate(context: ExecutionContext): Promise<boolean> {
      const request = context.switchToHttp().getRequest<RawRequest>();
      // Content-Type is not signed, so a request must not choose the parser of its body.
      const mediaType = getMediaType(request.headers['content-type'] ?? '');
      const isJson = isJsonMediaType(mediaType);
      const isAccepted = expectedMediaType === undefined ? isJson : mediaType === expectedMediaType;
      const { body, isParsed } = (isAccepted && (await readRawBody(request))) || {};
      if (!body)
        throw createUnauthorizedException(
          'invalid_json',
          `The request has no ${expectedMediaType ?? 'application/json'} body.`,
        );
      const keys = {
        secret: await this.resolveKeys(secret, request),
        publicKey: await this.resolveKeys(publicKey, request),
      };
      if (!keys.secret?.length && !keys.publicKey?.length)
        throw createUnauthorizedException('unknown_sender', 'No secret is known for this request.');
      try {
        const payload = (isJson ? verifyWebhook : verifyWebhookSignature)({
          ...settings,
          ...keys,
          body,
          headers: request.headers,
        });
        if (!isParsed) request.body = isJson ? payload : body;
        return true;
      } catch (error) {
        throw error instanceof WebhookVerificationError
          ? createUnauthorizedException(error.reason, error.message)
          : error;
      }
    }

    private async resolveKeys(
      source: VerifyWebhookOptions['secret'],
      request: RawRequest,
    ): Promise<WebhookSecrets | undefined> {
      return (typeof source === 'function' ? await source(request, ...this.injected) : source) ?? undefined;
    }
  }
  return UseGuards(mixin(VerifyWebhookGuard));
}

function createUnauthorizedException(code: string, message: string): UnauthorizedException {
  return new UnauthorizedException({ statusCode: 401, code, message });
}
