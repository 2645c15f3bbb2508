/**
 * Upload of the queue. Each scan has its own idempotency key, so it can be sent any number of
 * times, in any batch. It leaves the queue only after the job that stores it has succeeded.
 */

import {
  type ApiClient,
  ApiError,
  NetworkError,
  REQUEST_TIMEOUT_MS,
  type Schemas,
  getResponseData,
} from "./api.ts";
import { type Database, type QueuedScan, markScansUploaded } from "./storage.ts";

/** Small requests can finish on a weak connection. */
const MAX_BATCH_SIZE = 20;
const POLL_INTERVAL_MS = 500;

type Batch = [QueuedScan, ...QueuedScan[]];

/** Send each queued scan once, including scans that are queued meanwhile. Throw on any failure. */
export async function uploadQueue(
  client: ApiClient,
  database: Database,
  onProgress: () => Promise<void>,
): Promise<void> {
  const sentKeys = new Set<string>();
  const errors: unknown[] = [];
  for (;;) {
    const queue = await database.getAll("queue");
    const batch = selectBatch(queue.filter((scan) => !sentKeys.has(scan.idempotencyKey)));
    if (!batch) break;
    for (const scan of batch) sentKeys.add(scan.idempotencyKey);
    try {
      await uploadBatch(client, database, batch);
    } catch (error) {
      if (error instanceof NetworkError) throw error;
      // A batch that the server refuses must not block the later ones.
      errors.push(error);
    } finally {
      await onProgress();
    }
  }
  if (errors.length > 0) throw errors[0];
}

/** Return the first scan and those that can share its request, or null if there is none. */
function selectBatch([first, ...others]: QueuedScan[]): Batch | null {
  if (!first) return null;
  const batch: Batch = [first];
  const sharedFields = JSON.stringify(getSharedFields(first));
  for (const scan of others) {
    if (batch.length === MAX_BATCH_SIZE) break;
    // The server would average two scans that have the same id in one request.
    const isRepeat = batch.some(({ sampleId }) => sampleId === scan.sampleId);
    if (!isRepeat && JSON.stringify(getSharedFields(scan)) === sharedFields) batch.push(scan);
  }
  return batch;
}

function getSharedFields({ model, version, spectrum }: QueuedScan) {
  const { wavelengths, axisUnit, signal } = spectrum;
  return { model, version: String(version), wavelengths, axis_unit: axisUnit, signal };
}

async function uploadBatch(client: ApiClient, database: Database, batch: Batch): Promise<void> {
  const submission = await submitBatch(client, batch);
  // A duplicate belongs to the job of an earlier request, which may still fail.
  const scansByJob = Map.groupBy(batch, (_, index) =>
    submission.conflicts.some((conflict) => conflict.index === index)
      ? null
      : (submission.duplicates.find((duplicate) => duplicate.index === index)?.job ??
        submission.id),
  );
  for (const [jobId, scans] of scansByJob) {
    if (jobId === null) continue;
    await waitForJob(client, jobId);
    await markScansUploaded(database, scans);
  }
  if (scansByJob.has(null)) throw new Error("The server has other content for a scan's key.");
}

async function submitBatch(client: ApiClient, batch: Batch): Promise<Schemas["BatchSubmission"]> {
  const samples = batch.map((scan): Schemas["BatchSample"] => ({
    id: scan.sampleId,
    idempotency_key: scan.idempotencyKey,
    // JSON encodes NaN as null, which is the API's missing value.
    spectrum: scan.spectrum.values,
    metadata: { scanned_at: scan.createdAt.toISOString() },
    ...scan.position,
  }));
  const postBatch = async (body: Schemas["BatchRequest"]) =>
    getResponseData(
      await client.POST("/v1/batches", { body, signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) }),
    );
  // Name the device's version, so that the stored results equal those that the user saw.
  const body = { ...getSharedFields(batch[0]), samples };
  try {
    return await postBatch(body);
  } catch (error) {
    const isVersionDeleted = error instanceof ApiError && error.status === 404;
    if (!isVersionDeleted) throw error;
    return postBatch({ ...body, version: "champion" });
  }
}

/** Resolve when the job has succeeded. Throw if it ends otherwise, or does not end in time. */
async function waitForJob(client: ApiClient, jobId: string): Promise<void> {
  const deadline = performance.now() + REQUEST_TIMEOUT_MS;
  while (performance.now() < deadline) {
    const job = getResponseData(
      await client.GET("/v1/jobs/{job_id}", {
        params: { path: { job_id: jobId } },
        signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS),
      }),
    );
    if (job.status === "succeeded") return;
    if (job.finished_at) throw new Error(job.error?.detail ?? `The upload job was ${job.status}.`);
    await new Promise((resolve) => setTimeout(resolve, POLL_INTERVAL_MS));
  }
  throw new Error("The server has not stored the scans yet. They stay in the queue.");
}
