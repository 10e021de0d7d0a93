import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';

/** Forwards TCP to the server of `url` and adds `roundTripMs` to each response. Resolves with the proxy's URL. */
export async function startDelayProxy(url: string, roundTripMs: number): Promise<string> {
  const target = new URL(url);
  const server = createServer({ noDelay: true }, (client) => {
    const upstream = connect({ host: target.hostname, port: Number(target.port), noDelay: true });
    // Timers have a resolution of 1 ms, so the whole delay is applied in one direction.
    client.pipe(upstream);
    upstream.on('data', (chunk: Buffer) => setTimeout(() => client.write(chunk), roundTripMs));
    const closeWith = (first: Socket, second: Socket): void => {
      first.on('error', () => undefined).on('close', () => setTimeout(() => second.destroy(), roundTripMs));
    };
    closeWith(client, upstream);
    closeWith(upstream, client);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return Object.assign(new URL(url), { port: String((server.address() as AddressInfo).port) }).href;
}
