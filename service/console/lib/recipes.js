/**
 * @file One-line recipe labels, which show only the parameters that differ among the listed
 * recipes.
 */

const isEqual = (a, b) => JSON.stringify(a) === JSON.stringify(b);
const formatValue = (value) =>
  typeof value === "string" ? value : JSON.stringify(value ?? "automatic");
const normalizeMethod = (stage) => (typeof stage === "string" ? { method: stage } : stage);

/** Returns a recipe's methods at `stage`. A preset, `auto` and an ensemble have none. */
const getStageMethods = (recipe, stage) => [recipe[stage] ?? []].flat().map(normalizeMethod);

/** Formats a method with the parameters in which it differs from `peers`: `savgol (window 5)`. */
function formatMethod({ method, ...parameters }, peers) {
  const sameMethodPeers = peers.filter((peer) => peer.method === method);
  const differences = Object.entries(parameters)
    .filter(([name, value]) => sameMethodPeers.some((peer) => !isEqual(peer[name], value)))
    .map(
      ([name, value]) => `${name.replaceAll("_", " ")} ${formatValue(value).replaceAll('"', "")}`,
    );
  return differences.length ? `${method} (${differences.join(", ")})` : method;
}

function formatStage(recipe, stage, peers) {
  const peerMethods = peers.flatMap((peer) => getStageMethods(peer, stage));
  return getStageMethods(recipe, stage)
    .map((method) => formatMethod(method, peerMethods))
    .join(" + ");
}

export function formatRecipe(recipe, peers) {
  if (typeof recipe === "string") return recipe;
  if (recipe.members)
    return `ensemble: ${recipe.members.map((member) => member.regress.method).join(", ")}`;
  const selector = formatStage(recipe, "select", peers) || "all bands";
  return `${selector} + ${formatStage(recipe, "regress", peers)}`;
}

/** Formats the stages before the selector: preprocessing, transform and outlier rules. */
export function formatPreprocessing(recipe, peers) {
  if (!recipe.regress) return "";
  const formatLabelledStage = (label, stage) =>
    getStageMethods(recipe, stage).length > 0 && `${label} ${formatStage(recipe, stage, peers)}`;
  const steps = formatStage(recipe, "preprocess", peers) || "no preprocessing";
  return [
    steps,
    formatLabelledStage("transform:", "transform"),
    formatLabelledStage("outliers:", "outliers"),
  ]
    .filter(Boolean)
    .join("; ");
}
