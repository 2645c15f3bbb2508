/** @file Panning and zooming of a map, by pointer and by keyboard. */

import { renderButton } from "../components/widgets.js";
import { h } from "../lib/dom.js";

const MAX_ZOOM = 1024;
const PAN_STEP_PIXELS = 60;
const ARROW_DIRECTIONS = {
  ArrowLeft: [1, 0],
  ArrowRight: [-1, 0],
  ArrowUp: [0, 1],
  ArrowDown: [0, -1],
};

/** Creates the unzoomed view. `x` and `y` are the field centre's offset in pixels. */
export const createFullView = () => ({ zoom: 1, x: 0, y: 0 });

/** Adds event handlers that update `view` and call `redraw`. Returns the zoom buttons. */
export function addPanZoomControls(canvas, view, redraw) {
  function updateView(deltaX, deltaY, factor = 1) {
    if (view.zoom * factor > MAX_ZOOM) return;
    const [x, y] = [(view.x + deltaX) * factor, (view.y + deltaY) * factor];
    Object.assign(
      view,
      view.zoom * factor > 1 ? { zoom: view.zoom * factor, x, y } : createFullView(),
    );
    // An unzoomed map cannot pan, so touching it scrolls the page.
    canvas.classList.toggle("zoomed", view.zoom > 1);
    redraw();
  }

  canvas.tabIndex = 0;
  canvas.classList.toggle("zoomed", view.zoom > 1);
  canvas.addEventListener("dblclick", ({ offsetX, offsetY }) =>
    updateView(canvas.clientWidth / 2 - offsetX, canvas.clientHeight / 2 - offsetY, 4),
  );
  canvas.addEventListener("pointermove", ({ buttons, movementX, movementY }) => {
    if (buttons && view.zoom > 1) updateView(movementX, movementY);
  });
  canvas.addEventListener("keydown", (event) => {
    if (!ARROW_DIRECTIONS[event.key] || view.zoom === 1) return;
    event.preventDefault();
    updateView(...ARROW_DIRECTIONS[event.key].map((step) => step * PAN_STEP_PIXELS));
  });
  return h(
    "div.actions",
    renderButton("+", () => updateView(0, 0, 2), "", "Zoom in"),
    renderButton("−", () => updateView(0, 0, 1 / 2), "", "Zoom out"),
    renderButton("All", () => updateView(0, 0, 0), "", "Show the whole field"),
  );
}
