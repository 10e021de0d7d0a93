import { Delete, Get, HttpCode, Param, Patch, Post } from '@nestjs/common';
import type { Page, TestAttempt } from '../../model/delivery/delivery.js';
import { WebhookError } from '../../model/errors.js';
import { RegistrationQueryDto, type RegistrationQuery } from '../../model/query/filters.js';
import { describeRegistration } from '../../model/registration/registration-fields.js';
import type { RegistrationChanges, RegistrationInput } from '../../model/registration/registration.dto.js';
import type { RegistrationView, WebhookRegistration } from '../../model/registration/registration.js';
import type { RotationOptions } from '../../model/registration/secret-rotation.js';
import { AuditLogService, type AuthContext } from '../../services/audit-log.service.js';
import { createRegistrationNotFoundError } from '../../services/lookups.js';
import { WebhookManager } from '../../services/webhook-manager.service.js';
import { requireSingleTenant } from '../../tenancy/access-rules.js';
import { ApiController, ApiOperation } from '../decorators/api-controller.decorator.js';
import { CurrentAuth, JsonBody, QueryParams } from '../decorators/parameter.decorators.js';
import { assertHttpLimits } from '../dto/http-limits.js';
import { CreateRegistrationDto, RotateSecretDto, UpdateRegistrationDto } from '../dto/request-bodies.dto.js';

type RegistrationWithToken = RegistrationView & Pick<WebhookRegistration, 'pullToken'>;
type RegistrationWithSecret = RegistrationWithToken & Pick<WebhookRegistration, 'secret' | 'standardSecret'>;

const SINGLE_REGISTRATION = { response: 'WebhookRegistration', errors: [404] } as const;

@ApiController('registrations')
export class WebhookRegistrationsController {
  constructor(
    private readonly manager: WebhookManager,
    private readonly auditLog: AuditLogService,
  ) {}

  @Get()
  @ApiOperation({ summary: 'List endpoints', allTenants: true, response: 'WebhookRegistrationPage' })
  list(
    @CurrentAuth() { scope }: AuthContext,
    @QueryParams(RegistrationQueryDto) query: RegistrationQuery,
  ): Promise<Page<WebhookRegistration>> {
    return this.manager.registrationPage(scope, query);
  }

  @Post()
  @ApiOperation({ summary: 'Add an endpoint', response: 'WebhookRegistrationWithSecret', errors: [409, 422] })
  async create(
    @CurrentAuth() auth: AuthContext,
    @JsonBody(CreateRegistrationDto) body: RegistrationInput,
  ): Promise<RegistrationWithSecret> {
    assertHttpLimits(body);
    const created = await this.auditLog.runAudited(
      auth,
      'registration.created',
      { fields: Object.keys(body) },
      () => this.manager.create(requireSingleTenant(auth.scope), body),
    );
    return includeSecret(created);
  }

  @Get(':id')
  @ApiOperation({ summary: 'Read an endpoint', ...SINGLE_REGISTRATION })
  async get(@CurrentAuth() { scope }: AuthContext, @Param('id') id: string): Promise<WebhookRegistration> {
    const registration = await this.manager.registration(requireSingleTenant(scope), id);
    if (!registration) throw createRegistrationNotFoundError(id);
    return registration;
  }

  @Patch(':id')
  @ApiOperation({ summary: 'Change an endpoint', response: 'WebhookRegistration', errors: [404, 409, 422] })
  async update(
    @CurrentAuth() auth: AuthContext,
    @Param('id') id: string,
    @JsonBody(UpdateRegistrationDto) body: RegistrationChanges,
  ): Promise<RegistrationWithToken> {
    assertHttpLimits(body);
    const updated = await this.auditLog.runAudited(
      auth,
      'registration.updated',
      { fields: Object.keys(body) },
      () => this.manager.update(requireSingleTenant(auth.scope), id, body),
    );
    return includePullToken(updated);
  }

  @Delete(':id')
  @HttpCode(204)
  @ApiOperation({ summary: 'Remove an endpoint, keeping its history', errors: [404] })
  remove(@CurrentAuth() auth: AuthContext, @Param('id') id: string): Promise<void> {
    return this.auditLog.runAudited(auth, 'registration.removed', { registrationId: id }, async () => {
      if (await this.manager.unregister(requireSingleTenant(auth.scope), id)) return;
      throw new WebhookError(
        'not_found',
        `${describeRegistration(id)} does not exist, or has already been removed.`,
      );
    });
  }

  @Post(':id/pause')
  @HttpCode(200)
  @ApiOperation({ summary: "Pause an endpoint's deliveries", ...SINGLE_REGISTRATION })
  pause(@CurrentAuth() auth: AuthContext, @Param('id') id: string): Promise<WebhookRegistration> {
    return this.auditLog.runAudited(auth, 'registration.paused', { registrationId: id }, () =>
      this.manager.pause(requireSingleTenant(auth.scope), id),
    );
  }

  @Post(':id/resume')
  @HttpCode(200)
  @ApiOperation({ summary: 'Resume an endpoint and send its pending deliveries', ...SINGLE_REGISTRATION })
  resume(@CurrentAuth() auth: AuthContext, @Param('id') id: string): Promise<WebhookRegistration> {
    return this.auditLog.runAudited(auth, 'registration.resumed', { registrationId: id }, () =>
      this.manager.resume(requireSingleTenant(auth.scope), id),
    );
  }

  @Post(':id/rotate-secret')
  @HttpCode(200)
  @ApiOperation({
    summary: "Replace an endpoint's secret",
    response: 'WebhookRegistrationWithSecret',
    errors: [404],
  })
  async rotateSecret(
    @CurrentAuth() auth: AuthContext,
    @Param('id') id: string,
    @JsonBody(RotateSecretDto) body: RotationOptions,
  ): Promise<RegistrationWithSecret> {
    assertHttpLimits(body);
    const rotated = await this.auditLog.runAudited(
      auth,
      'registration.secret-rotated',
      { fields: Object.keys(body) },
      () => this.manager.rotateSecret(requireSingleTenant(auth.scope), id, body),
    );
    return includeSecret(rotated);
  }

  @Post(':id/finish-rotation')
  @HttpCode(200)
  @ApiOperation({ summary: 'Stop signing with the previous secret', ...SINGLE_REGISTRATION })
  finishRotation(@CurrentAuth() auth: AuthContext, @Param('id') id: string): Promise<WebhookRegistration> {
    return this.auditLog.runAudited(auth, 'registration.rotation-finished', {}, () =>
      this.manager.finishRotation(requireSingleTenant(auth.scope), id),
    );
  }

  @Post(':id/test')
  @HttpCode(200)
  @ApiOperation({ summary: 'Send one test request', response: 'WebhookTestAttempt', errors: [404, 409] })
  sendTest(@CurrentAuth() auth: AuthContext, @Param('id') id: string): Promise<TestAttempt> {
    return this.auditLog.runAudited(auth, 'registration.tested', { registrationId: id }, () =>
      this.manager.sendTest(requireSingleTenant(auth.scope), id),
    );
  }
}

function includePullToken(registration: WebhookRegistration): RegistrationWithToken {
  return { ...registration.toJSON(), pullToken: registration.pullToken };
}

function includeSecret(registration: WebhookRegistration): RegistrationWithSecret {
  return {
    ...includePullToken(registration),
    secret: registration.secret,
    standardSecret: registration.standardSecret,
  };
}
