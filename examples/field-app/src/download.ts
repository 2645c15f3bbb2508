/** Download of a model's ONNX file, which resumes after a lost connection or a reload. */

import {
  type ApiClient,
  ApiError,
  type ModelMetadata,
  NetworkError,
  REQUEST_TIMEOUT_MS,
  getResponseData,
} from "./api.ts";
import type { Database, StoredModel } from "./storage.ts";

type ProgressCallback = (receivedBytes: number) => void;

/** Return the champion version of model `name`. An unchanged file is not transferred again. */
export async function downloadModel(
  client: ApiClient,
  database: Database,
  name: string,
  onProgress: ProgressCallback,
): Promise<StoredModel> {
  const metadata = getResponseData(
    await client.GET("/v1/models/{name}/versions/{ref}/metadata", {
      params: { path: { name, ref: "champion" } },
      signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS),
    }),
  );
  // The lock keeps two tabs from interleaving their chunks.
  return navigator.locks.request("download", () =>
    downloadFile(client, database, metadata, onProgress),
  );
}

async function downloadFile(
  client: ApiClient,
  database: Database,
  metadata: ModelMetadata,
  onProgress: ProgressCallback,
): Promise<StoredModel> {
  const storedModel = await database.get("model", "current");
  const chunks = await database.getAll("chunks");
  const offset = chunks.reduce((total, chunk) => total + chunk.bytes.length, 0);
  const partialEtag = chunks[0]?.etag;
  const controller = new AbortController();

  const { response, error } = await runWithTimeout(
    controller,
    client.GET("/v1/models/{name}/versions/{ref}/export", {
      // The version number, not the alias: a promotion must not separate file and metadata.
      params: {
        path: { name: metadata.model, ref: String(metadata.version) },
        query: { format: "onnx" },
      },
      headers: {
        ...(storedModel?.etag && { "If-None-Match": storedModel.etag }),
        ...(partialEtag && { Range: `bytes=${offset}-`, "If-Range": partialEtag }),
      },
      parseAs: "stream",
      signal: controller.signal,
    }),
  );
  if (response.status === 304 && storedModel) return { ...storedModel, metadata };
  if (response.status === 416 && partialEtag) {
    await database.clear("chunks");
    return downloadFile(client, database, metadata, onProgress);
  }
  if (!response.ok || !response.body) throw new ApiError(response, error);

  // 206 continues the stored chunks. 200 is the whole file, because it differs from theirs.
  const isResumed = response.status === 206;
  if (!isResumed) await database.clear("chunks");
  const etag = response.headers.get("ETag");
  const reader = response.body.getReader();
  let receivedBytes = isResumed ? offset : 0;
  for (;;) {
    const { value: bytes } = await runWithTimeout(controller, reader.read()).catch((cause) => {
      throw new NetworkError("The download was interrupted. Download again to resume.", { cause });
    });
    if (!bytes) break;
    await database.add("chunks", { etag, bytes });
    onProgress((receivedBytes += bytes.length));
  }

  const file = new Blob((await database.getAll("chunks")).map((chunk) => chunk.bytes));
  await database.clear("chunks");
  return { metadata, etag, bytes: new Uint8Array(await file.arrayBuffer()) };
}

/** Abort `controller` if `step` stalls. A slow download as a whole has no time limit. */
function runWithTimeout<Result>(
  controller: AbortController,
  step: Promise<Result>,
): Promise<Result> {
  const timer = setTimeout(() => controller.abort(), REQUEST_TIMEOUT_MS);
  return step.finally(() => clearTimeout(timer));
}
