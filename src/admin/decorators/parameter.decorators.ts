/*
 * These replace Nest's @Body() and @Query(). An application's global ValidationPipe would transform or strip the values of
 * those two, and it ignores custom parameters. The services validate the fields against the same DTO classes.
 */
import { createParamDecorator, type ExecutionContext, type Type } from '@nestjs/common';
import { getAuthContext, getHttpRequest } from '../../tenancy/auth-context.js';
import { getBodyFields, getQueryFields } from './request-fields.js';

/** The DTO classes that describe a route's input. */
export interface RouteDtos {
  readonly query?: readonly Type<object>[];
  readonly body?: Type<object>;
}

const ROUTE_DTOS_METADATA = Symbol('RouteDtos');

const QueryValue = createParamDecorator((_data: unknown, context: ExecutionContext) =>
  getQueryFields(getHttpRequest(context)),
);
const BodyValue = createParamDecorator((_data: unknown, context: ExecutionContext) =>
  getBodyFields(getHttpRequest(context)),
);

/** The `AuthContext` that the route's guard has recorded. */
export const CurrentAuth = createParamDecorator((_data: unknown, context: ExecutionContext) =>
  getAuthContext(context),
);

/** The query parameters, whose fields are those of `dtoClasses`. */
export function QueryParams(...dtoClasses: Type<object>[]): ParameterDecorator {
  return recordDtos(QueryValue(), { query: dtoClasses });
}

/** The JSON body, whose fields are those of `dtoClass`. */
export function JsonBody(dtoClass: Type<object>): ParameterDecorator {
  return recordDtos(BodyValue(), { body: dtoClass });
}

export function getRouteDtos(prototype: object, methodName: string | symbol): RouteDtos {
  return (Reflect.getMetadata(ROUTE_DTOS_METADATA, prototype, methodName) as RouteDtos | undefined) ?? {};
}

function recordDtos(decorator: ParameterDecorator, dtos: RouteDtos): ParameterDecorator {
  return (prototype, methodName, index) => {
    Reflect.defineMetadata(
      ROUTE_DTOS_METADATA,
      { ...getRouteDtos(prototype, methodName!), ...dtos },
      prototype,
      methodName!,
    );
    decorator(prototype, methodName, index);
  };
}
