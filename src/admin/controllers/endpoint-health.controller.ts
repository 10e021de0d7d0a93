import { Get } from '@nestjs/common';
import type { Page } from '../../model/delivery/delivery.js';
import type { EndpointHealth } from '../../model/delivery/endpoint-health.js';
import { EndpointHealthQueryDto, type EndpointHealthQuery } from '../../model/query/health-query.js';
import type { AuthContext } from '../../services/audit-log.service.js';
import { WebhookHistory } from '../../services/webhook-history.service.js';
import { ApiController, ApiOperation } from '../decorators/api-controller.decorator.js';
import { CurrentAuth, QueryParams } from '../decorators/parameter.decorators.js';

@ApiController('endpoint-health')
export class WebhookEndpointHealthController {
  constructor(private readonly history: WebhookHistory) {}

  @Get()
  @ApiOperation({
    summary: 'List the health of active endpoints, worst first',
    allTenants: true,
    response: 'WebhookEndpointHealthPage',
  })
  list(
    @CurrentAuth() { scope }: AuthContext,
    @QueryParams(EndpointHealthQueryDto) query: EndpointHealthQuery,
  ): Promise<Page<EndpointHealth>> {
    return this.history.listEndpointHealth(scope, query);
  }
}
