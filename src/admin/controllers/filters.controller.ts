import { HttpCode, Post } from '@nestjs/common';
import type { AuthContext } from '../../services/audit-log.service.js';
import { FilterTestDto, FilterTestService } from '../../services/filter-test.service.js';
import { requireSingleTenant } from '../../tenancy/access-rules.js';
import { ApiController, ApiOperation } from '../decorators/api-controller.decorator.js';
import { CurrentAuth, JsonBody } from '../decorators/parameter.decorators.js';

@ApiController('filters')
export class WebhookFiltersController {
  constructor(private readonly filterTests: FilterTestService) {}

  @Post('test')
  @HttpCode(200)
  @ApiOperation({ summary: 'Try a filter on a sample event', response: 'WebhookFilterTest' })
  async testFilter(
    @CurrentAuth() { scope }: AuthContext,
    @JsonBody(FilterTestDto) body: unknown,
  ): Promise<{ matches: boolean }> {
    return { matches: await this.filterTests.testFilter(requireSingleTenant(scope).tenantId, body) };
  }
}
