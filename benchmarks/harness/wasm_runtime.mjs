// Runs ONNX models in onnxruntime-web's single-threaded wasm backend, for wasm_runtime.py.
// Each line of stdin is a JSON request, and gets one line of JSON on stdout. Bytes are in base64.
import { createInterface } from "node:readline";
import * as ort from "onnxruntime-web";

ort.env.wasm.numThreads = 1;
const ARRAY_TYPES = {
  bool: Uint8Array,
  float32: Float32Array,
  float64: Float64Array,
  int64: BigInt64Array,
};

const decodeTensor = ({ type, dims, data }) =>
  new ort.Tensor(type, new ARRAY_TYPES[type](Uint8Array.fromBase64(data).buffer), dims);

const encodeTensor = ({ type, dims, data }) => ({
  type,
  dims,
  data: new Uint8Array(data.buffer, data.byteOffset, data.byteLength).toBase64(),
});

const mapValues = (object, transform) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, transform(value)]));

async function measureCall(action) {
  const start = performance.now();
  const result = await action();
  return [result, (performance.now() - start) / 1000];
}

async function runModel({ model, inputs, run_count }) {
  const bytes = Uint8Array.fromBase64(model);
  const [session, load_seconds] = await measureCall(() => ort.InferenceSession.create(bytes));
  try {
    const feeds = mapValues(inputs, decodeTensor);
    const run_seconds = [];
    let outputs;
    for (let index = 0; index < run_count; index++) {
      [outputs, run_seconds[index]] = await measureCall(() => session.run(feeds));
    }
    return { outputs: mapValues(outputs, encodeTensor), load_seconds, run_seconds };
  } finally {
    await session.release();
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  const response = await runModel(JSON.parse(line)).catch((error) => ({ error: String(error) }));
  console.log(JSON.stringify(response));
}
