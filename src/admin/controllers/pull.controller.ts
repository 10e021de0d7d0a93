import type { ServerResponse } from 'node:http';
import { finished } from 'node:stream';
import { createParamDecorator, HttpCode, Post, type ExecutionContext } from '@nestjs/common';
import { AcknowledgeDto, ReceiveDto, type PulledDeliveries } from '../../model/delivery/pull.js';
import { assertKnownFields } from '../../model/validation.js';
import { PullService, type PullAccess } from '../../services/pull.service.js';
import { ApiController, ApiOperation } from '../decorators/api-controller.decorator.js';
import { JsonBody } from '../decorators/parameter.decorators.js';
import type { Fields } from '../decorators/request-fields.js';
import { CurrentPullAccess } from '../guards/pull-token.guard.js';

const RECEIVE_FIELDS = Object.keys(new ReceiveDto());

/** A signal that aborts when the client closes its connection before the response is sent. */
const DisconnectSignal = createParamDecorator((_data: unknown, context: ExecutionContext): AbortSignal => {
  // Fastify wraps Node's response, and Express extends it.
  const response = context.switchToHttp().getResponse<ServerResponse & { raw?: ServerResponse }>();
  const controller = new AbortController();
  // An application's timeout middleware can also end the response, after which no delivery can be returned.
  finished(response.raw ?? response, () => controller.abort('The response has ended.'));
  return controller.signal;
});

/** The attempts in the history record what a consumer does, so these routes write no audit entry. */
@ApiController('pull')
export class WebhookPullController {
  constructor(private readonly pull: PullService) {}

  @Post('receive')
  @HttpCode(200)
  @ApiOperation({
    summary: "Lease a pull endpoint's deliveries",
    response: 'WebhookPulledDeliveries',
    usesPullToken: true,
  })
  receive(
    @CurrentPullAccess() access: PullAccess,
    @JsonBody(ReceiveDto) body: Fields,
    @DisconnectSignal() signal: AbortSignal,
  ): Promise<PulledDeliveries> {
    return this.pull.receiveDeliveries(access, {
      ...assertKnownFields(body, RECEIVE_FIELDS, 'The body'),
      signal,
    });
  }

  @Post('acknowledge')
  @HttpCode(200)
  @ApiOperation({
    summary: 'Mark leased deliveries as succeeded',
    response: 'WebhookAcknowledged',
    usesPullToken: true,
  })
  async acknowledge(
    @CurrentPullAccess() access: PullAccess,
    @JsonBody(AcknowledgeDto) body: Fields,
  ): Promise<{ count: number }> {
    return { count: await this.pull.acknowledgeDeliveries(access, body) };
  }
}
