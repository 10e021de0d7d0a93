import { VersioningType } from '@nestjs/common';
import { DocumentBuilder, SwaggerModule } from '@nestjs/swagger';
import { validate } from '@readme/openapi-parser';
import { Validator } from '@seriousme/openapi-schema-validator';
import { toStandardJsonSchema } from '@valibot/to-json-schema';
import { Ajv2020 } from 'ajv/dist/2020.js';
import formats from 'ajv-formats';
import * as v from 'valibot';
import { z } from 'zod';
import { defineEvents, WebhookCatalogue } from '../../src/index.js';
import { listAllRoutes, PLATFORMS, startHttpApp, type HttpApp } from '../support/http-app.js';

async function expectValidDocument(document: object): Promise<void> {
  const cloneDocument = () => JSON.parse(JSON.stringify(document));
  expect(await new Validator().validate(cloneDocument())).toEqual({ valid: true });
  expect(await validate(cloneDocument())).toMatchObject({ valid: true, warnings: [] });
}

/** Returns a validator for the schemas of an OpenAPI 3.1 document. If `isStrict`, undocumented fields are errors. */
function createSchemaValidator(document: object, isStrict = false) {
  const schemaDocument = JSON.parse(JSON.stringify(document), (_key, value) =>
    isStrict && value?.properties && value.required ? { additionalProperties: false, ...value } : value,
  );
  const ajv = formats.default(new Ajv2020({ strict: false })).addSchema(schemaDocument, 'document');
  return ({ $ref }: { $ref: string }, value: unknown) =>
    ajv.validate({ $ref: `document${$ref}` }, value) ? [] : ajv.errors;
}

const getJsonSchema = (bodyDefinition: any) => bodyDefinition.content['application/json'].schema;

function createSwaggerDocument(httpApp: HttpApp, version = '3.0.0'): any {
  return SwaggerModule.createDocument(httpApp.app, new DocumentBuilder().setOpenAPIVersion(version).build());
}

