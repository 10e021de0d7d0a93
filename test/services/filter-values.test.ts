import { acme, createTestApp, createReceiver, describeEachStore } from '../support/app.js';

const TYPES = ['job.failed', 'job.started', 'Job.own', 'jobs.failed', 'a_b.x', 'a%b.x', 'é😀.x'];
const formatDate = (date: Date, dayOffset = 0) =>
  new Date(date.getTime() + dayOffset * 86_400_000).toISOString().slice(0, 10);

describeEachStore('filter values', (createStore) => {
  async function createDeadLetters() {
    const receiver = await createReceiver({ respond: () => 404 });
    const { manager, history, delivery } = await createTestApp(createStore().options);
    const startedAt = new Date();
    await manager.register(acme, { url: receiver.url });
    await Promise.all(
      TYPES.map((type) => manager.dispatch(acme, { type, jobId: '1' }, { until: 'settled' })),
    );
    const counters = [
      async (filter) => (await history.list(acme, filter)).items.length,
      async (filter) => (await delivery.deadLetterPage(acme, filter)).items.length,
      async (filter) => (await delivery.deadLetterSummary(acme, filter))[0]?.count ?? 0,
      async (filter) => delivery.replayAll(acme, filter, { dryRun: true }),
    ];
    const expectMatchCount = async (filter, expected) =>
      expect([filter, await Promise.all(counters.map((count) => count(filter)))]).toEqual([
        filter,
        counters.map(() => expected),
      ]);
    return { delivery, startedAt, counters, expectMatchCount };
  }

  test('a date without a time as until includes that entire UTC day', async () => {
    const { delivery, startedAt, expectMatchCount } = await createDeadLetters();
    const filter = { since: formatDate(startedAt), until: formatDate(new Date()) };
    await expectMatchCount(filter, TYPES.length);
    await expectMatchCount({ until: formatDate(startedAt, -1) }, 0);
    expect(await delivery.clearDeadLetters(acme, filter)).toBe(TYPES.length);
  });

  test('eventType matches as a subscription does', async () => {
    const { delivery, expectMatchCount } = await createDeadLetters();
    const expectedCounts = {
      ' job.* ': 2,
      'job*': 3,
      '*': 7,
      job: 0,
      'job.failed': 1,
      'a_*': 1,
      'a%*': 1,
      'é😀*': 1,
    };
    for (const [eventType, expected] of Object.entries(expectedCounts))
      await expectMatchCount({ eventType }, expected);
    expect(await delivery.clearDeadLetters(acme, { eventType: 'job.*' })).toBe(2);
    expect(await delivery.replayAll(acme, { eventType: 'a*' })).toBe(2);
  });

  test('a value that cannot be what the user intended is invalid_input', async () => {
    const { delivery, counters, expectMatchCount } = await createDeadLetters();
    for (const [filter, cause] of [
      [{ since: '2027-01-06', until: '2027-01-05' }, 'is after until'],
      [{ eventType: '*.failed' }, 'has a * before its end'],
      [{ eventType: 'job.started,job.failed' }, 'is a list'],
      [{ since: 2099 }, 'since is not a valid, unambiguous time'],
      [{ since: 20990105 }, 'since is not a valid, unambiguous time'],
      [{ until: 20200105080000 }, 'until is not a valid, unambiguous time'],
    ] as const) {
      for (const run of [...counters, async (value) => delivery.clearDeadLetters(acme, value)])
        await expect(run(filter)).rejects.toMatchObject({
          code: 'invalid_input',
          message: expect.stringContaining(cause),
        });
    }
    await expectMatchCount({}, TYPES.length);
  });
});
