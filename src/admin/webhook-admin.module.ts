import {
  Module,
  UseFilters,
  UseGuards,
  UseInterceptors,
  VERSION_NEUTRAL,
  type DynamicModule,
  type NestModule,
  type OnModuleInit,
  type Provider,
  type Type,
} from '@nestjs/common';
import { ApplicationConfig, HttpAdapterHost, ModulesContainer } from '@nestjs/core';
import { createInvalidInputError } from '../model/errors.js';
import { WebhookPortal } from '../services/webhook-portal.service.js';
import { Store } from '../store/store.js';
import { TenantContextGuard } from '../tenancy/tenant-context.guard.js';
import {
  AdminOptionsDto,
  applyFactoryOptions,
  parseAdminOptions,
  type WebhookAdminAsyncOptions,
  type PortalOptionsDto,
  type PullOptionsDto,
  type WebhookAdminOptions,
} from './admin-options.js';
import { WebhookExceptionFilter } from './filters/webhook-exception.filter.js';
import { JsonResponseInterceptor } from './interceptors/json-response.interceptor.js';
import { WebhookDeadLettersController } from './controllers/dead-letters.controller.js';
import { WebhookFiltersController } from './controllers/filters.controller.js';
import { WebhookDeliveryControlsController } from './controllers/delivery-controls.controller.js';
import { WebhookEndpointHealthController } from './controllers/endpoint-health.controller.js';
import { WebhookOperatorController } from './controllers/operator.controller.js';
import {
  WebhookPortalLinksController,
  WebhookPortalSessionController,
} from './controllers/portal.controller.js';
import { WebhookPortalViewsController } from './controllers/portal-views.controller.js';
import { WebhookPullController } from './controllers/pull.controller.js';
import { WebhookRegistrationsController } from './controllers/registrations.controller.js';
import { WebhookEventsController } from './controllers/events.controller.js';
import { WebhookReportsController } from './controllers/reports.controller.js';
import { EventTypeInputGuard } from './guards/event-type-input.guard.js';
import { mountController } from './mount-controller.js';
import { IncludeInSwagger, ExcludeFromSwagger } from './openapi/swagger-metadata.js';
import { registerExpressErrorHandler } from './platform/express.js';
import { adaptFastifyRoutes } from './platform/fastify.js';
import { PortalLinkGuard } from './guards/portal-link.guard.js';
import { PullTokenGuard } from './guards/pull-token.guard.js';
import { WebhookPortalPageController } from './portal/portal-page.controller.js';
import { RoutePathResolver } from './route-path-resolver.js';
import { ViewerUrlMaskInterceptor } from './interceptors/viewer-url-mask.interceptor.js';

/** Served both to the application's users and, under `portal/api`, to the holders of portal links. */
const SHARED_CONTROLLERS = [
  WebhookRegistrationsController,
  WebhookFiltersController,
  WebhookDeadLettersController,
  WebhookDeliveryControlsController,
  WebhookReportsController,
  WebhookEventsController,
  WebhookEndpointHealthController,
];

// A result passes through the interceptors from last to first, so it is masked before it is sent.
const RESPONSE_DECORATORS = [
  UseInterceptors(JsonResponseInterceptor, ViewerUrlMaskInterceptor),
  UseFilters(WebhookExceptionFilter),
];
/** The paths under which a route takes a body or an id. */
const INPUT_PATHS = [
  'registrations',
  'dead-letters',
  'deliveries',
  'events',
  'filters',
  'replays',
  'portal-links',
];

const PORTAL_PROVIDER: Provider = {
  provide: WebhookPortal,
  inject: [Store, RoutePathResolver, AdminOptionsDto],
  useFactory: (store: Store, paths: RoutePathResolver, { path, portal }: AdminOptionsDto) =>
    new WebhookPortal(store, (tenantId) => {
      const [pagePath = ''] = paths.resolvePaths(`${path}/portal`, VERSION_NEUTRAL);
      if (tenantId === undefined && pagePath.includes(':tenantId')) {
        throw createInvalidInputError(
          'The operator console covers all tenants, so it needs a WebhookAdminModule path without :tenantId.',
        );
      }
      return (
        ((portal && portal.baseUrl) || '') +
        pagePath.replaceAll(':tenantId', encodeURIComponent(tenantId ?? ''))
      );
    }),
};

