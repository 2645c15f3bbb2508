/** Serve the app's own files from a cache, so that it starts offline. API calls pass through. */

declare const self: ServiceWorkerGlobalScope;
// build.ts defines these two.
declare const APP_FILES: string[];
declare const BUILD_HASH: string;

const CACHE_PREFIX = "soilcal-field-app-";
const CACHE_NAME = CACHE_PREFIX + BUILD_HASH;
const APP_URLS = ["./", ...APP_FILES].map((file) => new URL(file, self.location.href).href);

async function fillCache(): Promise<void> {
  const cache = await caches.open(CACHE_NAME);
  await cache.addAll(APP_URLS.map((url) => new Request(url, { cache: "no-cache" })));
}

async function deleteOldCaches(): Promise<void> {
  for (const name of await caches.keys()) {
    if (name.startsWith(CACHE_PREFIX) && name !== CACHE_NAME) await caches.delete(name);
  }
}

async function readCachedFile(url: string): Promise<Response> {
  return (await caches.match(url, { cacheName: CACHE_NAME })) ?? fetch(url);
}

self.addEventListener("install", (event) => event.waitUntil(fillCache()));
self.addEventListener("activate", (event) => {
  event.waitUntil(Promise.all([deleteOldCaches(), self.clients.claim()]));
});
self.addEventListener("fetch", (event) => {
  const { origin, pathname } = new URL(event.request.url);
  if (APP_URLS.includes(origin + pathname)) event.respondWith(readCachedFile(origin + pathname));
});
