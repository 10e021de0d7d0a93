import { HTTPParser } from 'http-parser-js';
import { RESPONSE_SNIPPET_BYTES, type HttpResponse } from '../../model/delivery/transport-result.js';

const MAX_BODY_BYTES = 65_536;
/** Also limits what the parser buffers or skips: interim responses, chunk extensions and trailers. */
const MAX_TOTAL_BYTES = 262_144;
const EMPTY_BODY = new Uint8Array();
const SKIP_BODY = 1;

// The default, 'ascii', clears the high bit and so turns the byte 0x8D into a carriage return. node:http uses latin1.
HTTPParser.encoding = 'latin1';

interface ResponseHead {
  readonly statusCode?: number;
  /** Alternating names and values. */
  readonly headers: readonly string[];
  readonly shouldKeepAlive?: boolean;
}

/** Parser state that the package's type declarations omit. */
interface ParserState {
  readonly info: ResponseHead;
  readonly offset: number;
  readonly end: number;
}

/**
 * Parses the response to one request and skips interim responses. The status is available as soon as its line is.
 * undici and node:http are not used, because both expose every request to the application's instrumentation, which
 * adds trace headers and records the URL.
 */
export class ResponseParser {
  hasReceivedBytes = false;
  isHeadComplete = false;
  isComplete = false;
  readonly #parser = new HTTPParser(HTTPParser.RESPONSE) as InstanceType<typeof HTTPParser> & ParserState;
  readonly #maxSnippetBytes: number;
  #head: ResponseHead | undefined;
  #isReusable = false;
  #snippet: Uint8Array = EMPTY_BODY;
  #bodyBytes = 0;
  #totalBytes = 0;
  #hasInvalidStatus = false;

  constructor(maxSnippetBytes = RESPONSE_SNIPPET_BYTES) {
    this.#maxSnippetBytes = maxSnippetBytes;
    const parser = this.#parser;
    parser.parseHeader = parseTrimmedHeader;
    parser[HTTPParser.kOnHeadersComplete] = () => this.#handleHead(parser.info);
    parser[HTTPParser.kOnBody] = (chunk) => this.#handleBody(chunk);
    parser[HTTPParser.kOnMessageComplete] = () => {
      if (!this.isHeadComplete || this.isComplete) return;
      this.isComplete = true;
      if (parser.offset < parser.end) this.#isReusable = false;
    };
  }

  /** The final status code, or `undefined` until its status line has been parsed. */
  get status(): number | undefined {
    const { statusCode = 0 } = this.#head ?? this.#parser.info;
    return statusCode >= 200 && !this.#hasInvalidStatus ? statusCode : undefined;
  }

  /** Whether the connection can be used for another request. */
  get isReusable(): boolean {
    return this.isComplete && this.#isReusable;
  }

  /** Returns an error if the response is malformed or exceeds a size limit. Parsing cannot continue after one. */
  parseChunk(chunk: Buffer): Error | undefined {
    this.hasReceivedBytes = true;
    this.#totalBytes += chunk.length;
    const result = this.#parser.execute(chunk);
    if (this.#bodyBytes > MAX_BODY_BYTES) this.#isReusable = false;
    if (this.isComplete) return undefined;
    const isTooLarge = this.#bodyBytes > MAX_BODY_BYTES || this.#totalBytes > MAX_TOTAL_BYTES;
    if (typeof result === 'number' && !isTooLarge && !this.#hasInvalidStatus) return undefined;
    return Object.assign(new Error('The response is malformed or too large.'), { name: 'HTTPParserError' });
  }

  /** Completes a body that is delimited by the end of the connection. */
  finishParsing(): void {
    this.#parser.finish();
  }

  /** Returns the first value of the header `lowerCaseName`. */
  getHeader(lowerCaseName: string): string | undefined {
    const { headers } = this.#head ?? this.#parser.info;
    for (let index = 0; index < headers.length; index += 2) {
      const name = headers[index]!;
      if (name.length === lowerCaseName.length && name.toLowerCase() === lowerCaseName)
        return headers[index + 1];
    }
    return undefined;
  }

  /** Returns what has been parsed so far, or `undefined` if there is no final status. */
  getResponse(): HttpResponse | undefined {
    const { status } = this;
    if (status === undefined) return undefined;
    return {
      status,
      retryAfter: this.getHeader('retry-after'),
      location: this.getHeader('location'),
      body: this.#snippet,
      isTruncated: !this.isComplete || this.#bodyBytes > this.#maxSnippetBytes || undefined,
    };
  }

  #handleHead(head: ResponseHead): number {
    const { statusCode = 0, shouldKeepAlive = false } = head;
    if (this.isHeadComplete || this.#hasInvalidStatus) return SKIP_BODY;
    // No request asks for an upgrade, so 101 is invalid.
    this.#hasInvalidStatus = statusCode < 100 || statusCode === 101;
    if (statusCode < 200) return SKIP_BODY;
    this.#head = head;
    this.isHeadComplete = true;
    this.#isReusable = shouldKeepAlive;
    if (statusCode !== 204 && statusCode !== 304) return 0;
    // These statuses have no body. If the server sends one anyway, it must not be parsed as the next response.
    if (Number(this.getHeader('content-length')) > 0 || this.getHeader('transfer-encoding'))
      this.#isReusable = false;
    return SKIP_BODY;
  }

  #handleBody(chunk: Buffer): void {
    if (this.#bodyBytes < this.#maxSnippetBytes) {
      const length = Math.min(this.#bodyBytes + chunk.length, this.#maxSnippetBytes);
      this.#snippet = Buffer.concat([this.#snippet, chunk], length);
    }
    this.#bodyBytes += chunk.length;
  }
}

/** The package's pattern for folded headers takes quadratic time on a line that holds only whitespace. */
function parseTrimmedHeader(line: string, headers: string[]): void {
  HTTPParser.prototype.parseHeader(line.trimEnd(), headers);
}
