import {
  acme,
  createTestApp,
  globex,
  createJobEvent,
  createReceiver,
  describeEachStore,
} from '../../support/app.js';

describeEachStore("enqueue calls that exceed the store's throughput", (createStore) => {
  test("one tenant's burst is rejected at the limit while another tenant's call succeeds", async () => {
    const { manager } = await createTestApp(createStore().options);
    const receiver = await createReceiver();
    await manager.register(globex, { url: receiver.url });
    const largeEvent = createJobEvent({ data: 'x'.repeat(2 ** 20 - 2048) });
    const tryEnqueue = (tenant) =>
      manager.enqueue(tenant, largeEvent).then(
        () => 'stored',
        ({ code }) => code,
      );

    const burst = Array.from({ length: 300 }, () => tryEnqueue(acme));
    const [otherTenantResult, sameTenantResult] = await Promise.all([tryEnqueue(globex), tryEnqueue(acme)]);

    expect([otherTenantResult, sameTenantResult]).toEqual(['stored', 'overloaded']);
    expect((await Promise.all(burst)).indexOf('overloaded')).toBe(256);
    expect(await tryEnqueue(acme)).toBe('stored');
    await receiver.waitForRequests(1);
  });
});
