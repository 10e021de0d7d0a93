import { Delete, Get, HttpCode, Param, Post } from '@nestjs/common';
import type { DeadLetterEntry } from '../../model/delivery/dead-letter-entry.js';
import type { DeadLetterGroup, Page } from '../../model/delivery/delivery.js';
import type { ReplayResult } from '../../model/delivery/replay.js';
import {
  DeadLetterFilterDto,
  ReplayConditionDto,
  type DeadLetterFilter,
  type ReplayCondition,
} from '../../model/query/filters.js';
import { PageDto, type PageOptions } from '../../model/query/paging.js';
import { parseDto } from '../../model/validation.js';
import { AuditLogService, type AuthContext } from '../../services/audit-log.service.js';
import { WebhookDelivery } from '../../services/webhook-delivery.service.js';
import { requireSingleTenant } from '../../tenancy/access-rules.js';
import { ApiController, ApiOperation } from '../decorators/api-controller.decorator.js';
import { CurrentAuth, JsonBody, QueryParams } from '../decorators/parameter.decorators.js';
import { mergeFilterFields, type Fields } from '../decorators/request-fields.js';
import { BulkReplayDto } from '../dto/request-bodies.dto.js';

@ApiController('dead-letters')
export class WebhookDeadLettersController {
  constructor(
    private readonly delivery: WebhookDelivery,
    private readonly auditLog: AuditLogService,
  ) {}

  @Get()
  @ApiOperation({ summary: 'List dead letters', allTenants: true, response: 'WebhookDeadLetterPage' })
  list(
    @CurrentAuth() { scope }: AuthContext,
    @QueryParams(DeadLetterFilterDto, PageDto) { cursor, limit, ...filter }: DeadLetterFilter & PageOptions,
  ): Promise<Page<DeadLetterEntry>> {
    return this.delivery.deadLetterPage(scope, filter, { cursor, limit });
  }

  @Delete()
  @ApiOperation({
    summary: 'Delete the dead letters that match',
    allTenants: true,
    response: 'WebhookClearResult',
  })
  async clear(
    @CurrentAuth() auth: AuthContext,
    @QueryParams(DeadLetterFilterDto) filter: DeadLetterFilter,
  ): Promise<{ count: number }> {
    const clear = (): Promise<number> => this.delivery.clearDeadLetters(auth.scope, filter);
    return { count: await this.auditLog.runBulkChange(auth, 'dead-letters.cleared', filter, clear) };
  }

  // Express uses the first route that matches, so this one is declared before :id.
  @Get('summary')
  @ApiOperation({
    summary: 'Count dead letters by endpoint, reason and status',
    allTenants: true,
    response: 'WebhookDeadLetterGroupPage',
  })
  async summary(
    @CurrentAuth() { scope }: AuthContext,
    @QueryParams(DeadLetterFilterDto) filter: DeadLetterFilter,
  ): Promise<Page<DeadLetterGroup>> {
    return { items: await this.delivery.deadLetterSummary(scope, filter), nextCursor: null };
  }

  @Post('replay')
  @HttpCode(200)
  @ApiOperation({
    summary: 'Replay the dead letters that match',
    allTenants: true,
    response: 'WebhookBulkReplayResult',
    errors: [409],
  })
  async replayAll(
    @CurrentAuth() auth: AuthContext,
    @JsonBody(BulkReplayDto) body: Fields,
  ): Promise<ReplayResult & { dryRun: boolean }> {
    const { filter: nestedFilter, dryRun: rawDryRun, idempotencyKey, ...topLevelFilter } = body;
    const dto = parseDto(
      BulkReplayDto,
      { filter: nestedFilter, dryRun: rawDryRun, idempotencyKey },
      'The request body',
    );
    const filter = mergeFilterFields(auth.scope, dto.filter, topLevelFilter);
    const dryRun = dto.dryRun === true;
    const replay = (): Promise<ReplayResult> =>
      this.delivery.startReplay(auth.scope, filter, { dryRun, idempotencyKey: dto.idempotencyKey });
    return {
      ...(await (dryRun
        ? replay()
        : this.auditLog.runBulkChange(auth, 'dead-letters.replayed', filter, replay))),
      dryRun,
    };
  }

  @Get(':id')
  @ApiOperation({ summary: 'Read a dead letter', response: 'WebhookDeadLetter', errors: [404] })
  get(@CurrentAuth() { scope }: AuthContext, @Param('id') id: string): Promise<DeadLetterEntry> {
    return this.delivery.deadLetter(requireSingleTenant(scope), id);
  }

  @Post(':id/replay')
  @HttpCode(202)
  @ApiOperation({
    summary: 'Queue a dead or succeeded delivery again',
    response: 'WebhookReplayResult',
    errors: [404, 409],
  })
  async replay(
    @CurrentAuth() auth: AuthContext,
    @Param('id') deliveryId: string,
    @JsonBody(ReplayConditionDto) condition: ReplayCondition,
  ): Promise<{ deliveryId: string }> {
    await this.auditLog.runAudited(auth, 'dead-letter.replayed', { deliveryId }, () =>
      this.delivery.replay(requireSingleTenant(auth.scope), deliveryId, condition),
    );
    return { deliveryId };
  }

  @Post(':id/mark-replayed')
  @HttpCode(200)
  @ApiOperation({
    summary: 'Mark a dead letter as replayed without sending it',
    response: 'WebhookDeadLetter',
    errors: [404],
  })
  markReplayed(@CurrentAuth() auth: AuthContext, @Param('id') deliveryId: string): Promise<DeadLetterEntry> {
    return this.auditLog.runAudited(auth, 'dead-letter.marked-replayed', { deliveryId }, () =>
      this.delivery.markReplayed(requireSingleTenant(auth.scope), deliveryId),
    );
  }
}
