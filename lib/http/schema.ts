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

const REQUIRED = Symbol('required');

/** Its properties are optional unless they are `required`, and others are allowed. */
export function object(properties: Record<string, SchemaObject> = {}): SchemaObject {
  const names = Object.entries(properties).flatMap(([name, schema]) => (REQUIRED in schema ? name : []));
  return { type: 'object', properties, required: names };
}

export const required = (schema: SchemaObject): SchemaObject => ({ ...schema, [REQUIRED]: true });
export const requiredObject: typeof object = (properties) => required(object(properties));
export const arrayOf = (items: SchemaObject): SchemaObject => ({ type: 'array', items });

export const NUMBER = { type: 'number' };
export const STRING = { type: 'string' };
export const STRING_MAP = { type: 'object', additionalProperties: STRING };
/** A DNS subdomain, which every name that we look up is. */
export const NAME = { type: 'string', maxLength: 253, pattern: '^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$' };
