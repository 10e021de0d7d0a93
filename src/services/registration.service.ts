import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { Injectable } from '@nestjs/common';
import { DeliveryEngine } from '../engine/delivery-engine.js';
import { assertSameTenant } from '../model/access/tenant.js';
import { createInvalidInputError, setFieldProblem, validateField, WebhookError } from '../model/errors.js';
import { assertSameMode } from '../model/registration/mode-validation.js';
import { computePullTokenDigest, generatePullToken } from '../model/registration/pull-mode.js';
import {
  parseRegistration,
  describeRegistration,
  type RegistrationFields,
} from '../model/registration/registration-fields.js';
import { applyFormat } from '../model/registration/registration-format.js';
import { WebhookRegistration } from '../model/registration/registration.js';
import {
  applyRegistration,
  isSecretRotated,
  type RegistrationRecord,
} from '../model/registration/secret-rotation.js';
import { generateSecret } from '../model/registration/secret.js';
import { validateTlsSettings } from '../model/registration/tls-validation.js';
import { ResolvedWebhookOptions } from '../model/resolved-options.js';
import { isRecord } from '../model/validation.js';
import { auditContext } from '../store/audit-context.js';
import {
  encodeRegistration,
  decodeRegistration,
  toWebhookRegistration,
} from '../store/registration-codec.js';
import { Store } from '../store/store.js';
import { EgressGate } from '../transport/egress/egress-gate.js';
import { KeyedThrottle } from '../util/keyed-throttle.js';
import { delayBetweenBatches } from './batch-delay.js';
import { validateRegistrationId, createRegistrationNotFoundError } from './lookups.js';

const TLS_VALIDATION_INTERVAL_MS = 10;

/** Applies every change to a registration, after validating it against the module's options. */
@Injectable()
export class RegistrationService {
  private readonly tlsValidationThrottle = new KeyedThrottle();

  constructor(
    private readonly options: ResolvedWebhookOptions,
    private readonly store: Store,
    private readonly gate: EgressGate,
    private readonly engine: DeliveryEngine,
  ) {}

  register(tenantId: string, input: unknown, existing: 'update' | 'reject'): Promise<WebhookRegistration> {
    if (!isRecord(input))
      throw createInvalidInputError(
        'The registration must be a WebhookRegistration, or an object with a url.',
      );
    const subject = describeRegistration(input.id);
    assertSameTenant(tenantId, input.tenantId, subject);
    const { id = randomUUID(), secret = generateSecret() } = input;
    const isInstance = input instanceof WebhookRegistration;
    const fields = isInstance
      ? WebhookRegistration.getFields(input)
      : parseRegistration({ ...input, id, tenantId, secret }, subject);
    // A copy that was read from the store may be older than the last change of the secret.
    const isSecretExplicit = input.secret !== undefined && !(isInstance && input.createdAt !== null);
    this.validateAgainstOptions(subject, fields, undefined);
    return this.save(tenantId, fields.id, (stored) => {
      if (stored && existing === 'reject')
        throw new WebhookError(
          'conflict',
          `${describeRegistration(fields.id)} already exists. Choose another id.`,
        );
      if (stored) assertSameMode(stored.mode, fields.mode, subject);
      return applyRegistration(
        { ...fields, format: fields.format ?? stored?.format },
        isSecretExplicit,
        stored,
      );
    });
  }

  change(
    tenantId: string,
    id: string,
    edit: (stored: RegistrationRecord) => RegistrationRecord,
    { runsValidateHook = false } = {},
  ): Promise<WebhookRegistration> {
    return this.save(
      tenantId,
      validateRegistrationId(id),
      (stored) => {
        if (!stored) throw createRegistrationNotFoundError(id);
        const record = edit(stored);
        this.validateAgainstOptions(describeRegistration(id), record, stored);
        return record;
      },
      runsValidateHook,
    );
  }

  async unregister(tenantId: string, id: string): Promise<boolean> {
    const [deactivated] = await this.store
      .forTenant(tenantId)
      .deactivateRegistrations(tenantId, validateRegistrationId(id));
    if (deactivated) await this.cancelPendingDeliveries(tenantId, deactivated);
    return deactivated !== undefined;
  }

  async setPaused(tenantId: string, id: string, paused: boolean): Promise<WebhookRegistration> {
    const { row, changed } = await this.store
      .forTenant(tenantId)
      .setPaused(tenantId, validateRegistrationId(id), paused);
    if (!row) throw createRegistrationNotFoundError(id);
    if (changed) this.engine.notifyPauseChanged(row);
    return toWebhookRegistration(row);
  }

