/** Bundle the app into a directory of static files. Usage: node build.ts OUTPUT_DIRECTORY */

import { createHash } from "node:crypto";
import { cpSync, readFileSync, readdirSync } from "node:fs";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

import { buildSync } from "esbuild";

const WASM_FILE = "ort-wasm-simd-threaded.wasm";
const outputDirectory = resolve(process.argv[2] ?? "dist");
const publicDirectory = join(import.meta.dirname, "public");
const options = {
  absWorkingDir: import.meta.dirname,
  outdir: outputDirectory,
  bundle: true,
  minify: true,
  target: "es2024",
};

cpSync(publicDirectory, outputDirectory, { recursive: true });
cpSync(
  fileURLToPath(import.meta.resolve(`onnxruntime-web/${WASM_FILE}`)),
  join(outputDirectory, WASM_FILE),
);
buildSync({ ...options, entryPoints: ["src/main.ts"], format: "esm" });

// A change in any file changes the service worker's text, which makes browsers install it again.
const files = [...readdirSync(publicDirectory), WASM_FILE, "main.js"];
const hash = createHash("sha256");
for (const file of files) hash.update(readFileSync(join(outputDirectory, file)));
buildSync({
  ...options,
  entryPoints: ["src/worker/service_worker.ts"],
  define: { APP_FILES: JSON.stringify(files), BUILD_HASH: JSON.stringify(hash.digest("hex")) },
});
