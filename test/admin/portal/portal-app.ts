import { createJobEvent, createReceiver } from '../../support/app.js';
import { startHttpApp, type HttpApp } from '../../support/http-app.js';
import { createPage, createPortalLink, expectText, navigateToRoute } from './browser.js';

export const HOURLY_RETRY = { maxAttempts: 3, baseDelayMs: 3_600_000, maxDelayMs: 3_600_000 };

/** Starts one application for the enclosing suite. Each call of the returned function creates a tenant in it. */
export function usePortalApp(options?: Parameters<typeof startHttpApp>[1]) {
  let application: HttpApp;
  beforeAll(async () => void (application = await startHttpApp('express', options)));
  afterAll(() => application?.close());

  /** The tenant has the endpoint `main`, with `fields`, which points to a new receiver. */
  return async function createTenant(fields: object = {}) {
    const { manager } = application;
    const tenant = application.createTenant();
    const { context, tenantId } = tenant;
    const receiver = await createReceiver({ tls: false });
    await manager.register(context, { id: 'main', description: 'Main', url: receiver.url, ...fields });
    return {
      ...tenant,
      application,
      manager,
      receiver,
      getRegistration: async (id = 'main') => (await manager.registration(context, id))!,
      dispatch: (jobId: string, overrides: object = {}) =>
        manager.dispatch(context, createJobEvent({ jobId, ...overrides })),
      enqueue: (jobId: string, overrides: object = {}) =>
        manager.enqueue(context, createJobEvent({ jobId, ...overrides })),
      listReceivedJobIds: () => receiver.requests.map(({ json }) => json.job_id as string),
      async openRoute(this: void, route: string, pageOptions?: Parameters<typeof createPage>[0]) {
        const page = await createPage(pageOptions);
        await page.goto(await createPortalLink(application, tenantId));
        await expectText(page, 'Link expires');
        await navigateToRoute(page, route);
        return page;
      },
    };
  };
}

export const GROUP_404_ROUTE = '/dead-letter-group?registrationId=main&reason=rejected&httpStatus=404';
