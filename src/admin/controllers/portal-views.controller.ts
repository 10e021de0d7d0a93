import { Get, Param } from '@nestjs/common';
import { getScopeTenantId } from '../../model/access/tenant.js';
import type { DeadLetterSummary } from '../../model/delivery/dead-letter-entry.js';
import type { DeliveryDetail, Page } from '../../model/delivery/delivery.js';
import { DEFAULT_FORMAT } from '../../model/format/default-format.js';
import {
  DeadLetterFilterDto,
  parseDeadLetterFilter,
  parseDeadLetterPage,
  type DeadLetterFilter,
} from '../../model/query/filters.js';
import { PageDto, type PageOptions } from '../../model/query/paging.js';
import type { AuthContext } from '../../services/audit-log.service.js';
import { DeadLetterQueryService } from '../../services/dead-letter-query.service.js';
import { WebhookHistory } from '../../services/webhook-history.service.js';
import { requireSingleTenant } from '../../tenancy/access-rules.js';
import { ApiController, ApiOperation } from '../decorators/api-controller.decorator.js';
import { CurrentAuth, QueryParams } from '../decorators/parameter.decorators.js';

/** Mounted only for the portal's page, which polls these resources and so must not download their payloads each time. */
@ApiController('views')
export class WebhookPortalViewsController {
  constructor(
    private readonly history: WebhookHistory,
    private readonly deadLetterQueries: DeadLetterQueryService,
  ) {}

  @Get('dead-letters')
  @ApiOperation({ summary: 'List dead letters without their payloads' })
  listDeadLetters(
    @CurrentAuth() { scope }: AuthContext,
    @QueryParams(DeadLetterFilterDto, PageDto) { cursor, limit, ...filter }: DeadLetterFilter & PageOptions,
  ): Promise<Page<DeadLetterSummary>> {
    return this.deadLetterQueries.readSummaryPage(
      getScopeTenantId(scope),
      parseDeadLetterFilter(filter),
      parseDeadLetterPage({ cursor, limit }),
    );
  }

  @Get('deliveries/:id')
  @ApiOperation({ summary: 'Read a delivery and its attempts without its payload' })
  async getDelivery(
    @CurrentAuth() { scope }: AuthContext,
    @Param('id') id: string,
  ): Promise<Omit<DeliveryDetail, 'payload' | 'formattedBody'>> {
    const {
      payload: _payload,
      formattedBody: _formattedBody,
      ...delivery
    } = await this.history.get(requireSingleTenant(scope), id);
    return delivery;
  }

  @Get('deliveries/:id/body')
  @ApiOperation({ summary: "Read a delivery's request body, exactly as it is signed" })
  async getDeliveryBody(
    @CurrentAuth() { scope }: AuthContext,
    @Param('id') id: string,
  ): Promise<{ body: string | null }> {
    const { payload, format, formattedBody } = await this.history.get(requireSingleTenant(scope), id);
    return { body: format === DEFAULT_FORMAT ? payload.toJson() : formattedBody };
  }
}
