/**
 * @file Draws a field's layers on a canvas. It handles 100,000 readings, and needs no map tiles.
 */

import { h, loadStylesheet } from "../lib/dom.js";
import { formatNumber } from "../lib/format.js";
import { INK_COLOR, drawMarker } from "./legend.js";
import { addPanZoomControls, createFullView } from "./pan_zoom.js";

loadStylesheet("map");

const METRES_PER_DEGREE = 111_320;
const FILL_FRACTION = 0.92;
const MIN_LABELLED_ZONE_PIXELS = 50;
const SITE_RADIUS_RANGE = [1.5, 10];
const MIN_LABELLED_SITE_RADIUS = 6;
const TRIM_FRACTION = 0.02;
const HOVER_RADIUS_PIXELS = 10;

const computeRange = (values) =>
  [Math.min, Math.max].map((reducer) => values.reduce((a, b) => reducer(a, b)));

/**
 * Returns the range of `values` without outliers such as stray GPS fixes: values further from the
 * trimmed range than its own width.
 */
function computeRobustRange(values) {
  const sorted = Float64Array.from(values).sort();
  const trimCount = Math.min(Math.ceil(TRIM_FRACTION * sorted.length), sorted.length >> 2);
  const [low, high] = [sorted[trimCount], sorted.at(-1 - trimCount)];
  const inliers = sorted.filter((value) => value >= 2 * low - high && value <= 2 * high - low);
  return [inliers[0], inliers.at(-1)];
}

function computeBounds({ raster, readings }) {
  if (!raster)
    return [0, 1].map((axis) =>
      computeRobustRange(readings.map(({ coordinates }) => coordinates[axis])),
    );
  return [0, 1].map((axis) => {
    const [origin, topRight, bottomLeft] = raster.corners.map((corner) => corner[axis]);
    return computeRange([origin, topRight, bottomLeft, topRight + bottomLeft - origin]);
  });
}

/** Creates an equirectangular projection about the field's centre, accurate at field scale. */
function createProjection(bounds, width, height, view) {
  const [[west, east], [south, north]] = bounds;
  const longitudeScale = Math.cos(((south + north) / 2) * (Math.PI / 180));
  const computeScale = (pixels, degrees) => (FILL_FRACTION * pixels) / Math.max(degrees, 1e-4);
  const scale =
    view.zoom *
    Math.min(
      computeScale(width, (east - west) * longitudeScale),
      computeScale(height, north - south),
    );
  return {
    pixelsPerMetre: scale / METRES_PER_DEGREE,
    area: (east - west) * longitudeScale * (north - south) * scale ** 2,
    toPixel: ([longitude, latitude]) => [
      width / 2 + view.x + (longitude - (west + east) / 2) * longitudeScale * scale,
      height / 2 + view.y - (latitude - (south + north) / 2) * scale,
    ],
  };
}

function paintRaster({ width, height, cells, displayedValues }, getColor) {
  const image = h("canvas", { width, height });
  const context = image.getContext("2d");
  cells.forEach((cell, index) => {
    context.fillStyle = getColor(displayedValues[index]);
    context.fillRect(cell % width, Math.floor(cell / width), 1, 1);
  });
  return image;
}

/** Returns the matrix that maps raster columns and rows to canvas pixels. */
function computeRasterTransform({ corners, width, height }, toPixel) {
  const [[x, y], topRight, bottomLeft] = corners.map(toPixel);
  const steps = [(topRight[0] - x) / width, (topRight[1] - y) / width];
  return new DOMMatrix([
    ...steps,
    (bottomLeft[0] - x) / height,
    (bottomLeft[1] - y) / height,
    x,
    y,
  ]);
}

function drawLabel(context, text, [x, y]) {
  Object.assign(context, { strokeStyle: "#fff", lineWidth: 4, fillStyle: INK_COLOR });
  context.strokeText(text, x, y);
  context.fillText(text, x, y);
}

/** Returns a zone's bounding box in pixels, as `[[minX, maxX], [minY, maxY]]`. */
const computeZoneBox = (zone, toPixel) =>
  [0, 1].map((axis) => computeRange(zone.rings.flat().map((vertex) => toPixel(vertex)[axis])));
const getLongestSide = (box) => Math.max(...box.map(([low, high]) => high - low));

/** Draws zone outlines and labels, except for zones so small that these would hide them. */
function drawZones(context, allZones, toPixel) {
  const zones = allZones.filter(
    (zone) => getLongestSide(computeZoneBox(zone, toPixel)) > MIN_LABELLED_ZONE_PIXELS,
  );
  const edges = new Path2D();
  for (const ring of zones.flatMap((zone) => zone.rings))
    ring.map(toPixel).forEach(([x, y], index) => edges[index ? "lineTo" : "moveTo"](x, y));
  Object.assign(context, { strokeStyle: "#fff", lineWidth: 3.5 }).stroke(edges);
  Object.assign(context, { strokeStyle: INK_COLOR, lineWidth: 1.5 }).stroke(edges);
  for (const { name, coordinates } of zones) drawLabel(context, name, toPixel(coordinates));
}

