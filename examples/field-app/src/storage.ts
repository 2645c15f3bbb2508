/** The IndexedDB database, which holds everything that must survive a reload. */

import { type DBSchema, type IDBPDatabase, openDB } from "idb";

import type { Connection, ModelMetadata } from "./api.ts";
import type { Prediction } from "./predictor.ts";
import type { Spectrum } from "./spectrum.ts";

const MAX_UPLOADED_SCANS = 50;

export interface StoredModel {
  metadata: ModelMetadata;
  etag: string | null;
  bytes: Uint8Array;
}

export interface Scan {
  /** Created once, when the scan is read. The server stores one result per key. */
  idempotencyKey: string;
  sampleId: string;
  createdAt: Date;
  position: { longitude: number; latitude: number } | null;
  model: string;
  version: number;
  coverage: number;
  predictions: Prediction[];
}

export interface QueuedScan extends Scan {
  /** As it was read from the file, before any conversion. */
  spectrum: Spectrum;
}

interface Schema extends DBSchema {
  connection: { key: "current"; value: Connection };
  model: { key: "current"; value: StoredModel };
  /** The received parts of an unfinished model download, in order. */
  chunks: { key: number; value: { etag: string | null; bytes: Uint8Array<ArrayBuffer> } };
  /** The scans whose results the server has not confirmed, oldest first. */
  queue: { key: number; value: QueuedScan; indexes: { idempotencyKey: string } };
  /** The latest confirmed scans, for display. Each keeps its key from `queue`. */
  uploaded: { key: number; value: Scan };
}

export type Database = IDBPDatabase<Schema>;

export function openDatabase(): Promise<Database> {
  return openDB<Schema>("soilcal-field-app", 1, {
    upgrade(database) {
      database.createObjectStore("connection");
      database.createObjectStore("model");
      database.createObjectStore("chunks", { autoIncrement: true });
      database
        .createObjectStore("queue", { autoIncrement: true })
        .createIndex("idempotencyKey", "idempotencyKey", { unique: true });
      database.createObjectStore("uploaded");
    },
  });
}

/** Add all of `scans` to the queue or none, and resolve when they are flushed to disk. */
export async function enqueueScans(database: Database, scans: QueuedScan[]): Promise<void> {
  const transaction = database.transaction("queue", "readwrite", { durability: "strict" });
  await Promise.all([...scans.map((scan) => transaction.store.add(scan)), transaction.done]);
}

/** Move `scans` from the queue to the uploaded scans. Scans queued meanwhile are not affected. */
export async function markScansUploaded(database: Database, scans: QueuedScan[]): Promise<void> {
  const transaction = database.transaction(["queue", "uploaded"], "readwrite");
  const queue = transaction.objectStore("queue");
  const uploaded = transaction.objectStore("uploaded");
  for (const { spectrum: _spectrum, ...scan } of scans) {
    const key = await queue.index("idempotencyKey").getKey(scan.idempotencyKey);
    if (key !== undefined) await Promise.all([uploaded.put(scan, key), queue.delete(key)]);
  }
  const oldKeys = (await uploaded.getAllKeys()).slice(0, -MAX_UPLOADED_SCANS);
  await Promise.all([...oldKeys.map((key) => uploaded.delete(key)), transaction.done]);
}

/** Return the queued and the uploaded scans from one snapshot, each oldest first. */
export function listScans(database: Database): Promise<[queued: Scan[], uploaded: Scan[]]> {
  const transaction = database.transaction(["queue", "uploaded"]);
  return Promise.all([
    transaction.objectStore("queue").getAll(),
    transaction.objectStore("uploaded").getAll(),
  ]);
}
