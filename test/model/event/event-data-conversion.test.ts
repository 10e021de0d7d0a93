import 'reflect-metadata';
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { AxiosError } from 'axios';
import { Exclude, Expose, Transform, Type } from 'class-transformer';
import { buildSync } from 'esbuild';
import * as fc from 'fast-check';
import { of } from 'rxjs';
import { z } from 'zod';
import { serializeData } from '../../../src/model/event/event-data.js';
import {
  acme,
  createTestApp,
  createJobEvent,
  createReceiver,
  describeEachStore,
  createTempDirectory,
} from '../../support/app.js';
import { expectProperty, expectThrownWebhookError } from '../../support/properties.js';

const serialize = (data: unknown) => serializeData(data, 2 ** 20).toString();

class User {
  id = 1;
  @Exclude() passwordHash = 'secret';
}

function createAxiosError() {
  return new AxiosError('timed out', 'ETIMEDOUT', { headers: { Authorization: 'secret' } } as never);
}

describe('class-transformer exclusions', () => {
  class Admin extends User {
    @Exclude({ toPlainOnly: true }) token = 1n;
    @Exclude({ toClassOnly: true }) role = 'admin';
    @Expose({ groups: ['staff'] }) notes = 'secret';
    @Exclude() self = this;
  }
  @Exclude()
  class Account {
    @Expose() name = 'acme';
    apiKey = 'secret';
  }
  class CopyingUser extends User {
    toJSON() {
      return Object.assign({ kind: 'user' }, this);
    }
  }
  class Order {
    @Expose({ name: 'order_url' }) url = new URL('https://example.com/');
    @Transform(({ value }) => value.toFixed(2)) total = 5;
    @Type(() => User, { discriminator: { property: 'kind', subTypes: [{ name: 'user', value: User }] } })
    buyer = new User();
    formatTotal = () => String(this.total);
  }

  test.each([
    ['an entity', new User(), '{"id":1}'],
    ['a nested entity', { users: [{ user: new User() }] }, '{"users":[{"user":{"id":1}}]}'],
    ['a Set', new Set([new User()]), '[{"id":1}]'],
    ['a Map', new Map([['a', new User()]]), '{"a":{"id":1}}'],
    ['a toJSON result', { toJSON: () => new User() }, '{"id":1}'],
    ['a toJSON that copies its instance', new CopyingUser(), '{"kind":"user","id":1}'],
    ['a subclass with options', new Admin(), '{"id":1,"role":"admin"}'],
    ['an excluded class', new Account(), '{"name":"acme"}'],
    [
      'a class with other decorators',
      new Order(),
      '{"url":"https://example.com/","total":5,"buyer":{"id":1}}',
    ],
  ])('apply to %s', (_name, data, expected) => {
    expect(serialize(data)).toBe(expected);
  });

  test.each([
    ['installed', {}, '{"id":1}'],
    ['absent', { external: ['class-transformer'] }, '{"id":1,"hash":2}'],
  ])('in a single-file bundle where class-transformer is %s', (state, options, expected) => {
    const outfile = join(createTempDirectory(), 'main.cjs');
    const contents = `
      import { serializeData } from './dist/model/event/event-data.js';
      ${state === 'installed' ? "import { Exclude } from 'class-transformer';" : 'const Exclude = () => () => {};'}
      class User { id = 1; hash = 2; }
      Exclude()(User.prototype, 'hash');
      process.stdout.write(serializeData(new User(), 100));`;
    const stdin = { contents, resolveDir: process.cwd() };
    buildSync({ stdin, outfile, bundle: true, platform: 'node', logLevel: 'error', ...options });
    expect(execFileSync(process.execPath, [outfile], { encoding: 'utf8' })).toBe(expected);
  });
});

