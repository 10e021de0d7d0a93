import type { DynamicModule } from '@nestjs/common';
import { createInvalidInputError } from '../model/errors.js';
import { TransactionResolver } from '../services/transaction-resolver.js';
import { TOKEN_TRANSPORT } from '../transport/oauth2/oauth2-sender.js';
import { Transport } from '../transport/transport.js';
import { IN_MEMORY } from '../store/sqlite/open-file.js';
import { sqliteStore } from '../store/sqlite/sqlite-store.js';
import { TimerFactory } from '../util/timer-factory.js';
import type { WebhookModuleOptions } from '../webhook-options.js';
import { WebhookModule } from '../webhook.module.js';
import { CommittedTransactionResolver } from './committed-transaction-resolver.js';
import { StubTokenTransport } from './stub-token-transport.js';
import { StubTransport } from './stub-transport.js';
import { WebhookTester } from './webhook-tester.js';

/** The options of `WebhookTestingModule`: the application's own, and one more. */
export interface WebhookTestingOptions extends WebhookModuleOptions {
  /** Uses the given `store` and real transactions, and stubs only the network. Default: `false`. */
  useRealStore?: boolean | undefined;
}

/** Replaces `WebhookModule` in an application's tests: the real engine with an in-memory store and no network access. */
export class WebhookTestingModule {
  /** Unless `useRealStore` is set, it ignores `store` and treats every transaction as committed. */
  static forRoot({ useRealStore = false, ...options }: WebhookTestingOptions = {}): DynamicModule {
    if (typeof useRealStore !== 'boolean' || (useRealStore && !options.store))
      throw createInvalidInputError(
        'WebhookTestingModule options: useRealStore must be a boolean, and true needs a store.',
      );
    const store = useRealStore ? options.store : sqliteStore({ path: IN_MEMORY });
    const webhookModule = WebhookModule.forRoot({ ...options, store });
    return {
      ...webhookModule,
      providers: [
        ...(webhookModule.providers ?? []),
        { provide: Transport, useClass: StubTransport },
        { provide: TOKEN_TRANSPORT, useClass: StubTokenTransport },
        // The timers are unreferenced, so that the process exits even if a test does not close its module.
        { provide: TimerFactory, useFactory: () => new TimerFactory(undefined, false) },
        ...(useRealStore ? [] : [{ provide: TransactionResolver, useClass: CommittedTransactionResolver }]),
        WebhookTester,
      ],
      exports: [WebhookTester],
    };
  }
}