describe.each(PLATFORMS)("the admin routes in an application's Swagger document on %s", (platform) => {
  let httpApp: HttpApp;
  beforeAll(async () => {
    httpApp = await startHttpApp(platform);
  });
  afterAll(() => httpApp.close());

  it.each(['3.1.0', '3.0.0'])('produce a valid OpenAPI %s document', (version) =>
    expectValidDocument(createSwaggerDocument(httpApp, version)),
  );

  it('are all documented, and the portal routes are not', () => {
    const documentedRoutes = Object.entries<object>(createSwaggerDocument(httpApp).paths).flatMap(
      ([path, item]) => Object.keys(item).map((method) => `${method.toUpperCase()} ${path}`),
    );
    const routes = [
      ...listAllRoutes('{id}', '{id}'),
      ['POST', '/portal-links'],
      ['GET', '/events/{id}'],
      ['GET', '/replays/{id}'],
    ];
    expect(documentedRoutes.sort()).toEqual(
      routes.map(([method, path]) => `${method} /webhooks${path}`).sort(),
    );
  });

  it('describe actual requests, responses and errors exactly', async () => {
    const document = createSwaggerDocument(httpApp, '3.1.0');
    const getSchemaErrors = createSchemaValidator(document, true);
    const { api, createDeadLetter } = httpApp.createTenant();
    const allFields = {
      url: `${httpApp.receiver.url}/gone`,
      secret: 'x'.repeat(16),
      events: ['job.*'],
      description: 'd',
      metadata: { a: 1 },
      headers: { 'X-Key': 'k' },
      retryPolicy: { maxAttempts: 2, baseDelayMs: 1000, maxDelayMs: 2000, jitter: 0.5 },
      timeoutMs: 9000,
      rateLimitPerSecond: 100.5,
      ordered: true,
    };
    const bodies: Record<string, object> = {
      'POST /registrations': { id: 'full', active: true, ...allFields },
      'PATCH /registrations/{id}': {
        ...Object.fromEntries(Object.keys(allFields).map((key) => [key, null])),
        url: allFields.url,
        secret: allFields.secret,
      },
      'POST /registrations/{id}/rotate-secret': { secret: 'y'.repeat(16), overlapMs: 60_000 },
      'POST /dead-letters/replay': {
        dryRun: true,
        filter: { httpStatus: null, since: '2020-01-01T00:00:00Z' },
      },
      'POST /deliveries/retry': { filter: { registrationId: 'broken', eventType: 'job.*' } },
      'POST /registrations/{id}/backfill': { since: '2020-01-01T00:00:00Z', idempotencyKey: 'k' },
      'POST /portal-links': { role: 'viewer' },
    };
    const deliveryId = await createDeadLetter('broken', { id: 'broken' });
    for (const [method, template] of [
      ['GET', '/events/{id}'] as const,
      ...listAllRoutes('{id}', '{id}'),
      ['POST', '/portal-links'] as const,
    ]) {
      const route = `${method} ${template}`;
      const { requestBody, responses: documentedResponses } =
        document.paths[`/webhooks${template}`][method.toLowerCase()];
      const path = template.replace(
        '{id}',
        /^\/(?:registrations|events)/.test(template) ? 'broken' : deliveryId,
      );
      const body = bodies[route];
      const responses = [
        await api.sendJsonRequest(method, path, body),
        await api.sendJsonRequest(method, `${path}?unknown=1`),
        await api.sendJsonRequest(method, `${path}?tenantId=other`),
        await httpApp.createClient({}).sendJsonRequest(method, path),
        ...(template.includes('{id}')
          ? [await api.sendJsonRequest(method, template.replace('{id}', 'absent'))]
          : []),
      ];
      const schemaErrors = responses.flatMap(({ status, body }) =>
        status === 204 ? [] : getSchemaErrors(getJsonSchema(documentedResponses[status]), body),
      );
      if (body) schemaErrors.push(...getSchemaErrors(getJsonSchema(requestBody), body)!);
      expect({ route, succeeded: responses[0]!.status < 300, schemaErrors }).toEqual({
        route,
        succeeded: true,
        schemaErrors: [],
      });
    }
  });

  it('describe a replay and its progress exactly', async () => {
    const document = createSwaggerDocument(httpApp, '3.1.0');
    const { api, createDeadLetter } = httpApp.createTenant();
    await createDeadLetter();
    const filter = { registrationId: 'broken', eventType: 'job.*', reason: 'rejected', httpStatus: 404 };
    const { replayId } = (await api.post('/dead-letters/replay', { filter })).body;
    for (const template of ['/replays', '/replays/{id}']) {
      const schema = getJsonSchema(document.paths[`/webhooks${template}`].get.responses[200]);
      const { body } = await api.get(template.replace('{id}', replayId));
      expect(body.items?.[0] ?? body).toMatchObject({ total: 1 });
      expect(createSchemaValidator(document, true)(schema, body)).toEqual([]);
    }
  });

  it('list exactly the query parameters that each route accepts', async () => {
    const { api } = httpApp.createTenant();
    for (const [method, path] of listAllRoutes('{id}', '{id}').filter(([, path]) => !path.includes('{'))) {
      const { parameters } = createSwaggerDocument(httpApp).paths[`/webhooks${path}`][method.toLowerCase()];
      const acceptedNames =
        /Use one of (.*)\./
          .exec((await api.sendJsonRequest(method, `${path}?unknown=1`)).body.message)?.[1]
          ?.split(', ') ?? [];
      const commonNames = ['tenantId', 'allTenants', 'cursor', 'limit'];
      const omitCommonNames = (names: string[]) => names.filter((name) => !commonNames.includes(name)).sort();
      expect([method, path, omitCommonNames(parameters.map(({ name }: any) => name))]).toEqual([
        method,
        path,
        omitCommonNames(acceptedNames),
      ]);
    }
  });

  it('stay valid under a prefix, a version and a :tenantId in the path', async () => {
    await using nestedApp = await startHttpApp(platform, {
      admin: { path: 'tenants/:tenantId/hooks' },
      configure: (app) =>
        app.setGlobalPrefix('api').enableVersioning({ type: VersioningType.URI, defaultVersion: '1' }),
    });
    const document = createSwaggerDocument(nestedApp);
    expect(Object.keys(document.paths)).toContain('/api/v1/tenants/{tenantId}/hooks/registrations/{id}');
    await expectValidDocument(document);
  });
});

