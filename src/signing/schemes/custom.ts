/** The input of a custom scheme's `sign`. */
export interface SignInput {
  /** The bytes that are sent. */
  readonly body: Buffer;
  /** The secrets in force, newest first. There are two during a rotation overlap. */
  readonly secrets: readonly [current: string, ...previous: string[]];
  /** Unix seconds of this attempt. */
  readonly timestamp: number;
  readonly deliveryId: string;
}

/** The input of a custom scheme's `verify`. */
export interface VerifyInput {
  readonly body: Buffer;
  /** The names are in lower case. */
  readonly headers: Readonly<Record<string, string | undefined>>;
  /** The secrets that were passed to `verifyWebhook`. */
  readonly secrets: readonly string[];
  readonly toleranceMs: number;
}

/** Header values by name. A number is converted to a string, and `undefined` omits the header. */
export type HeaderValues = Readonly<Record<string, string | number | undefined>>;

/** A signature scheme that the application implements. Its functions must be synchronous. */
export interface CustomScheme {
  /** Returns the signature's headers. */
  sign(input: SignInput): HeaderValues;
  /** Returns `true` if the request is valid. Only `verifyWebhook` calls it. */
  verify?(input: VerifyInput): boolean;
}

/** A custom scheme as a receiver needs it. */
export type CustomVerifier = Required<Pick<CustomScheme, 'verify'>> & Partial<Pick<CustomScheme, 'sign'>>;
