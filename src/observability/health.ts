import { Injectable } from '@nestjs/common';
import { IsDuration, IsIntInRange, IsOptionalNonNull, parseNumericOptions } from '../model/validation.js';
import { Store } from '../store/store.js';

/** The indicator is `degraded` if any of these limits is exceeded. Default: no limits. */
export interface WebhookHealthLimits {
  maxBacklog?: number | undefined;
  maxOldestWaitingMs?: number | undefined;
  maxDeadLetters?: number | undefined;
}

/** One entry of a health check, in the format of `@nestjs/terminus`. The metrics cover all tenants. */
export interface WebhookHealth {
  status: 'up' | 'degraded' | 'down';
  /** The reason for a `status` other than `up`. */
  message?: string;
  backlog?: number;
  oldestWaitingMs?: number | null;
  deadLetters?: number;
}

class HealthLimitsDto {
  @IsOptionalNonNull() @IsIntInRange(0, Number.MAX_SAFE_INTEGER) maxBacklog?: number;
  @IsOptionalNonNull() @IsDuration() maxOldestWaitingMs?: number;
  @IsOptionalNonNull() @IsIntInRange(0, Number.MAX_SAFE_INTEGER) maxDeadLetters?: number;
}

/** A health indicator for `@nestjs/terminus`. It also loads if that package is not installed. */
@Injectable()
export class WebhookHealthIndicator {
  constructor(private readonly store: Store) {}

  /** Reports `down` only if the store fails or is read-only: a receiver's outage must not take the application out of service. */
  async isHealthy<Key extends string = 'webhooks'>(
    key: Key = 'webhooks' as Key,
    limits: WebhookHealthLimits = {},
  ): Promise<Record<Key, WebhookHealth>> {
    const health = await this.checkHealth(parseNumericOptions(HealthLimitsDto, limits, 'The health limits'));
    return { [key]: health } as Record<Key, WebhookHealth>;
  }

  private async checkHealth(limits: HealthLimitsDto): Promise<WebhookHealth> {
    // Health routes are often public, and the store's error message contains hostnames and paths.
    const totals = await this.store
      .assertWritable()
      .then(() => this.store.operations.readTotals())
      .catch(() => undefined);
    if (!totals) return { status: 'down', message: 'The webhook store is unavailable.' };
    const { backlog, oldestMs: oldestWaitingMs, deadLetters } = totals;
    const currentValues = {
      maxBacklog: backlog,
      maxOldestWaitingMs: oldestWaitingMs ?? 0,
      maxDeadLetters: deadLetters,
    };
    const exceededLimits = (Object.keys(currentValues) as (keyof HealthLimitsDto)[]).filter(
      (limit) => currentValues[limit] > (limits[limit] ?? Infinity),
    );
    const metrics = { backlog, oldestWaitingMs, deadLetters };
    return exceededLimits.length === 0
      ? { status: 'up', ...metrics }
      : { status: 'degraded', message: `Over ${exceededLimits.join(' and ')}.`, ...metrics };
  }
}
