/** The API client. Its paths and types are generated from the server's OpenAPI document. */

import createClient, { type Client } from "openapi-fetch";

import type { components, paths } from "../generated/api.d.ts";

export type Schemas = components["schemas"];
export type ApiClient = Client<paths>;
export type ModelMetadata = Schemas["OnnxMetadata"];

export interface Connection {
  serverUrl: string;
  apiKey: string;
}

export const REQUEST_TIMEOUT_MS = 60_000;

/** An error response. `problem` is a problem document, unless a proxy sent the response. */
export class ApiError extends Error {
  readonly status: number;

  constructor(response: Response, problem?: Schemas["Problem"]) {
    super(problem?.detail ?? `The server responded with status ${response.status}.`);
    this.status = response.status;
  }
}

/** A request that got no complete response. The server may or may not have processed it. */
export class NetworkError extends Error {}

export function createApiClient({ serverUrl, apiKey }: Connection): ApiClient {
  const client = createClient<paths>({
    baseUrl: serverUrl,
    headers: { Authorization: `Bearer ${apiKey}` },
    cache: "no-store",
  });
  client.use({
    // A browser reports a refused cross-origin request as a network failure.
    onError: ({ error }) =>
      new NetworkError(
        `No response from ${serverUrl}. Check the network, and that the server's ` +
          `SOILCAL_CORS_ORIGINS includes ${location.origin}.`,
        { cause: error },
      ),
  });
  return client;
}

/** Return the body of a successful response, or throw `ApiError`. */
export function getResponseData<Data>(result: {
  data?: Data;
  error?: Schemas["Problem"];
  response: Response;
}): Data {
  if (result.data === undefined) throw new ApiError(result.response, result.error);
  return result.data;
}
