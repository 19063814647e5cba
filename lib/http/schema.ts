import { Ajv, type SchemaObject, type ValidateFunction } from 'ajv';
import { HttpError } from './body.ts';

// The schemas are ours and tested, so start-up need not compile the meta-schema to check them.
const ajv = new Ajv({ meta: false, validateSchema: false, code: { optimize: false } });

/** A function that returns its input as a `T`, or refuses it with a 400 that names `what` and the first fault. */
export function checker<T>(what: string, schema: SchemaObject): (input: unknown) => T {
  let validate: ValidateFunction<T> | undefined;
  return (input) => {
    validate ??= ajv.compile<T>(schema);
    if (validate(input)) return input;
    throw new HttpError(400, ajv.errorsText(validate.errors, { dataVar: what }));
  };
}

/** A type guard, for input that is simply passed over when it does not fit. */
export function matcher<T>(schema: SchemaObject): (input: unknown) => input is T {
  let validate: ValidateFunction<T> | undefined;
  return (input): input is T => (validate ??= ajv.compile<T>(schema))(input);
}

export function object(properties: Record<string, SchemaObject>, required: string[] = []): SchemaObject {
  return { type: 'object', properties, required };
}

export const STRING = { type: 'string' };
export const STRING_MAP = { type: 'object', additionalProperties: STRING };
/** A DNS subdomain, which every name that we look up is. */
export const NAME = { type: 'string', maxLength: 253, pattern: '^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$' };
