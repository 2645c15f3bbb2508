/** @file Formatting of numbers, times, names and units. */

const THREE_DIGIT_FORMAT = new Intl.NumberFormat("en", {
  minimumSignificantDigits: 3,
  maximumSignificantDigits: 3,
});

export const formatCount = (value) => Math.round(value).toLocaleString("en");

export const pluralize = (total, noun) => `${formatCount(total)} ${noun}${total === 1 ? "" : "s"}`;

export function formatNumber(value) {
  if (value === null || value === undefined) return "–";
  if (value && Math.abs(value) < 1e-4) return value.toExponential(2).replace(/^-/, "−");
  const isInteger = value === 0 || Math.abs(value) >= 99.5;
  return (isInteger ? formatCount(value) : THREE_DIGIT_FORMAT.format(value)).replace("-", "−");
}

export const formatPercent = (fraction) =>
  fraction === null ? "–" : `${Math.round(100 * fraction)}%`;
export const humanizeName = (name) =>
  name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");
export const stripBackticks = (description = "") => description.replaceAll("`", "");

// Units that laboratories write in a property's name: %, mg/kg, g kg-1, ppm.
const UNIT_PATTERN = /%|\/ ?(100 ?)?(k?g|l)\b|(g|l)\^?(-1|⁻¹)|(?<![a-z])ppm\b/i;

export const appendUnit = (label, unit) =>
  !unit || UNIT_PATTERN.test(label) || label.includes(`(${unit})`) ? label : `${label} (${unit})`;

export const formatTime = (time) =>
  new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

export const SIGNAL_LABELS = {
  reflectance: "Reflectance (fraction)",
  reflectance_percent: "Reflectance (%)",
  absorbance: "Absorbance (log₁₀ 1/R)",
};
export const AXIS_LABELS = { nm: "Wavelength (nm)", "cm-1": "Wavenumber (cm⁻¹)" };
