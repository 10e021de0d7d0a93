import { createInvalidInputError } from '../errors.js';
import { Field } from '../field.decorator.js';
import { coerceInteger, IsDuration, IsIntInRange, parseNumericOptions, ValidateWith } from '../validation.js';

const MAX_RETRY_STATUSES = 100;

export class RetryPolicyDto {
  /** The total number of attempts, including the first. */
  @IsIntInRange(1, 1_000_000)
  @Field({ isRequired: true })
  maxAttempts!: number;

  /** The delay after the first failure. It doubles after each further failure. */
  @IsDuration()
  @Field({ isRequired: true })
  baseDelayMs!: number;

  /** The maximum delay. It also limits `Retry-After`. */
  @IsDuration()
  @Field({ isRequired: true })
  maxDelayMs!: number;

  /** From 0 to 1: each delay is shortened by a random fraction of at most this. Default: 0. */
  @ValidateWith(
    (value) => typeof value === 'number' && value >= 0 && value <= 1,
    'must be a number from 0 to 1',
    { type: 'number', minimum: 0, maximum: 1 },
  )
  jitter?: number | undefined = 0;

  /** The 4xx statuses to retry besides 429, such as `[404, 408]`. Default: none. */
  @ValidateWith(
    (value) =>
      Array.isArray(value) &&
      value.length <= MAX_RETRY_STATUSES &&
      value.every((status) => Number.isInteger(status) && status >= 400 && status <= 499),
    `must be an array of at most ${MAX_RETRY_STATUSES} statuses from 400 to 499, like [404, 408]. Other failures are always retried`,
    { type: 'array', items: { type: 'integer', minimum: 400, maximum: 499 }, maxItems: MAX_RETRY_STATUSES },
  )
  @Field({ transform: coerceStatuses, description: 'The 4xx statuses to retry besides 429.' })
  retryStatuses?: readonly number[] | undefined = [];
}

/** The parameters of a retry policy. */
export interface RetryPolicyInit extends RetryPolicyDto {}

/** How many times a failed delivery is retried, and after which delays. */
export class WebhookRetryPolicy {
  readonly maxAttempts: number;
  readonly baseDelayMs: number;
  readonly maxDelayMs: number;
  readonly jitter: number;
  readonly retryStatuses: readonly number[];

  constructor(init: RetryPolicyInit) {
    const dto = parseNumericOptions(RetryPolicyDto, init, 'retryPolicy');
    this.maxAttempts = dto.maxAttempts;
    this.baseDelayMs = dto.baseDelayMs;
    this.maxDelayMs = dto.maxDelayMs;
    this.jitter = dto.jitter ?? 0;
    this.retryStatuses = Object.freeze([...new Set(dto.retryStatuses)]);
    Object.freeze(this);
  }

  /** 5 attempts over 15 seconds. */
  static default(): WebhookRetryPolicy {
    return new WebhookRetryPolicy({ maxAttempts: 5, baseDelayMs: 1000, maxDelayMs: 300_000 });
  }

  /** 10 attempts over 17 minutes. */
  static aggressive(): WebhookRetryPolicy {
    return new WebhookRetryPolicy({ maxAttempts: 10, baseDelayMs: 2000, maxDelayMs: 600_000 });
  }

  /** 24 attempts over about 3 days. Recommended for production. */
  static persistent(): WebhookRetryPolicy {
    return new WebhookRetryPolicy({
      maxAttempts: 24,
      baseDelayMs: 5000,
      maxDelayMs: 21_600_000,
      jitter: 0.2,
    });
  }

  /** Returns the delay after the failure of attempt number `attempt`, before jitter. Numbers start at 1. */
  delayForAttempt(attempt: number): number {
    if (!Number.isInteger(attempt) || attempt < 1)
      throw createInvalidInputError(
        `delayForAttempt: attempt must be an integer of at least 1; received ${String(attempt)}.`,
      );
    // Past 2 ** 1023 the factor is Infinity, and a base of 0 would make that NaN.
    return Math.min(this.baseDelayMs * 2 ** Math.min(attempt - 1, 1023), this.maxDelayMs);
  }

  /** Whether another attempt follows the failure of attempt `attempt`. */
  shouldRetry(attempt: number): boolean {
    return attempt < this.maxAttempts;
  }
}

/** Also accepts a comma-separated string, as an environment variable has it. */
function coerceStatuses(value: unknown, subject: string): unknown {
  const entries = typeof value === 'string' ? value.split(/[\s,]+/).filter(Boolean) : value;
  return Array.isArray(entries) && entries.length <= MAX_RETRY_STATUSES
    ? Array.from(entries, (entry) => coerceInteger(entry, subject))
    : entries;
}

export function toRetryPolicy(value: unknown): WebhookRetryPolicy {
  return value instanceof WebhookRetryPolicy ? value : new WebhookRetryPolicy(value as RetryPolicyInit);
}
