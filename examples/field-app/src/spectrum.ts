/**
 * Conversion of a spectrum to a model's signal and axis, by the server's rules: first the signal,
 * then linear interpolation that never extrapolates and never crosses a gap in the axis.
 */

import type { ModelMetadata } from "./api.ts";

export type Signal = ModelMetadata["signal"];
export type AxisUnit = ModelMetadata["axis_unit"];

export interface Spectrum {
  /** The band positions, in any order. */
  wavelengths: number[];
  axisUnit: AxisUnit;
  signal: Signal;
  /** One value per band. NaN marks a missing value. */
  values: number[];
}

const FULL_SCALE = { reflectance: 1, reflectance_percent: 100 };
/** A step is a gap if it exceeds this multiple of the median of the four adjacent steps. */
const GAP_RATIO = 3;
/** Two positions within this fraction of a step are one band. */
const BAND_TOLERANCE = 0.01;

/** Return the model's input for `spectrum`. Throw if its axis lacks bands or is too coarse. */
export function convertSpectrum(spectrum: Spectrum, model: ModelMetadata): Float64Array {
  const bands = spectrum.wavelengths
    .map((position, index) => ({ position, value: spectrum.values[index]! }))
    .toSorted((left, right) => left.position - right.position);
  const positions = bands.map((band) => band.position);
  const values = bands.map((band) => convertSignal(band.value, spectrum.signal, model.signal));

  const interpolate = createInterpolator(positions, values);
  const input = model.wavelengths.map((position) =>
    interpolate(convertPosition(position, model.axis_unit, spectrum.axisUnit)),
  );
  const missingBands = model.used_bands.filter((band) => input[band] === null);
  if (missingBands.length > 0) {
    const [first, last] = [0, -1].map((index) => model.wavelengths[missingBands.at(index)!]);
    const span = first === last ? first : `${first} to ${last}`;
    throw new Error(
      `The scan lacks ${missingBands.length} of the bands that the model needs, at ${span} ` +
        `${model.axis_unit}. Its axis runs from ${positions[0]} to ${positions.at(-1)} ` +
        `${spectrum.axisUnit}.`,
    );
  }
  checkSpacing(spectrum, model);
  return Float64Array.from(input, (value) => value ?? NaN);
}

/** Convert one value. Absorbance is -log10(reflectance), and NaN for a reflectance of 0 or less. */
function convertSignal(value: number, signal: Signal, targetSignal: Signal): number {
  if (signal === targetSignal) return value;
  const reflectance = signal === "absorbance" ? 10 ** -value : value / FULL_SCALE[signal];
  if (targetSignal !== "absorbance") return reflectance * FULL_SCALE[targetSignal];
  return reflectance > 0 ? -Math.log10(reflectance) : NaN;
}

function convertPosition(position: number, unit: AxisUnit, targetUnit: AxisUnit): number {
  return unit === targetUnit ? position : 1e7 / position;
}

/** Return a function that gives the value at a position, or null if the axis does not cover it. */
function createInterpolator(
  positions: number[],
  values: number[],
): (position: number) => number | null {
  const steps = positions.slice(1).map((position, index) => position - positions[index]!);
  const gapMask = findGaps(steps);
  const tolerance = BAND_TOLERANCE * computeMedian(steps.filter((_, index) => !gapMask[index]));
  return (position) => {
    const lower = findLowerBand(positions, position);
    const fraction = (position - positions[lower]!) / steps[lower]!;
    const nearest = fraction < 0.5 ? lower : lower + 1;
    if (fraction > 0 && fraction < 1 && !gapMask[lower]) {
      // A band with no weight is not read, so it may be missing.
      const weight = Math.round(fraction * 1e12) / 1e12;
      if (weight === 0 || weight === 1) return values[nearest]!;
      return (1 - weight) * values[lower]! + weight * values[lower + 1]!;
    }
    return Math.abs(position - positions[nearest]!) <= tolerance + 1e-9 ? values[nearest]! : null;
  };
}

/** Return for each step whether it is a gap. The steps are mirrored at both ends of the axis. */
function findGaps(steps: number[]): boolean[] {
  const last = steps.length - 1;
  if (last === 0) return [false];
  const getStep = (index: number) => steps[Math.abs(last - Math.abs(last - Math.abs(index)))]!;
  return steps.map(
    (step, index) =>
      step > GAP_RATIO * computeMedian([-2, -1, 1, 2].map((offset) => getStep(index + offset))),
  );
}

/** Throw if the median step of `spectrum`, at the bands that the model uses, is too large. */
function checkSpacing(spectrum: Spectrum, model: ModelMetadata): void {
  const positions = spectrum.wavelengths
    .map((position) => convertPosition(position, spectrum.axisUnit, model.axis_unit))
    .toSorted((left, right) => left - right);
  const spacing = computeMedian(
    model.used_bands.map((band) => {
      const lower = findLowerBand(positions, model.wavelengths[band]!);
      return positions[lower + 1]! - positions[lower]!;
    }),
  );
  if (spacing > model.max_spacing) {
    throw new Error(
      `The scan's bands are ${spacing.toPrecision(3)} ${model.axis_unit} apart, but the model ` +
        `accepts at most ${model.max_spacing.toPrecision(3)}.`,
    );
  }
}

/** Return the index of the last band below `position`, clamped so that a next band exists. */
function findLowerBand(positions: number[], position: number): number {
  let [low, high] = [0, positions.length - 2];
  while (low < high) {
    const middle = Math.ceil((low + high) / 2);
    if (positions[middle]! < position) low = middle;
    else high = middle - 1;
  }
  return low;
}

function computeMedian(numbers: number[]): number {
  const sorted = numbers.toSorted((left, right) => left - right);
  const middle = (sorted.length - 1) / 2;
  return (sorted[Math.floor(middle)]! + sorted[Math.ceil(middle)]!) / 2;
}
