/** Prediction on the device. The ONNX file computes the values, intervals and statuses. */

import { InferenceSession, Tensor, env } from "onnxruntime-web/wasm";

import type { ModelMetadata } from "./api.ts";
import { type Spectrum, convertSpectrum } from "./spectrum.ts";
import type { StoredModel } from "./storage.ts";

/** In the order of the `status` output's codes. */
const STATUSES = ["ok", "caution", "rejected", "invalid"] as const;

// Threads need cross-origin isolation headers, which a static host may not send.
env.wasm.numThreads = 1;

export interface Prediction {
  target: string;
  unit: string | null;
  /** NaN if the status is `rejected` or `invalid`, as are `lower` and `upper`. */
  value: number;
  lower: number;
  upper: number;
  status: (typeof STATUSES)[number];
  reason: ModelMetadata["reasons"][number] | null;
}

export interface Predictor {
  metadata: ModelMetadata;
  session: InferenceSession;
}

export async function loadPredictor({ metadata, bytes }: StoredModel): Promise<Predictor> {
  return { metadata, session: await InferenceSession.create(bytes) };
}

/** Return one prediction per target. Throw if the model cannot read the axis of `spectrum`. */
export async function predictSpectrum(
  { metadata, session }: Predictor,
  spectrum: Spectrum,
): Promise<Prediction[]> {
  const input = convertSpectrum(spectrum, metadata);
  const outputs = await session.run({ spectra: new Tensor("float64", input, [1, input.length]) });
  return metadata.targets.map((target, column) => {
    // `status` and `reason` are int64, which JavaScript reads as bigint.
    const getOutput = (name: string) => Number(outputs[name]!.data[column]);
    return {
      target,
      unit: metadata.units[column] ?? null,
      value: getOutput("value"),
      lower: getOutput("lower"),
      upper: getOutput("upper"),
      status: STATUSES[getOutput("status")]!,
      reason: getOutput("reason") ? metadata.reasons[getOutput("reason")]! : null,
    };
  });
}
