/** @file A field map with controls for the coloured variable and the visible layers. */

import { renderChoice, renderField, renderSelect } from "../components/forms.js";
import { renderAsync, renderEmptyState } from "../components/widgets.js";
import { addQuery, getJson } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { formatNumber, humanizeName } from "../lib/format.js";
import { renderMapCanvas } from "./canvas.js";
import { createColorScale, renderLegend } from "./legend.js";
import { createFullView } from "./pan_zoom.js";

/** Returns a `getJson` that requests each route only once. */
export function createCachedFetcher() {
  const cache = new Map();
  return (route) => cache.get(route) ?? cache.set(route, getJson(route)).get(route);
}

const createReadingParser =
  (key) =>
  ({ geometry, properties }) => {
    const { sample_id: id, status, reasons, message } = properties;
    const valueText = properties[`${key}_reported`] ?? formatNumber(properties[key]);
    return {
      coordinates: geometry.coordinates,
      value: properties[key] ?? null,
      status,
      reasons: reasons ? reasons.split("; ") : [],
      text: `${id}: ${valueText} (${status})\n${message ?? ""}`.trim(),
    };
  };

const getRings = ({ type, coordinates }) => coordinates.flat(type === "MultiPolygon" ? 1 : 0);

const parseSite = ({ geometry, properties: { sample_id: id } }) => ({
  coordinates: geometry.coordinates,
  name: id.replace("site-", ""),
  text: id,
});

/** Returns the features in `layer`, a [top, bottom] pair or a label; or all, if none matches. */
function filterByLayer(features, layer) {
  const matches = features.filter(({ properties }) =>
    Array.isArray(layer)
      ? properties.depth_top_cm === layer[0] && properties.depth_bottom_cm === layer[1]
      : Object.values(properties).some((value) => value?.toLowerCase?.() === layer.toLowerCase()),
  );
  return matches.length ? matches : features;
}

/**
 * Renders the map and its controls. The element has the methods `getSelectedVariable()` and
 * `zoomToZone(zoneNumber)`.
 * @param {any} routes The API routes `readings`, either `map` or `legend`, and optionally `sites`;
 * and optionally the `layer` whose readings are drawn.
 * @param {any[]} variables Each has a `label` and a property's `key`. With `errors`, it shows the
 * raster's standard errors.
 */
export function renderFieldView(routes, variables, fetchCached = createCachedFetcher()) {
  const variableSelect = renderSelect(
    null,
    variables.map(({ label }, index) => [index, label]),
  );
  const names = [routes.map && ["raster", "zones"], routes.sites && "sites", "readings"];
  const checkboxes = names
    .flat()
    .filter(Boolean)
    .map((name) =>
      renderChoice(null, name, humanizeName(name), name !== "readings" || !routes.map),
    );
  const layers = h("div.choices", { role: "group", "aria-label": "Layers" }, checkboxes);
  const isLayerVisible = (name) => layers.querySelector(`[value=${name}]`)?.checked;
  const loadFeatures = async (name, route) =>
    isLayerVisible(name) ? (await fetchCached(route)).features : [];
  const view = createFullView();
  const getSelectedVariable = () => variables[variableSelect.value];

  async function renderMap() {
    const { label, key, errors } = getSelectedVariable();
    const [picture, zones, sites, points] = await Promise.all([
      routes.map && fetchCached(addQuery(`${routes.map}/picture`, { target: key })),
      loadFeatures("zones", `${routes.map}/zones`),
      loadFeatures("sites", routes.sites),
      loadFeatures("readings", routes.readings),
    ]);
    const raster = picture && {
      ...picture,
      displayedValues: errors ? picture.errors : picture.values,
    };
    const layerPoints = routes.layer ? filterByLayer(points, routes.layer) : points;
    const readings = layerPoints.filter((point) => point.geometry).map(createReadingParser(key));
    if (!raster && !readings.length)
      return renderEmptyState("No reading with a position is shown.");
    let classes = [];
    if (picture) classes = errors ? picture.error_legend : picture.value_legend;
    else if (key) classes = await fetchCached(addQuery(routes.legend, { column: key }));
    const scene = {
      raster,
      hidden: !isLayerVisible("raster"),
      readings: errors ? readings.map((reading) => ({ ...reading, value: null })) : readings,
      sites: sites.map(parseSite),
      zones: zones.map(({ geometry, properties }, index) => ({
        rings: getRings(geometry),
        name: `Zone ${properties.zone}`,
        coordinates: picture.zone_labels[index],
      })),
      getColor: createColorScale(classes),
    };
    return [renderMapCanvas(label, scene, view), renderLegend(label, classes, readings, sites)];
  }

  const map = renderAsync(renderMap);
  const onchange = () => map.render(renderMap);
  const controls = h(
    "div.map-controls",
    { onchange },
    renderField("Colour by", variableSelect),
    layers,
  );
  async function zoomToZone(zone) {
    view.zoomTarget = {
      rings: getRings((await fetchCached(`${routes.map}/zones`)).features[zone - 1].geometry),
    };
    await map.render(renderMap);
    controls.scrollIntoView();
  }
  return Object.assign(h("div", controls, map), { getSelectedVariable, zoomToZone });
}

/** Returns the route of a run's sites for a stored proposal. */
export const buildSitesRoute = (route, { count, seed, layer }, format) =>
  addQuery(`${route}/sites`, { count, seed, layer, format });
