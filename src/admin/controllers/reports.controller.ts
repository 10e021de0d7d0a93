import { Get, Param } from '@nestjs/common';
import { ALL_TENANTS } from '../../model/access/tenant.js';
import type {
  DeliveryDetail,
  DeliveryRecord,
  Page,
  RegistrationStats,
} from '../../model/delivery/delivery.js';
import type { EventTypeDescription } from '../../model/event/event-descriptions.js';
import type { FormatDescription } from '../../model/format/format-description.js';
import { HistoryQueryDto, type HistoryQuery } from '../../model/query/filters.js';
import { MAX_PAGE_SIZE, PageDto, type PageOptions } from '../../model/query/paging.js';
import { AuditLogService, type AuditEntry, type AuthContext } from '../../services/audit-log.service.js';
import { WebhookCatalogue } from '../../services/webhook-catalogue.service.js';
import { WebhookHistory } from '../../services/webhook-history.service.js';
import { requireSingleTenant } from '../../tenancy/access-rules.js';
import { ApiController, ApiOperation } from '../decorators/api-controller.decorator.js';
import { CurrentAuth, QueryParams } from '../decorators/parameter.decorators.js';

// Method names are the OpenAPI operation ids, from which clients are generated, so they must not change.
@ApiController()
export class WebhookReportsController {
  constructor(
    private readonly history: WebhookHistory,
    private readonly catalogue: WebhookCatalogue,
    private readonly auditLog: AuditLogService,
  ) {}

  @Get('deliveries')
  @ApiOperation({ summary: 'Search deliveries', allTenants: true, response: 'WebhookDeliveryPage' })
  deliveries(
    @CurrentAuth() { scope }: AuthContext,
    @QueryParams(HistoryQueryDto) query: HistoryQuery,
  ): Promise<Page<DeliveryRecord>> {
    return this.history.list(scope, query);
  }

  @Get('deliveries/:id')
  @ApiOperation({
    summary: 'Read a delivery with its payload and attempts',
    response: 'WebhookDeliveryDetail',
    errors: [404],
  })
  delivery(@CurrentAuth() { scope }: AuthContext, @Param('id') id: string): Promise<DeliveryDetail> {
    return this.history.get(requireSingleTenant(scope), id);
  }

  @Get('stats')
  @ApiOperation({
    summary: "Read each endpoint's backlog, success rate and latency",
    allTenants: true,
    response: 'WebhookStatsPage',
  })
  async stats(
    @CurrentAuth() { scope }: AuthContext,
    @QueryParams(PageDto) page: PageOptions,
  ): Promise<Page<RegistrationStats>> {
    // One tenant's statistics are a single page, unless the request asks for paging.
    if (scope === ALL_TENANTS || Object.keys(page).length > 0)
      return this.history.statsPage(scope, { limit: MAX_PAGE_SIZE, ...page });
    return { items: await this.history.stats(scope), nextCursor: null };
  }

  @Get('event-types')
  @ApiOperation({ summary: 'List event types', allTenants: true, response: 'WebhookEventTypePage' })
  eventTypes(): Page<EventTypeDescription> {
    return { items: this.catalogue.eventTypes(), nextCursor: null };
  }

  @Get('formats')
  @ApiOperation({ summary: 'List request formats', allTenants: true, response: 'WebhookFormatPage' })
  listFormats(): Page<FormatDescription> {
    return { items: this.catalogue.listFormats(), nextCursor: null };
  }

  @Get('audit')
  @ApiOperation({
    summary: 'List the changes made over HTTP',
    allTenants: true,
    response: 'WebhookAuditEntryPage',
  })
  audit(
    @CurrentAuth() { scope }: AuthContext,
    @QueryParams(PageDto) page: PageOptions,
  ): Promise<Page<AuditEntry>> {
    return this.auditLog.list(scope, page);
  }
}
