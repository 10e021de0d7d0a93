import { Get, HttpCode, Param, Post } from '@nestjs/common';
import type { Page } from '../../model/delivery/delivery.js';
import type { ReplayProgress, ReplayRecord, ReplayResult } from '../../model/delivery/replay.js';
import {
  BackfillOptionsDto,
  parseBackfillOptions,
  type BackfillOptions,
} from '../../model/query/backfill-options.js';
import type { DeliveryFilter } from '../../model/query/delivery-filter.js';
import { PageDto, type PageOptions } from '../../model/query/paging.js';
import { parseDto } from '../../model/validation.js';
import { AuditLogService, type AuthContext } from '../../services/audit-log.service.js';
import { WebhookDelivery } from '../../services/webhook-delivery.service.js';
import { requireSingleTenant } from '../../tenancy/access-rules.js';
import { ApiController, ApiOperation } from '../decorators/api-controller.decorator.js';
import { CurrentAuth, JsonBody, QueryParams } from '../decorators/parameter.decorators.js';
import { mergeFilterFields, type Fields } from '../decorators/request-fields.js';
import { DeliveryControlDto } from '../dto/request-bodies.dto.js';

@ApiController()
export class WebhookDeliveryControlsController {
  constructor(
    private readonly delivery: WebhookDelivery,
    private readonly auditLog: AuditLogService,
  ) {}

  @Post('deliveries/retry')
  @HttpCode(200)
  @ApiOperation({
    summary: 'Make the matching scheduled retries due now',
    response: 'WebhookDeliveryControlResult',
  })
  async retryDeliveries(
    @CurrentAuth() auth: AuthContext,
    @JsonBody(DeliveryControlDto) body: Fields,
  ): Promise<{ count: number }> {
    const filter = readDeliveryFilter(auth, body);
    const retry = (): Promise<number> =>
      this.delivery.retryDeliveries(requireSingleTenant(auth.scope), filter);
    return { count: await this.auditLog.runBulkChange(auth, 'deliveries.retried', filter, retry) };
  }

  @Post('deliveries/cancel')
  @HttpCode(200)
  @ApiOperation({
    summary: 'Cancel the matching pending deliveries',
    response: 'WebhookDeliveryControlResult',
  })
  async cancelDeliveries(
    @CurrentAuth() auth: AuthContext,
    @JsonBody(DeliveryControlDto) body: Fields,
  ): Promise<{ count: number }> {
    const filter = readDeliveryFilter(auth, body);
    const cancel = (): Promise<number> =>
      this.delivery.cancelDeliveries(requireSingleTenant(auth.scope), filter);
    return { count: await this.auditLog.runBulkChange(auth, 'deliveries.cancelled', filter, cancel) };
  }

  @Post('registrations/:id/backfill')
  @HttpCode(200)
  @ApiOperation({
    summary: 'Queue the stored events that an endpoint has no delivery of',
    response: 'WebhookBulkReplayResult',
    errors: [404, 409],
  })
  async backfillEvents(
    @CurrentAuth() auth: AuthContext,
    @Param('id') registrationId: string,
    @JsonBody(BackfillOptionsDto) body: BackfillOptions,
  ): Promise<ReplayResult & { dryRun: boolean }> {
    const dryRun = parseBackfillOptions(body).dryRun === true;
    const backfill = (): Promise<ReplayResult> =>
      this.delivery.backfillEvents(requireSingleTenant(auth.scope), registrationId, body);
    const details = { registrationId, fields: Object.keys(body), count: 0 };
    return {
      ...(await (dryRun
        ? backfill()
        : this.auditLog.runAudited(auth, 'registration.backfilled', details, backfill))),
      dryRun,
    };
  }

  @Get('replays')
  @ApiOperation({
    summary: 'List recent replays and backfills',
    allTenants: true,
    response: 'WebhookReplayPage',
  })
  listReplays(
    @CurrentAuth() { scope }: AuthContext,
    @QueryParams(PageDto) page: PageOptions,
  ): Promise<Page<ReplayRecord>> {
    return this.delivery.listReplays(scope, page);
  }

  @Get('replays/:id')
  @ApiOperation({
    summary: 'Read the progress of a replay or backfill',
    allTenants: true,
    response: 'WebhookReplayProgress',
    errors: [404],
  })
  getReplayProgress(@CurrentAuth() { scope }: AuthContext, @Param('id') id: string): Promise<ReplayProgress> {
    return this.delivery.getReplayProgress(scope, id);
  }
}

function readDeliveryFilter({ scope }: AuthContext, { filter, ...topLevelFields }: Fields): DeliveryFilter {
  return mergeFilterFields(
    scope,
    parseDto(DeliveryControlDto, { filter }, 'The request body').filter,
    topLevelFields,
  );
}
