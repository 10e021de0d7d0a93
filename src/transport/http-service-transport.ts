import { validateHeaderName, validateHeaderValue } from 'node:http';
import { HttpService } from '@nestjs/axios';
import { Axios, type AxiosInstance, type AxiosResponse, type InternalAxiosRequestConfig } from 'axios';
import { firstValueFrom } from 'rxjs';
import type { TransportResult } from '../model/delivery/transport-result.js';
import { IoTimeout } from '../util/io-timeout.js';
import type { ThrottledLogger } from '../util/throttled-logger.js';
import { Transport, type OutgoingRequest } from './transport.js';

/** The connection sets these from the final URL and body. */
const CONNECTION_HEADERS = new Set(['host', 'content-length', 'connection', 'transfer-encoding']);
const INTERCEPTOR_FAILURE: TransportResult = {
  failure: 'local',
  message: 'The sender could not prepare the request.',
};

/**
 * Passes each request through a private `HttpService`, for the interceptors of the `configureHttp` option, and then to
 * `transport`. The egress gate therefore checks the URL that the interceptors leave.
 */
export class HttpServiceTransport extends Transport {
  readonly httpService: HttpService;

  constructor(
    private readonly transport: Transport,
    private readonly logger: ThrottledLogger,
  ) {
    super();
    // axios.create() would copy the application's global defaults, including its Authorization header.
    const instance = new Axios({
      adapter: () =>
        Promise.reject(
          new Error('This HttpService sends only webhooks. Use another one for other requests.'),
        ),
    });
    instance.request = instance.request.bind(instance);
    this.httpService = new HttpService(instance as AxiosInstance);
  }

  /** The receiver's response decides the result, whatever a response interceptor returns or throws. */
  send(original: OutgoingRequest): Promise<TransportResult> {
    const { url, headers, body, timeoutMs } = original;
    const { promise, resolve } = Promise.withResolvers<TransportResult>();
    const startedAt = performance.now();
    let isPreparing = true;
    const handleInterceptorError = (error: unknown): void => {
      this.logger.logError('An interceptor of configureHttp failed', error);
      if (!isPreparing) return;
      isPreparing = false;
      timeout.clear();
      resolve(INTERCEPTOR_FAILURE);
    };
    // Half of the timeout is left for the receiver, so that a slow interceptor cannot make its attempt time out.
    const timeout = new IoTimeout(timeoutMs / 2, () =>
      handleInterceptorError(`it did not finish within ${timeoutMs / 2} ms`),
    );

    const adapter = async (config: InternalAxiosRequestConfig): Promise<AxiosResponse> => {
      if (!isPreparing) throw new Error('The attempt has ended, and an interceptor cannot send it again.');
      const remainingMs = Math.max(timeoutMs - (performance.now() - startedAt), timeoutMs / 2);
      const request = { ...original, ...this.toOutgoingRequest(config, Math.ceil(remainingMs)) };
      isPreparing = false;
      timeout.clear();
      const result = await this.transport.send(request);
      resolve(result);
      const isResponse = 'status' in result;
      const data = isResponse ? Buffer.from(result.body) : undefined;
      return {
        status: isResponse ? result.status : 0,
        statusText: isResponse ? '' : result.message,
        headers: {},
        data,
        config,
      };
    };
    firstValueFrom(
      this.httpService.request({
        method: 'post',
        url: url.href,
        headers: toAxiosHeaders(headers),
        data: Buffer.concat(body),
        adapter,
      }),
    ).catch(handleInterceptorError);
    return promise;
  }

  close(): Promise<void> {
    return this.transport.close();
  }

  private toOutgoingRequest(config: InternalAxiosRequestConfig, timeoutMs: number): OutgoingRequest {
    const url = URL.parse(this.httpService.axiosRef.getUri(config));
    if (!url || url.username || url.password)
      throw new Error('config.url must be an absolute URL without credentials.');
    const data: unknown = config.data;
    if (typeof data !== 'string' && !(data instanceof Uint8Array))
      throw new Error('config.data must be a Buffer or a string.');
    const headers = Object.entries(config.headers.toJSON(true) as Record<string, string>).filter(
      ([name]) => !CONNECTION_HEADERS.has(name.toLowerCase()),
    );
    for (const [name, value] of headers) {
      validateHeaderName(name);
      validateHeaderValue(name, value);
    }
    return { url, headers: Object.fromEntries(headers), body: [Buffer.from(data)], timeoutMs };
  }
}

/** axios treats some lowercase names, such as `post` and `common`, as groups of default headers. */
function toAxiosHeaders(headers: OutgoingRequest['headers']): Record<string, string> {
  return Object.fromEntries(
    Object.entries(headers).map(([name, value]) => [
      /^[a-z]+$/.test(name) ? name.toUpperCase() : name,
      value,
    ]),
  );
}
