import { Controller, RequestMethod, Res, SetMetadata, UseGuards, type CanActivate } from '@nestjs/common';
import { HTTP_CODE_METADATA, METHOD_METADATA } from '@nestjs/common/constants.js';
import { createInvalidInputError, quoteText } from '../../model/errors.js';
import { getHttpRequest } from '../../tenancy/auth-context.js';
import { SwaggerOperation, type OperationOptions } from '../openapi/swagger-metadata.js';
import { API_ROUTE_FLAG, FASTIFY_ROUTE_CONFIG } from '../platform/fastify.js';
import { getRouteDtos, type RouteDtos } from './parameter.decorators.js';
import { getBodyFields, getQueryFields, type Fields } from './request-fields.js';

const OPERATION_METADATA = Symbol('ApiOperation');

/** Describes a route in the OpenAPI document. Its parameters come from the DTOs of `@QueryParams` and `@JsonBody`. */
export function ApiOperation(options: OperationOptions): MethodDecorator {
  return SetMetadata(OPERATION_METADATA, options);
}

/** `@Controller`, and the behaviour that every `@ApiOperation` route of the class shares. */
export function ApiController(path = ''): ClassDecorator {
  return (controller) => {
    Controller(path)(controller);
    const prototype = controller.prototype as object;
    for (const [name, descriptor] of Object.entries(Object.getOwnPropertyDescriptors(prototype))) {
      const handler = descriptor.value as () => unknown;
      const options = Reflect.getMetadata(OPERATION_METADATA, handler) as OperationOptions | undefined;
      if (!options) continue;
      const method = RequestMethod[Reflect.getMetadata(METHOD_METADATA, handler) as RequestMethod];
      const status =
        (Reflect.getMetadata(HTTP_CODE_METADATA, handler) as number | undefined) ??
        (method === 'POST' ? 201 : 200);
      const dtos = getRouteDtos(prototype, name);
      UseGuards(createUnknownParameterGuard(dtos))(prototype, name, descriptor);
      SwaggerOperation({ ...options, ...dtos, method, status })(prototype, name, descriptor);
      SetMetadata(FASTIFY_ROUTE_CONFIG, { [API_ROUTE_FLAG]: true })(prototype, name, descriptor);
      // Nest sends no response for a handler with a @Res() parameter, which leaves that to JsonResponseInterceptor.
      Res()(prototype, name, handler.length);
    }
  };
}

/**
 * Rejects input that the route does not read. An ignored `?dryRun=true`, for example, would apply a change that the
 * caller only meant to preview.
 */
function createUnknownParameterGuard({ query, body }: RouteDtos): CanActivate {
  return {
    canActivate(context) {
      const request = getHttpRequest(context);
      if (!query) assertNoFields(getQueryFields(request), 'query');
      // Fastify never parses the body of a GET request, so it is ignored on both platforms.
      if (!body && request.method !== 'GET' && request.method !== 'HEAD')
        assertNoFields(getBodyFields(request), 'body');
      return true;
    },
  };
}

function assertNoFields(fields: Fields, location: 'query' | 'body'): void {
  const [name] = Object.keys(fields);
  if (name !== undefined)
    throw createInvalidInputError(`This route takes no ${quoteText(name)} in its ${location}. Remove it.`);
}
