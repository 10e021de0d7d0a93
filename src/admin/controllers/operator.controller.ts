import { Get } from '@nestjs/common';
import { ALL_TENANTS } from '../../model/access/tenant.js';
import type { Page } from '../../model/delivery/delivery.js';
import { createInvalidInputError } from '../../model/errors.js';
import { EndpointHealthQueryDto, type EndpointHealthQuery } from '../../model/query/health-query.js';
import { SearchQueryDto, type SearchResult } from '../../model/query/search.js';
import type { AuthContext } from '../../services/audit-log.service.js';
import { OperatorReports, type EndpointTrend, type StoreSummary } from '../../services/operator-reports.js';
import { Store } from '../../store/store.js';
import { DefaultToAllTenants } from '../../tenancy/auth-context.js';
import { createHttpError } from '../../tenancy/http-request.js';
import { ApiController, ApiOperation } from '../decorators/api-controller.decorator.js';
import { CurrentAuth, QueryParams } from '../decorators/parameter.decorators.js';
import type { Fields } from '../decorators/request-fields.js';

/** The operator console's reports, which cover all tenants. Mounted only for the portal's page. */
@ApiController('operator')
export class WebhookOperatorController {
  constructor(private readonly store: Store) {}

  @Get('summary')
  @DefaultToAllTenants()
  @ApiOperation({ summary: 'Read the totals of all tenants' })
  getSummary(@CurrentAuth() auth: AuthContext): Promise<StoreSummary> {
    return getAuthorizedReports(this.store, auth).getSummary();
  }

  @Get('endpoints')
  @DefaultToAllTenants()
  @ApiOperation({ summary: 'List the endpoints of all tenants with their trends, worst first' })
  listEndpoints(
    @CurrentAuth() auth: AuthContext,
    @QueryParams(EndpointHealthQueryDto) query: EndpointHealthQuery,
  ): Promise<Page<EndpointTrend>> {
    return getAuthorizedReports(this.store, auth).listEndpoints(query);
  }

  @Get('search')
  @DefaultToAllTenants()
  @ApiOperation({ summary: 'Search all tenants for a tenant, delivery, event or job id' })
  searchIds(
    @CurrentAuth() auth: AuthContext,
    @QueryParams(SearchQueryDto) query: Fields,
  ): Promise<SearchResult> {
    return getAuthorizedReports(this.store, auth).searchIds(query);
  }
}

function getAuthorizedReports(store: Store, { principal, scope }: AuthContext): OperatorReports {
  if (principal.role !== 'operator')
    throw createHttpError('forbidden', 'Only an operator may use this route.');
  if (scope !== ALL_TENANTS) throw createInvalidInputError('This route covers all tenants. Remove tenantId.');
  return new OperatorReports(store);
}
