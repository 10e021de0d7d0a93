import { createHmac } from 'node:crypto';
import * as fc from 'fast-check';
import { JobEvent, toJobEvent } from '../../../src/model/event/job-event.js';
import { WebhookPayload } from '../../../src/model/event/payload.js';
import { expectProperty, expectThrownWebhookError } from '../../support/properties.js';

const EVENT = {
  tenantId: 'acme',
  type: 'job.completed',
  jobId: 'job-1',
  occurredAt: '2027-01-05T08:00:00.999Z',
};
const createPayload = (overrides: object = {}) => WebhookPayload.fromJobEvent({ ...EVENT, ...overrides });

describe('a job event', () => {
  test('has empty data and the current time by default', () => {
    const startTime = Date.now();
    const event = new JobEvent({ type: ' job.started ', jobId: 42 });
    expect(event).toMatchObject({ type: 'job.started', jobId: '42', data: {} });
    expect(event.occurredAt.getTime()).toBeGreaterThanOrEqual(startTime);
    expect(Object.isFrozen(event)).toBe(true);
    expect(toJobEvent(event)).toBe(event);
  });

  test('accepts a bigint job id without loss of precision', () => {
    expect(new JobEvent({ type: 'a', jobId: 9007199254740993n }).jobId).toBe('9007199254740993');
  });

  test.each([
    ['type', 'a\r\nb'],
    ['type', ' '],
    ['jobId', ''],
    ['jobId', 1.5],
    ['jobId', 2 ** 53],
    ['idempotencyKey', ''],
    ['tenantId', null],
    ['occurredAt', 'now'],
    ['payload', {}],
  ])('rejects %s: %p with the field name in the message', (field, value) => {
    expect(() => new JobEvent({ ...EVENT, [field]: value })).toThrow(
      expectThrownWebhookError(new RegExp(field)),
    );
  });
});

describe('a payload', () => {
  test('writes its keys in order, and the data as JSON.stringify wrote it', () => {
    const payload = createPayload({ data: { z: 1, k: 'ü', s: 'a\0b' } });
    expect(payload.toJson()).toBe(
      `{"delivery_id":"${payload.deliveryId}","job_id":"job-1","event_type":"job.completed","data":{"z":1,"k":"ü","s":"a\\u0000b"},"timestamp":"2027-01-05T08:00:00.999Z","tenant_id":"acme"}`,
    );
  });

  test("has a unique delivery id, and requires the event's tenantId", () => {
    expect(createPayload().deliveryId).not.toBe(createPayload().deliveryId);
    expect(() => createPayload({ tenantId: undefined })).toThrow(expectThrownWebhookError(/tenantId/));
  });

  test('is unaffected by later changes to the data', () => {
    const data = { pages: 1 };
    const payload = createPayload({ data });
    data.pages = 2;
    (payload.data as typeof data).pages = 3;
    expect(payload.toArray().data).toEqual({ pages: 1 });
  });

  test('keeps the digits of a raw number, through JSON.stringify too', () => {
    const payload = createPayload({ data: { id: JSON.rawJSON('9007199254740993') } });
    expect(payload.toJson()).toContain('{"id":9007199254740993}');
    expect(JSON.stringify(payload)).toBe(payload.toJson());
  });

  test('signs {timestamp}.{body}, at the event’s time by default', () => {
    const payload = createPayload();
    const computeHmac = (timestamp: number) =>
      createHmac('sha256', 'sécret').update(`${timestamp}.${payload.toJson()}`).digest('hex');
    expect(payload.signedTimestamp()).toBe(Date.UTC(2027, 0, 5, 8) / 1000);
    expect([payload.sign('sécret'), payload.sign('sécret', 0)]).toEqual([
      computeHmac(payload.signedTimestamp()),
      computeHmac(0),
    ]);
    expect(() => payload.sign('')).toThrow(expectThrownWebhookError(/secret/));
    expect(() => payload.sign('s', 1.5)).toThrow(expectThrownWebhookError(/seconds/));
  });

  test('matches JSON.stringify for any ids and data', () => {
    const names = fc.string({ unit: fc.constantFrom('a', '"', '\\', '$&', '注', '😀'), minLength: 1 });
    return expectProperty(
      fc.property(names, fc.jsonValue({ stringUnit: 'binary' }), (name, data) => {
        const payload = createPayload({ tenantId: name, jobId: name, type: name, data });
        const body = {
          delivery_id: payload.deliveryId,
          job_id: name,
          event_type: name,
          data,
          timestamp: EVENT.occurredAt,
          tenant_id: name,
        };
        expect(payload.toJson()).toBe(JSON.stringify(body));
      }),
    );
  });
});
