import { All, Controller, ForbiddenException, Get, UseGuards, ValidationPipe } from '@nestjs/common';
import { CurrentTenant, TenantContextGuard, WebhookManager, type TenantContext } from '../../src/index.js';
import { OPERATOR, PLATFORMS, startHttpApp, type HttpResponse, type HttpApp } from '../support/http-app.js';

const MANAGER = { tenantId: 'acme', role: 'manager' };
const summarizeResponse = ({ status, body }: HttpResponse) =>
  status < 300 ? body : `${status} ${body.code}`;

@Controller('guarded')
@UseGuards(TenantContextGuard)
class GuardedController {
  constructor(private readonly manager: WebhookManager) {}

  @Get('no-parameter')
  getWithoutTenant() {
    return { reached: true };
  }

  @Get('uncaught')
  pauseUnknownRegistration(@CurrentTenant() tenant: TenantContext) {
    return this.manager.pause(tenant, 'absent');
  }

  @All(['', 'of/:tenantId'])
  getTenant(@CurrentTenant() tenant: TenantContext) {
    return tenant;
  }
}

@Controller('unguarded')
class UnguardedController {
  @All(['', 'of/:tenantId'])
  getTenant(@CurrentTenant() tenant: TenantContext) {
    return tenant;
  }
}

const controllers = [GuardedController, UnguardedController];

