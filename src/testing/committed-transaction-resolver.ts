import { Injectable } from '@nestjs/common';
import { TransactionResolver } from '../services/transaction-resolver.js';

/** Stores each event immediately, as if its transaction had committed. `dispatch` in a transaction still fails, as in production. */
@Injectable()
export class CommittedTransactionResolver extends TransactionResolver {
  override resolve(): undefined {
    return undefined;
  }
}