describe('the event catalogue', () => {
  const Author = z.object({ name: z.string() }).meta({ id: 'Author' });
  const Directory = z.object({
    owner: Author,
    get children() {
      return z.array(Directory);
    },
  });
  const events = defineEvents({
    'job.completed': {
      description: 'Done.',
      schema: z.object({ pages: z.number().default(1), at: z.date() }),
    },
    'directory.created': { schema: Directory },
    'directory/created': { schema: toStandardJsonSchema(v.object({ size: v.number() })) },
    'bare.valibot': { schema: v.object({ size: v.number() }) },
    '注文.作成': {},
  });
  const samples = {
    'job.completed': { at: new Date() },
    'directory.created': { owner: { name: 'a' }, children: [{ owner: { name: 'b' }, children: [] }] },
    'directory/created': { size: 1 },
    'bare.valibot': { size: 1 },
    '注文.作成': [1],
  };
  let httpApp: HttpApp;
  beforeAll(async () => {
    httpApp = await startHttpApp('express', { webhooks: { events, headerPrefix: 'X-Acme' } });
  });
  afterAll(() => httpApp.close());

  it('is listed with the JSON Schema of the sent data, if the schema library provides one', async () => {
    const { items, nextCursor } = (await httpApp.createTenant().viewer.get('/event-types')).body;
    expect(nextCursor).toBeNull();
    expect(items).toEqual(
      expect.arrayContaining([
        { type: 'job.started', description: expect.any(String), schema: null },
        {
          type: 'job.completed',
          description: 'Done.',
          schema: expect.objectContaining({ required: ['pages', 'at'] }),
        },
        {
          type: 'directory/created',
          description: null,
          schema: expect.objectContaining({ properties: { size: { type: 'number' } } }),
        },
        { type: 'bare.valibot', description: null, schema: null },
      ]),
    );
  });

  it('is exported as a valid OpenAPI 3.1 document', async () => {
    const document = httpApp.app.get(WebhookCatalogue).toOpenApi({ title: 'Acme', version: '2' });
    expect(document).toMatchObject({ openapi: '3.1.0', info: { title: 'Acme', version: '2' } });
    expect(Object.keys(document.webhooks)).toEqual(
      expect.arrayContaining([...Object.keys(events), 'job.failed', 'webhook.test']),
    );
    await expectValidDocument(document);
    expect(() => httpApp.app.get(WebhookCatalogue).toOpenApi({ titel: 'x' } as never)).toThrow(
      /"titel" is not known/,
    );
  });

  it('describes the bodies and headers that are sent to a receiver', async () => {
    const document: any = httpApp.app.get(WebhookCatalogue).toOpenApi();
    const getSchemaErrors = createSchemaValidator(document);
    const getBodySchema = (type: string) => getJsonSchema(document.webhooks[type].post.requestBody);
    const { context } = httpApp.createTenant();
    await httpApp.manager.register(context, { id: 'a', url: httpApp.receiver.url });
    for (const [type, data] of Object.entries(samples))
      await httpApp.manager.dispatch(context, { type, jobId: 1, data });
    await httpApp.manager.sendTest(context, 'a');

    const requests = await httpApp.receiver.waitForRequests(6);
    const documentedHeaders = Object.values<any>(document.components.parameters)
      .filter(({ required }) => required)
      .map(({ name }) => name.toLowerCase());
    for (const { json, headers } of requests) {
      expect(getSchemaErrors(getBodySchema(json.event_type), json)).toEqual([]);
      expect(
        Object.keys(headers)
          .filter((name) => /^(x-acme|webhook)-/.test(name))
          .sort(),
      ).toEqual(documentedHeaders.toSorted((a, b) => (a < b ? -1 : 1)));
    }
    const invalidPayload = {
      ...requests[1]!.json,
      data: { owner: { name: 'a' }, children: [{ owner: { name: 7 }, children: [] }] },
    };
    expect(getSchemaErrors(getBodySchema('directory.created'), invalidPayload)).toMatchObject([
      { instancePath: '/data/children/0/owner/name' },
    ]);
  });

  it('omits the headers of a disabled signature scheme', async () => {
    await using standardSchemeApp = await startHttpApp('express', {
      admin: false,
      webhooks: { signatureSchemes: ['standard'] },
    });
    const text = JSON.stringify(standardSchemeApp.app.get(WebhookCatalogue).toOpenApi());
    expect([text.includes('webhook-signature'), text.includes('X-NextPDF-Signature')]).toEqual([true, false]);
  });
});
