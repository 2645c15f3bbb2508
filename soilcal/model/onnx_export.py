"""Export of a calibration's whole prediction as one ONNX file."""

from collections.abc import Sequence

import numpy as np
import onnx

from soilcal.core.errors import InputError
from soilcal.core.numerics.onnx_graph import Graph, Tensor
from soilcal.core.results import STATUSES
from soilcal.model.calibration import Calibration
from soilcal.model.estimates import OK, REJECTED, Check
from soilcal.model.main_reasons import REASON_INDICES
from soilcal.model.onnx_metadata import EXPORT_COVERAGE, build_onnx_metadata
from soilcal.model.version_reasons import iterate_version_reasons

# Protocol Buffers end at 2 GiB, and wasm has 4 GiB for several copies of the file.
MAX_FILE_BYTES = 10**9


def export_onnx(
    calibration: Calibration, name: str, version: int, unreleased: bool = False
) -> bytes:
    """Return the serialized ONNX model of `calibration`. Equal arguments give equal bytes.

    Args:
        calibration: The model. The tests in its description affect the statuses.
        name: The model's name, for the metadata.
        version: The version's number, for the metadata.
        unreleased: Whether every result gets `caution`, since a policy has not released it.

    Raises:
        InputError: If a step or regressor has no ONNX form, or the file would be too large.
    """
    try:
        model = _build_model(calibration, unreleased)
    except InputError as error:
        detail = (
            f"Version {version} of {name} cannot be exported as ONNX. {error.detail} "
            "Predict with it online, or calibrate with another recipe."
        )
        raise InputError(error.code, detail) from error
    metadata = build_onnx_metadata(calibration, name, version)
    onnx.helper.set_model_props(model, metadata.to_properties())
    return model.SerializeToString(deterministic=True)


def _build_model(calibration: Calibration, unreleased: bool) -> onnx.ModelProto:
    graph = Graph()
    spectra = graph.add_input(np.float64, ("samples", len(calibration.mean.grid)), "spectra")
    estimates = calibration.to_onnx(spectra, EXPORT_COVERAGE)
    refutations = calibration.description.get_refutations()
    for target, reason in iterate_version_reasons(estimates, unreleased, refutations):
        estimates[target].checks.append(Check(reason.code, "caution", is_failed=True))
    selections = [_select_main_reason(estimate.checks) for estimate in estimates.values()]
    statuses, reasons = (np.stack(columns, axis=1) for columns in zip(*selections, strict=True))
    outputs = {}
    for field in ("value", "lower", "upper"):
        values = np.stack([getattr(estimate, field) for estimate in estimates.values()], axis=1)
        outputs[field] = np.where(statuses < REJECTED, values, np.nan)
    if (size := graph.constant_bytes) > MAX_FILE_BYTES:
        detail = f"The file would have {size:,} bytes, and the limit is {MAX_FILE_BYTES:,}."
        raise InputError("not_exportable", detail)
    return graph.to_model(outputs | {"status": statuses, "reason": reasons})


def _select_main_reason(checks: Sequence[Check]) -> tuple[Tensor, Tensor]:
    """Return each row's status and reason: those of the first of its most severe failed checks."""
    ranked = sorted(checks, key=lambda check: STATUSES.index(check.status), reverse=True)
    rank: Tensor = len(ranked)
    for index, check in reversed(list(enumerate(ranked))):
        rank = np.where(check.is_failed, index, rank)
    statuses = [*(STATUSES.index(check.status) for check in ranked), OK]
    reasons = [*(REASON_INDICES[check.code] for check in ranked), REASON_INDICES["none"]]
    return rank.graph.add_constant(statuses)[rank], rank.graph.add_constant(reasons)[rank]
