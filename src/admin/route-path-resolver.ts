import { RequestMethod, type Type } from '@nestjs/common';
import { MODULE_PATH } from '@nestjs/common/constants.js';
import type { VersionValue } from '@nestjs/common/interfaces';
import type { ApplicationConfig, ModulesContainer } from '@nestjs/core';
import { RoutePathFactory } from '@nestjs/core/router/route-path-factory.js';

/** Computes the paths of a module's controllers. Call it after boot: the global prefix is set after providers are created. */
export class RoutePathResolver {
  constructor(
    private readonly config: ApplicationConfig,
    private readonly modules: ModulesContainer,
    private readonly module: Type,
  ) {}

  /** Returns a controller's paths with the global prefix, URI versions and the application's `RouterModule` applied. */
  resolvePaths(ctrlPath: string, version?: VersionValue): string[] {
    const versioningOptions = this.config.getVersioning();
    const metadata = {
      ctrlPath,
      modulePath: Reflect.getMetadata(MODULE_PATH + this.modules.applicationId, this.module) as
        string | undefined,
      globalPrefix: this.config.getGlobalPrefix(),
      controllerVersion: version ?? versioningOptions?.defaultVersion,
      versioningOptions,
    } as const;
    return new RoutePathFactory(this.config).create(metadata, RequestMethod.GET);
  }
}
