/** The reader of scan files. Replace it with a reader of your scanner's format. */

import { csvParseRows } from "d3-dsv";

import type { Spectrum } from "./spectrum.ts";

const MAX_FILE_MEGABYTES = 5;
const MAX_SCANS = 100;
const NUMBER_PATTERN = /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i;
const SAMPLE_ID_PATTERN = /^\P{Control}{1,255}$/u;

export interface ScanRow {
  sampleId: string;
  spectrum: Spectrum;
}

/**
 * Read a UTF-8 CSV file with the header `sample_id,350,351,...` and one scan per row.
 * An empty cell is a missing value.
 */
export async function readScanFile(
  file: Blob,
  { signal, axisUnit }: Pick<Spectrum, "signal" | "axisUnit">,
): Promise<ScanRow[]> {
  if (file.size > MAX_FILE_MEGABYTES * 1e6) {
    throw new Error(`The file is larger than ${MAX_FILE_MEGABYTES} MB.`);
  }
  const [header = [], ...rows] = csvParseRows(decodeText(await file.arrayBuffer()))
    .map((row) => row.map((cell) => cell.trim()))
    .filter((row) => row.some(Boolean));
  if (header[0] !== "sample_id" || header.length < 3) {
    throw new Error("The header must be sample_id and the band positions: sample_id,350,351,…");
  }
  if (rows.length === 0 || rows.length > MAX_SCANS) {
    throw new Error(`The file has ${rows.length} scans, but must have 1 to ${MAX_SCANS}.`);
  }
  const wavelengths = header.slice(1).map((cell) => parseNumber(cell, "The header"));
  if (wavelengths.some((band) => band <= 0) || new Set(wavelengths).size < wavelengths.length) {
    throw new Error("The header's band positions must be positive, and none may be repeated.");
  }
  return rows.map(([sampleId = "", ...cells], index) => {
    const label = `Scan ${index + 1}`;
    if (!SAMPLE_ID_PATTERN.test(sampleId)) {
      throw new Error(`${label} needs a sample_id of 1 to 255 printable characters.`);
    }
    if (cells.length !== wavelengths.length) {
      throw new Error(`${label} has ${cells.length} values for ${wavelengths.length} bands.`);
    }
    const values = cells.map((cell) => (cell ? parseNumber(cell, label) : NaN));
    return { sampleId, spectrum: { wavelengths, axisUnit, signal, values } };
  });
}

function decodeText(bytes: ArrayBuffer): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch (cause) {
    throw new Error("The file is not UTF-8 text. Save the scan as a UTF-8 CSV file.", { cause });
  }
}

function parseNumber(cell: string, label: string): number {
  if (NUMBER_PATTERN.test(cell) && Number.isFinite(Number(cell))) return Number(cell);
  throw new Error(`${label} has "${cell.slice(0, 40)}" where a number is expected.`);
}
