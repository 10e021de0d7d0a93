/**
 * Returns the application's `class-transformer`, or `undefined` if it is not installed. This file is CommonJS because
 * `require` inside `try` is synchronous, and bundlers resolve it as an optional dependency.
 */
function loadClassTransformer(): unknown {
  try {
    return require('class-transformer');
  } catch {
    return undefined;
  }
}

export = loadClassTransformer;
