import { Get, Param } from '@nestjs/common';
import type { Page } from '../../model/delivery/delivery.js';
import type { EventDetail, EventRecord } from '../../model/event/event-record.js';
import { EventQueryDto, type EventQuery } from '../../model/query/event-query.js';
import type { AuthContext } from '../../services/audit-log.service.js';
import { WebhookHistory } from '../../services/webhook-history.service.js';
import { requireSingleTenant } from '../../tenancy/access-rules.js';
import { ApiController, ApiOperation } from '../decorators/api-controller.decorator.js';
import { CurrentAuth, QueryParams } from '../decorators/parameter.decorators.js';

// Method names are the OpenAPI operation ids, from which clients are generated, so they must not change.
@ApiController('events')
export class WebhookEventsController {
  constructor(private readonly history: WebhookHistory) {}

  @Get()
  @ApiOperation({ summary: 'List stored events', response: 'WebhookEventPage' })
  listEvents(
    @CurrentAuth() { scope }: AuthContext,
    @QueryParams(EventQueryDto) query: EventQuery,
  ): Promise<Page<EventRecord>> {
    return this.history.listEvents(requireSingleTenant(scope), query);
  }

  @Get(':id')
  @ApiOperation({
    summary: 'Read a stored event with its data',
    response: 'WebhookEventDetail',
    errors: [404],
  })
  getEvent(@CurrentAuth() { scope }: AuthContext, @Param('id') id: string): Promise<EventDetail> {
    return this.history.getEvent(requireSingleTenant(scope), id);
  }
}