/** The HTTP API for registrations, dead letters and history, and the customers' portal. It needs `WebhookModule`. */
@Module({
  providers: [
    {
      provide: RoutePathResolver,
      inject: [ApplicationConfig, ModulesContainer],
      useFactory: (config: ApplicationConfig, modules: ModulesContainer) =>
        new RoutePathResolver(config, modules, WebhookAdminModule),
    },
  ],
})
export class WebhookAdminModule implements NestModule, OnModuleInit {
  /** @internal */
  constructor(
    private readonly adapterHost: HttpAdapterHost,
    private readonly paths: RoutePathResolver,
    private readonly options: AdminOptionsDto,
  ) {}

  /** Mounts the routes. Every request is rejected unless `resolvePrincipal` returns a principal for it. */
  static register(options: WebhookAdminOptions = {}): DynamicModule {
    const parsed = parseAdminOptions(options);
    return createDynamicModule(parsed, { provide: AdminOptionsDto, useValue: parsed });
  }

  /** Like `register`, with `portal.baseUrl` and the portal's branding from a factory that can inject other providers. */
  static registerAsync({ inject = [], useFactory, ...options }: WebhookAdminAsyncOptions): DynamicModule {
    if (typeof useFactory !== 'function')
      throw createInvalidInputError('WebhookAdminModule.registerAsync: useFactory must be a function.');
    return createDynamicModule(parseAdminOptions(options), {
      provide: AdminOptionsDto,
      inject,
      useFactory: async (...providers: unknown[]) =>
        applyFactoryOptions(options, await useFactory(...providers)),
    });
  }

  /** Nest calls this before it adds any route. */
  configure(): void {
    if (this.adapterHost.httpAdapter.getType() === 'fastify')
      adaptFastifyRoutes(this.adapterHost.httpAdapter);
  }

  /** Nest calls this after it has added the routes, and also in an application that serves no HTTP. */
  onModuleInit(): void {
    if (this.adapterHost.httpAdapter?.getType() !== 'express') return;
    const { path } = this.options;
    registerExpressErrorHandler(this.adapterHost.httpAdapter, [
      ...INPUT_PATHS.flatMap((name) => this.paths.resolvePaths(`${path}/${name}`)),
      ...this.paths.resolvePaths(`${path}/portal/api`, VERSION_NEUTRAL),
      ...(this.options.pull ? this.paths.resolvePaths(`${path}/pull`, VERSION_NEUTRAL) : []),
    ]);
  }
}

function createDynamicModule(options: AdminOptionsDto, optionsProvider: Provider): DynamicModule {
  const { path, portal, pull, imports } = options;
  const portalProviders = portal ? [PORTAL_PROVIDER] : [];
  return {
    module: WebhookAdminModule,
    global: true,
    imports,
    controllers: [
      ...createAdminControllers(options),
      ...(portal ? createPortalControllers(path, portal) : []),
      ...(pull ? [createPullController(path, pull)] : []),
    ],
    providers: [optionsProvider, ...portalProviders],
    exports: portalProviders,
  };
}

function createAdminControllers({ path, guards, portal }: AdminOptionsDto): Type[] {
  const classDecorators = [
    UseGuards(...guards, TenantContextGuard, EventTypeInputGuard),
    ...RESPONSE_DECORATORS,
    IncludeInSwagger(path),
  ];
  return [...SHARED_CONTROLLERS, ...(portal ? [WebhookPortalLinksController] : [])].map((controller) =>
    mountController(controller, { path, classDecorators }),
  );
}

function createPortalControllers(path: string, { decorators }: PortalOptionsDto): Type[] {
  // A browser that opens a link sends no version.
  const common = { version: VERSION_NEUTRAL, routeDecorators: decorators } as const;
  const classDecorators = [
    UseGuards(PortalLinkGuard, EventTypeInputGuard),
    ...RESPONSE_DECORATORS,
    ExcludeFromSwagger(),
  ];
  return [
    ...[
      ...SHARED_CONTROLLERS,
      WebhookPortalViewsController,
      WebhookPortalSessionController,
      WebhookOperatorController,
    ].map((controller) =>
      mountController(controller, { ...common, path: `${path}/portal/api`, classDecorators }),
    ),
    mountController(WebhookPortalPageController, {
      ...common,
      path,
      classDecorators: [ExcludeFromSwagger()],
    }),
  ];
}

function createPullController(path: string, { decorators }: PullOptionsDto): Type {
  return mountController(WebhookPullController, {
    path,
    // A consumer's URL must not change with the version of the application's own API.
    version: VERSION_NEUTRAL,
    routeDecorators: decorators,
    classDecorators: [
      UseGuards(PullTokenGuard),
      UseInterceptors(JsonResponseInterceptor),
      UseFilters(WebhookExceptionFilter),
      IncludeInSwagger(path),
    ],
  });
}
