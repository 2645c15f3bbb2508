/** The device's position. */

import type { Scan } from "./storage.ts";

const POSITION_TIMEOUT_MS = 15_000;

/** Return the current position, or null if the user denies it or no fix arrives in time. */
export function getPosition(): Promise<Scan["position"]> {
  return new Promise((resolve) => {
    // The API's own timeout does not run while its permission prompt is open.
    setTimeout(resolve, POSITION_TIMEOUT_MS, null);
    navigator.geolocation.getCurrentPosition(
      ({ coords }) => resolve({ longitude: coords.longitude, latitude: coords.latitude }),
      () => resolve(null),
      { enableHighAccuracy: true, timeout: POSITION_TIMEOUT_MS },
    );
  });
}
