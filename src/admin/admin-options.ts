import type { CanActivate, FactoryProvider, ModuleMetadata, Type } from '@nestjs/common';
import { createInvalidInputError } from '../model/errors.js';
import {
  assertKnownFields,
  isRecord,
  IsOptionalNonNull,
  parseOptions,
  ValidateWith,
  coerceBoolean,
  type Transformer,
} from '../model/validation.js';
import { PortalBrandingDto, type PortalBranding } from './portal/branding-options.js';

/** How the portal is mounted and branded. */
export interface PortalOptions extends PortalBranding {
  /** Applied to the portal's routes only, such as the application's `Public()` that exempts them from its global guard. */
  decorators?: readonly MethodDecorator[] | undefined;
  /** The URL at which browsers reach the application, like `https://app.example.com`. Without it, a link's `url` is a path. */
  baseUrl?: string | undefined;
}

/** How the pull routes are mounted. */
export interface PullOptions {
  /** Applied to the pull routes only, such as the application's `Public()` that exempts them from its global guard. */
  decorators?: readonly MethodDecorator[] | undefined;
}

/** The options of `WebhookAdminModule.register`. */
export interface WebhookAdminOptions {
  /** Where the routes are mounted, below the global prefix. Default: `webhooks`. */
  path?: string | undefined;
  /** The application's authentication guards. They run before `TenantContextGuard`, and not on the portal's or the pull routes. */
  guards?: readonly (Type<CanActivate> | CanActivate)[] | undefined;
  /** The modules that export the providers that `guards` inject. */
  imports?: ModuleMetadata['imports'];
  /** Mounts the customers' web page at `/portal`. Default: `false`. */
  portal?: boolean | PortalOptions | undefined;
  /** Mounts the routes at `/pull`, with which consumers receive the deliveries of pull registrations. Default: `false`. */
  pull?: boolean | PullOptions | undefined;
}

/**
 * The options that `useFactory` can return. Nest needs the other options before it creates providers, because they
 * decide which routes exist.
 */
export interface WebhookAdminFactoryOptions {
  portal?: Omit<PortalOptions, 'decorators'> | undefined;
}

/** The options of `WebhookAdminModule.registerAsync`. `imports` also supplies the providers in `inject`. */
export interface WebhookAdminAsyncOptions extends WebhookAdminOptions, Pick<FactoryProvider, 'inject'> {
  useFactory: (...providers: any[]) => WebhookAdminFactoryOptions | Promise<WebhookAdminFactoryOptions>;
}

const SUBJECT = 'WebhookAdminModule.register';
const PLAIN_SEGMENT = /^(?!\.+$)[\w.~-]+$/;

const isArrayOf = (isItem: (item: unknown) => boolean) => (value: unknown) =>
  Array.isArray(value) && value.every(isItem);

function isGuard(guard: unknown): boolean {
  // A class may define canActivate as an instance field, which is not on its prototype.
  return typeof guard === 'function'
    ? guard.prototype !== undefined
    : typeof (guard as CanActivate | null)?.canActivate === 'function';
}

const IsDecoratorList = (): PropertyDecorator =>
  ValidateWith(
    isArrayOf((item) => typeof item === 'function'),
    'must be an array of decorators, like [Public()]',
  );

export class PullOptionsDto {
  @IsDecoratorList() decorators: readonly MethodDecorator[] = [];
}

export class PortalOptionsDto extends PortalBrandingDto {
  @IsDecoratorList() decorators: readonly MethodDecorator[] = [];
  @IsOptionalNonNull() @ValidateWith(Boolean, 'cannot be null') baseUrl?: string;
}

export class AdminOptionsDto {
  @ValidateWith((value) => typeof value === 'string', 'must be a string, like "webhooks"')
  path: string = 'webhooks';
  @ValidateWith(isArrayOf(isGuard), 'must be an array of guard classes or instances')
  guards: readonly (Type<CanActivate> | CanActivate)[] = [];
  @ValidateWith(isArrayOf(Boolean), 'must be an array of modules')
  imports: NonNullable<ModuleMetadata['imports']> = [];
  @ValidateWith(
    (value) => value === false || isRecord(value),
    'must be true, false or { decorators, baseUrl }',
  )
  portal: PortalOptionsDto | false = false;
  @ValidateWith((value) => value === false || isRecord(value), 'must be true, false or { decorators }')
  pull: PullOptionsDto | false = false;
}

const normalizePath: Transformer = (value, subject) => {
  if (typeof value !== 'string') return value;
  const segments = value.trim().split('/').filter(Boolean);
  if (segments.every((segment) => PLAIN_SEGMENT.test(segment) || segment === ':tenantId'))
    return segments.join('/');
  throw createInvalidInputError(
    `${subject} may contain letters, digits, "-", "_", ".", "~" and "/", and the parameter :tenantId, like "admin/webhooks".`,
  );
};

const normalizeBaseUrl: Transformer = (value, subject) => {
  const url = typeof value === 'string' ? URL.parse(value.trim()) : null;
  if (url && /^https?:$/.test(url.protocol) && url.href === url.origin + url.pathname)
    return url.href.replace(/\/+$/, '');
  throw createInvalidInputError(
    `${subject} must be an http or https URL with no query, like https://app.example.com.`,
  );
};

/** Returns a transformer for an option that is `false`, `true` for the defaults of `dtoClass`, or an object. */
function createFeatureParser<Dto extends object>(
  dtoClass: new () => Dto,
  transformers?: { [Name in keyof Dto]?: Transformer },
): Transformer {
  return (input, subject) => {
    const value = coerceBoolean(input, subject);
    return value === true || isRecord(value)
      ? parseOptions(dtoClass, value === true ? {} : value, subject, transformers)
      : value;
  };
}

export function parseAdminOptions(options: unknown): AdminOptionsDto {
  // An empty path is a valid value: it mounts the routes at the root.
  return parseOptions(
    AdminOptionsDto,
    options,
    SUBJECT,
    {
      path: normalizePath,
      portal: createFeatureParser(PortalOptionsDto, { baseUrl: normalizeBaseUrl }),
      pull: createFeatureParser(PullOptionsDto),
    },
    ['path'],
  );
}

/** Validates the result of `useFactory`, and returns `options` with that result applied. */
export function applyFactoryOptions(options: WebhookAdminOptions, factoryResult: unknown): AdminOptionsDto {
  const subject = 'The result of WebhookAdminModule.registerAsync useFactory';
  const { portal } = assertKnownFields(factoryResult, ['portal'], subject);
  if (portal === undefined) return parseAdminOptions(options);
  const staticPortal = parseAdminOptions(options).portal;
  if (!staticPortal)
    throw createInvalidInputError(
      `${subject} has portal options, but the portal is disabled. Pass portal: true beside useFactory.`,
    );
  const factoryFields = ['baseUrl', ...Object.keys(new PortalBrandingDto())];
  const overrides = Object.entries(assertKnownFields(portal, factoryFields, `${subject}: portal`)).filter(
    ([, value]) => value !== undefined,
  );
  return parseAdminOptions({
    ...options,
    portal: Object.fromEntries([...Object.entries(staticPortal), ...overrides]),
  });
}