test.each([
  [
    'an error with properties',
    Object.assign(new TypeError('bad', { cause: 1 }), { sql: 1 }),
    'TypeError',
    'bad',
  ],
  ['an error with toJSON', createAxiosError(), 'AxiosError', 'timed out'],
  ['an error from toJSON', { toJSON: createAxiosError }, 'AxiosError', 'timed out'],
  ['a DOMException', new DOMException('stopped', 'AbortError'), 'AbortError', 'stopped'],
  [
    'a prototype-based error',
    Object.assign(Object.create(Error.prototype), { message: 'old', key: 1 }),
    'Error',
    'old',
  ],
])('writes only the name and message of %s', (_name, error, name, message) => {
  expect(serialize({ error })).toBe(JSON.stringify({ error: { name, message } }));
});

test('writes a Set as an array and a Map as an object', () => {
  const data = new Map<unknown, unknown>([
    [1, new Set(['a', undefined])],
    ['__proto__', NaN],
    ['absent', undefined],
    ['date', { toJSON: () => new Date(0) }],
  ]);
  expect(serialize(data)).toBe('{"1":["a",null],"__proto__":null,"date":"1970-01-01T00:00:00.000Z"}');
});

class Money {
  readonly #cents = 5;
  getCents() {
    return this.#cents;
  }
}

test.each([
  ['RegExp', /a/],
  ['Promise', Promise.resolve(1)],
  ['WeakMap', new WeakMap()],
  ['WeakRef', new WeakRef({})],
  ['ArrayBuffer', new ArrayBuffer(1)],
  ['DataView', new DataView(new ArrayBuffer(1))],
  ['Blob', new Blob(['a'])],
  ['Headers', new Headers({ a: 'b' })],
  ['URLSearchParams', new URLSearchParams('a=b')],
  ['Array Iterator', [1].values()],
  ['Readable', Readable.from(['a'])],
  ['Observable', of(1)],
  ['Money', new Money()],
  ['function', () => 1],
  ['symbol', Symbol('done')],
  ['two keys written as "1"', new Map<unknown, number>().set(1, 1).set('1', 2)],
  ['key of type User', new Map([[new User(), 1]])],
])('rejects %s with its path', (description, value) => {
  expect(() => serialize({ items: [{ value }] })).toThrow(
    expectThrownWebhookError(new RegExp(String.raw`${description} at data\.items\[0\]\.value\.`)),
  );
});

test('writes other values as JSON.stringify does, up to the exact size limit', () => {
  class Wrapper {
    constructor(readonly value: unknown) {}
  }
  class Empty {}
  const values = fc.anything({
    withBoxedValues: true,
    withDate: true,
    withNullPrototype: true,
    withSparseArray: true,
  });
  return expectProperty(
    fc.property(
      fc.oneof(
        values,
        fc.float64Array(),
        fc.uint8Array().map((bytes) => Buffer.from(bytes)),
      ),
      (value) => {
        const data = [new Wrapper(value), new Empty()];
        const expected = JSON.stringify(data);
        expect(serializeData(data, Buffer.byteLength(expected)).toString()).toBe(expected);
      },
    ),
  );
});

describeEachStore('converted data', (createStore) => {
  test('reaches the receiver', async () => {
    const [{ manager }, receiver] = [await createTestApp(createStore().options), await createReceiver()];
    await manager.register(acme, { url: receiver.url });
    const data = { users: new Set([new User()]), errors: new Map([['fetch', createAxiosError()]]) };
    await manager.dispatch(acme, createJobEvent({ data }));
    expect(receiver.requests[0]!.json.data).toEqual({
      users: [{ id: 1 }],
      errors: { fetch: { name: 'AxiosError', message: 'timed out' } },
    });
  });
});

test('a schema that allows unknown keys does not expose private properties', async () => {
  const schema = z.object({ users: z.array(z.looseObject({ id: z.number() })), error: z.looseObject({}) });
  const [{ manager }, receiver] = [
    await createTestApp({ events: { audit: { schema } } }),
    await createReceiver(),
  ];
  await manager.register(acme, { url: receiver.url });
  const data = { users: [new User()], error: createAxiosError() };
  await manager.dispatch(acme, createJobEvent({ type: 'audit', data }));
  const sentData = receiver.requests[0]!.json.data;
  expect(sentData.users).toEqual([{ id: 1 }]);
  expect(sentData.error.code).toBe('ETIMEDOUT');
  expect(JSON.stringify(sentData)).not.toContain('secret');
});
