import { fork } from 'node:child_process';
import { deriveSecret, type ReceiverCommands } from './protocol.ts';

export interface Endpoint {
  readonly url: string;
  readonly secret: string;
}

export interface Receiver extends ReceiverCommands {
  readonly ca: string;
  getEndpoint(channel: string, tenantId: string, origin?: string): Endpoint;
}

/** Starts an HTTPS receiver in a child process, which exits when this process does. */
export async function startReceiver(): Promise<Receiver> {
  const child = fork(new URL('process.ts', import.meta.url), { execArgv: [], serialization: 'advanced' });
  const pendingCalls = new Map<number, PromiseWithResolvers<never>>();
  let lastId = 0;
  child.on('message', ({ id, result, error }: { id: number; result: never; error?: Error }) => {
    if (error) pendingCalls.get(id)!.reject(error);
    else pendingCalls.get(id)!.resolve(result);
    pendingCalls.delete(id);
  });
  child.on('exit', (code, signal) => {
    throw new Error(`The receiver process exited with ${signal ?? code}.`);
  });
  const createRemoteMethod =
    (method: keyof ReceiverCommands) =>
    (...args: unknown[]): Promise<never> => {
      const call = Promise.withResolvers<never>();
      pendingCalls.set(++lastId, call);
      child.send({ id: lastId, method, args });
      return call.promise;
    };
  const commands: ReceiverCommands = {
    listen: createRemoteMethod('listen'),
    startDelayProxy: createRemoteMethod('startDelayProxy'),
    setResponseMode: createRemoteMethod('setResponseMode'),
    getArrivalCount: createRemoteMethod('getArrivalCount'),
    getConnectionCount: createRemoteMethod('getConnectionCount'),
    getTokenRequestCount: createRemoteMethod('getTokenRequestCount'),
    collectArrivals: createRemoteMethod('collectArrivals'),
  };
  const { ca, origins } = await commands.listen(['127.0.0.1']);
  return {
    ...commands,
    ca,
    getEndpoint: (channel, tenantId, origin = origins[0]) => ({
      url: `${origin}/${channel}/${tenantId}`,
      secret: deriveSecret(tenantId),
    }),
  };
}