describe.each(PLATFORMS)("an application's own controllers on %s", (platform) => {
  let httpApp: HttpApp;
  beforeAll(async () => {
    const pipe = new ValidationPipe({ whitelist: true, transform: true, validateCustomDecorators: true });
    httpApp = await startHttpApp(platform, {
      admin: false,
      controllers,
      configure: (app) => app.useGlobalPipes(pipe),
    });
  });
  afterAll(() => httpApp.close());

  describe.each(['/guarded', '/unguarded'])('with @CurrentTenant() under %s', (basePath) => {
    it.each<[string, unknown, string, string, unknown, unknown]>([
      ['a manager reads', MANAGER, 'GET', '', undefined, { tenantId: 'acme' }],
      [
        'a manager writes',
        MANAGER,
        'PUT',
        '/of/acme?tenantId=acme',
        { tenantId: 'acme' },
        { tenantId: 'acme' },
      ],
      ['a viewer reads', { ...MANAGER, role: 'viewer' }, 'GET', '', undefined, { tenantId: 'acme' }],
      ['a viewer cannot write', { ...MANAGER, role: 'viewer' }, 'PUT', '', {}, '403 forbidden'],
      [
        'only tenantId is copied from a full user object',
        { ...MANAGER, password: 'p' },
        'GET',
        '',
        undefined,
        { tenantId: 'acme' },
      ],
      ['a null principal is rejected', null, 'GET', '?tenantId=acme', undefined, '401 unauthorized'],
      ['a principal of false is rejected', false, 'GET', '', undefined, '401 unauthorized'],
      [
        'the path cannot select another tenant',
        MANAGER,
        'GET',
        '/of/other',
        undefined,
        '403 tenant_mismatch',
      ],
      [
        'the query cannot select another tenant',
        MANAGER,
        'GET',
        '?tenantId=ACME',
        undefined,
        '403 tenant_mismatch',
      ],
      [
        'the body cannot select another tenant',
        MANAGER,
        'POST',
        '',
        { tenantId: 'other' },
        '403 tenant_mismatch',
      ],
      [
        'an array in the body cannot select a tenant',
        MANAGER,
        'POST',
        '',
        [{ tenantId: 'acme' }, { tenantId: 'other' }],
        '403 tenant_mismatch',
      ],
      [
        'a non-string tenantId cannot select a tenant',
        MANAGER,
        'POST',
        '',
        { tenantId: ['acme'] },
        '403 tenant_mismatch',
      ],
      ['an operator selects a tenant', OPERATOR, 'POST', '?tenantId=other', {}, { tenantId: 'other' }],
      [
        "an operator's tenantId may be null",
        { ...OPERATOR, tenantId: null },
        'GET',
        '?tenantId=a',
        undefined,
        { tenantId: 'a' },
      ],
      ['an operator must select a tenant', OPERATOR, 'GET', '', undefined, '400 invalid_input'],
      [
        'allTenants is rejected where one tenant is required',
        OPERATOR,
        'GET',
        '?allTenants=true',
        undefined,
        '400 invalid_input',
      ],
      [
        'an operator cannot select two tenants',
        OPERATOR,
        'GET',
        '/of/a?tenantId=b',
        undefined,
        '403 tenant_mismatch',
      ],
      [
        'an operator with a tenant is rejected',
        { ...MANAGER, role: 'operator' },
        'GET',
        '?tenantId=acme',
        undefined,
        '403 forbidden',
      ],
      [
        'an operator with an empty tenant is rejected',
        { ...OPERATOR, tenantId: '' },
        'GET',
        '?tenantId=acme',
        undefined,
        '403 forbidden',
      ],
      [
        'a role is compared exactly',
        { role: 'Operator' },
        'GET',
        '?tenantId=acme',
        undefined,
        '403 forbidden',
      ],
      ['an unknown role is rejected', { ...MANAGER, role: 'admin' }, 'GET', '', undefined, '403 forbidden'],
      [
        'a missing tenant never selects all tenants',
        { role: 'manager' },
        'GET',
        '?tenantId=acme',
        undefined,
        '403 forbidden',
      ],
      ['an empty tenantId is rejected', { ...MANAGER, tenantId: '' }, 'GET', '', undefined, '403 forbidden'],
      ['a numeric tenantId is rejected', { ...MANAGER, tenantId: 7 }, 'GET', '', undefined, '403 forbidden'],
      ['a principal of true is rejected', true, 'GET', '', undefined, '403 forbidden'],
    ])('%s', async (_name, principal, method, path, body, expected) => {
      expect(
        summarizeResponse(
          await httpApp.createClientAs(principal, basePath).sendJsonRequest(method, path, body),
        ),
      ).toEqual(expected);
    });

    it('rejects a form-encoded body', async () => {
      const formHeaders = { 'content-type': 'application/x-www-form-urlencoded' };
      expect(
        summarizeResponse(
          await httpApp.createClientAs(MANAGER, basePath).sendRawRequest('POST', '', formHeaders, 'a=1'),
        ),
      ).toBe('415 unsupported_media_type');
    });
  });

  it('guards a route that has no @CurrentTenant() parameter', async () => {
    expect(summarizeResponse(await httpApp.createClientAs(null, '/guarded').get('/no-parameter'))).toBe(
      '401 unauthorized',
    );
    expect(
      summarizeResponse(
        await httpApp.createClientAs(OPERATOR, '/guarded').get('/no-parameter?allTenants=true'),
      ),
    ).toEqual({
      reached: true,
    });
  });

  it("responds to an uncaught WebhookError with the error's status code", async () => {
    expect(summarizeResponse(await httpApp.createClientAs(MANAGER, '/guarded').get('/uncaught'))).toBe(
      '404 not_found',
    );
  });

  it('awaits resolvePrincipal once per request, and propagates its exception', async () => {
    let callCount = 0;
    const resolvePrincipal = async () => {
      if (++callCount > 1) throw new ForbiddenException('Suspended.');
      return MANAGER;
    };
    await using isolatedApp = await startHttpApp(platform, {
      admin: false,
      controllers,
      webhooks: { resolvePrincipal },
    });
    expect((await isolatedApp.sendRequest('GET', '/guarded')).body).toEqual({ tenantId: 'acme' });
    expect((await isolatedApp.sendRequest('GET', '/guarded')).body).toMatchObject({
      statusCode: 403,
      message: 'Suspended.',
    });
  });
});