/** Draws sampling sites, with smaller markers if the sites are close together. */
function drawSites(context, sites, toPixel) {
  const pixels = sites.map(({ coordinates }) => toPixel(coordinates));
  const neighbourDistances = pixels.map(([x, y]) =>
    Math.min(
      ...pixels.map((otherPixel) => Math.hypot(otherPixel[0] - x, otherPixel[1] - y) || Infinity),
    ),
  );
  const [minRadius, maxRadius] = SITE_RADIUS_RANGE;
  const medianDistance = neighbourDistances.sort((a, b) => a - b)[neighbourDistances.length >> 1];
  const radius = Math.max(minRadius, Math.min(maxRadius, 0.4 * medianDistance));
  context.save();
  context.font = `600 ${1.15 * radius}px system-ui, sans-serif`;
  for (const [index, [x, y]] of pixels.entries()) {
    drawMarker(context, "site", [x, y], radius);
    if (radius >= MIN_LABELLED_SITE_RADIUS)
      Object.assign(context, { fillStyle: INK_COLOR }).fillText(sites[index].name, x, y + 1);
  }
  context.restore();
}

function drawScaleBar(context, pixelsPerMetre, width, height) {
  const maxMetres = width / 4 / pixelsPerMetre;
  const power = 10 ** Math.floor(Math.log10(maxMetres));
  const metres = power * [5, 2, 1].find((factor) => factor * power <= maxMetres);
  Object.assign(context, { textAlign: "left", fillStyle: INK_COLOR });
  context.fillRect(16, height - 16, metres * pixelsPerMetre, 3);
  const length = metres < 1000 ? `${metres} m` : `${metres / 1000} km`;
  drawLabel(context, length, [24 + metres * pixelsPerMetre, height - 14]);
  drawLabel(context, "↑ N", [width - 40, height - 14]);
}

/**
 * Renders an interactive map.
 * @param {string} name The name for the accessible label.
 * @param {any} scene Has `raster` (a map's picture, with `displayedValues`) and whether it is
 * `hidden`; `readings` and `sites` as `{coordinates, value, status, text}`; `zones`; and
 * `getColor(value)`.
 * @param {any} view The zoom and pan. If it has a `zoomTarget` zone, that zone fills the canvas.
 */
export function renderMapCanvas(name, scene, view) {
  const { raster, readings, sites, zones, getColor } = scene;
  const canvas = h("canvas", { role: "img", "aria-label": `Map of ${name}` });
  const tooltip = h("output");
  const [bounds, image] = [
    computeBounds(scene),
    raster && !scene.hidden && paintRaster(raster, getColor),
  ];
  // Readings that are not OK are drawn on top, and sites take priority on hover.
  const sorted = readings.toSorted((a, b) => Number(a.status !== "ok") - Number(b.status !== "ok"));
  const markers = [...sorted, ...sites];
  let pixels = [];
  let pixelToCell;

  function drawMap() {
    const { clientWidth: width, clientHeight: height } = canvas;
    if (!width) return;
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(context, { font: "600 13px system-ui, sans-serif", lineJoin: "round" });
    Object.assign(context, { textAlign: "center", textBaseline: "middle" });
    if (view.zoomTarget) zoomToTarget(width, height);
    const { toPixel, area, pixelsPerMetre } = createProjection(bounds, width, height, view);
    if (image) {
      const { a, b, c, d, e, f } = computeRasterTransform(raster, toPixel);
      pixelToCell = computeRasterTransform(raster, toPixel).inverse();
      context.save();
      context.transform(a, b, c, d, e, f);
      Object.assign(context, { imageSmoothingEnabled: false }).drawImage(image, 0, 0);
      context.restore();
    }
    const spacing = Math.sqrt(area / readings.length) || Infinity;
    const radius = Math.max(1.5, Math.min(image ? 4.5 : 7, spacing * (image ? 0.2 : 0.5)));
    pixels = markers.map(({ coordinates }) => toPixel(coordinates));
    sorted.forEach(({ status, value }, index) =>
      drawMarker(context, status, pixels[index], radius, getColor(value)),
    );
    drawZones(context, zones, toPixel);
    drawSites(context, sites, toPixel);
    drawScaleBar(context, pixelsPerMetre, width, height);
  }

  function zoomToTarget(width, height) {
    const box = computeZoneBox(
      view.zoomTarget,
      createProjection(bounds, width, height, createFullView()).toPixel,
    );
    const zoom = Math.max(1, (FILL_FRACTION * Math.min(width, height)) / getLongestSide(box));
    const [x, y] = [width, height].map(
      (side, axis) => (zoom * (side - box[axis][0] - box[axis][1])) / 2,
    );
    Object.assign(view, zoom > 1 ? { zoom, x, y } : createFullView(), { zoomTarget: null });
    canvas.classList.toggle("zoomed", zoom > 1);
  }

  function formatCellAt(pixel) {
    const { x, y } = pixelToCell.transformPoint(pixel);
    const index =
      x >= 0 && x < raster.width ? raster.cells.indexOf((y >> 0) * raster.width + (x >> 0)) : -1;
    return index < 0
      ? ""
      : `${formatNumber(raster.values[index])} ± ${formatNumber(raster.errors[index])}`;
  }

  function updateTooltip({ offsetX: x, offsetY: y }) {
    let [nearest, minDistance] = [null, HOVER_RADIUS_PIXELS];
    pixels.forEach((pixel, index) => {
      const distance = Math.hypot(pixel[0] - x, pixel[1] - y);
      if (distance <= minDistance) [nearest, minDistance] = [markers[index], distance];
    });
    tooltip.textContent = nearest?.text ?? (pixelToCell ? formatCellAt({ x, y }) : "");
  }

  canvas.addEventListener("pointermove", updateTooltip);
  canvas.addEventListener("pointerdown", updateTooltip);
  new ResizeObserver(drawMap).observe(canvas);
  return h("div.map", canvas, tooltip, addPanZoomControls(canvas, view, drawMap));
}