  /** Optimistic concurrency: it retries if another call has changed the registration since it was read. */
  private async save(
    tenantId: string,
    id: string,
    edit: (stored: RegistrationRecord | undefined) => RegistrationRecord,
    runsValidateHook = true,
  ): Promise<WebhookRegistration> {
    const { maxRegistrationsPerTenant, validateRegistration } = this.options;
    for (;;) {
      const read = await this.store.forTenant(tenantId).findRegistration(tenantId, id);
      const stored = read && decodeRegistration(read);
      const record = applyFormat(edit(stored), stored, this.options.formats);
      if (!isDeepStrictEqual(record.tls, stored?.tls)) await this.validateTls(record);
      // The hook is the application's code, so a change that it makes must not use this request's audit entry.
      if (validateRegistration && runsValidateHook)
        await auditContext.exit(() => validateRegistration(WebhookRegistration.restore(record)));
      const pullToken =
        record.mode === 'pull' && isSecretRotated(record, stored) ? generatePullToken() : undefined;
      const pullTokenDigest = pullToken ? computePullTokenDigest(pullToken) : stored?.pullTokenDigest;
      const columns = encodeRegistration({ ...record, pullTokenDigest });
      const saved = await this.store
        .forTenant(tenantId)
        .saveRegistration(columns, read, maxRegistrationsPerTenant, record.paused);
      if (saved === 'stale') continue;
      if (saved === 'full')
        throw createInvalidInputError(
          `The tenant has reached the limit of ${maxRegistrationsPerTenant} active registrations. Unregister one first.`,
        );
      if (read) this.engine.notifyRegistrationChanged(tenantId);
      if (read && record.paused !== undefined && saved.pauseReason !== read.pauseReason)
        this.engine.notifyPauseChanged(saved);
      if (read?.active && !saved.active) await this.cancelPendingDeliveries(tenantId, saved);
      return toWebhookRegistration(saved, pullToken);
    }
  }

  private async cancelPendingDeliveries(
    tenantId: string,
    { key, generation }: { key: number; generation: number },
  ): Promise<void> {
    this.engine.notifyRegistrationChanged(tenantId);
    while ((await this.store.forTenant(tenantId).cancelPendingDeliveries(key, generation)) > 0)
      await delayBetweenBatches();
    this.engine.notifyDeliveriesRemoved(tenantId);
  }

  /** Parsing certificates and keys blocks the event loop, so each tenant's calls are throttled. */
  private async validateTls({ tenantId, id, tls }: RegistrationFields): Promise<void> {
    if (!tls) return;
    const subject = `${describeRegistration(id)}: tls`;
    await this.tlsValidationThrottle.run(tenantId, TLS_VALIDATION_INTERVAL_MS, () =>
      validateField('tls', subject, () => validateTlsSettings(tls, subject, Date.now())),
    );
  }

  private assertEgressAllowed(url: string, field: string, subject: string): void {
    const egressError = this.gate.checkUrl(new URL(url));
    if (!egressError) return;
    const responseMessage = `${subject}: ${egressError}`;
    const hint = 'To permit it, add the host to egress.allow; plain HTTP also needs egress.allowHttp.';
    const error = new WebhookError('egress_refused', `${responseMessage} ${hint}`, { responseMessage });
    throw setFieldProblem(error, field, egressError);
  }

  /** Unchanged fields are not validated again, so that stricter options never block an unrelated change. */
  private validateAgainstOptions(
    subject: string,
    fields: RegistrationFields,
    stored: RegistrationFields | undefined,
  ): void {
    const { eventTypes, timeoutMs } = this.options;
    if (fields.mode === 'push' && fields.url !== stored?.url)
      this.assertEgressAllowed(fields.url, 'url', subject);
    if (fields.auth && fields.auth.tokenUrl !== stored?.auth?.tokenUrl)
      this.assertEgressAllowed(fields.auth.tokenUrl, 'auth', `${subject}: auth: tokenUrl`);
    if (fields.events !== stored?.events)
      validateField('events', subject, () => eventTypes.validatePatterns(fields.events));
    if (fields.timeoutMs !== stored?.timeoutMs && (fields.timeoutMs ?? 0) > timeoutMs)
      throw setFieldProblem(
        createInvalidInputError(`${subject}: timeoutMs is over the limit of ${timeoutMs}.`),
        'timeoutMs',
        ` must be at most ${timeoutMs / 1000} seconds.`,
      );
  }
}
