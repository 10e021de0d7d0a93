import { acme, createTestApp, createJobEvent, createReceiver } from '../support/app.js';

test('redacts a header value that the response contains, plain or JSON-escaped', async () => {
  const token = 'ab/cd"ef/gh';
  const variants = [
    `Bearer ${token}`,
    token,
    JSON.stringify(token),
    JSON.stringify(token).replaceAll('/', '\\/'),
  ];
  const receiver = await createReceiver({ respond: { body: variants.join(' ') } });
  const { manager, history } = await createTestApp();
  await manager.register(acme, { url: receiver.url, headers: { Authorization: `Bearer ${token}` } });
  await manager.dispatch(acme, createJobEvent());
  const { items } = await history.list(acme);
  const { attempts } = await history.get(acme, items[0]!.deliveryId);
  expect(attempts[0]!.responseBody).toBe('[hidden] [hidden] "[hidden]" "[hidden]"');
});

test('stores no part of a header value that the response echoes across byte 2,048', async () => {
  const token = 'token-0123456789';
  const padding = '.'.repeat(2049 - token.length);
  const receiver = await createReceiver({ respond: { body: padding + token } });
  const { manager, history } = await createTestApp();
  await manager.register(acme, { url: receiver.url, headers: { 'X-Key': token } });
  await manager.dispatch(acme, createJobEvent());
  const { items } = await history.list(acme);
  expect((await history.get(acme, items[0]!.deliveryId)).attempts[0]!.responseBody).toBe(padding);
});
