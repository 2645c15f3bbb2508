"""Terminal output of field runs and maps."""

from collections.abc import Iterator
from typing import Any

from service.cli.formatters import terminal
from service.cli.formatters.terminal import format_number


def format_run(run: dict[str, Any]) -> Iterator[terminal.Block]:
    yield f"Run {run['id']}: {run['name']}, {run['usable']} of {run['readings']} readings usable."
    if predictions := run["predictions"]:
        yield terminal.build_table(
            [
                {
                    "Prediction": prediction["id"],
                    "Model": prediction["model"],
                    "Version": prediction["version"],
                }
                | {status.title(): count for status, count in prediction["statuses"].items()}
                for prediction in predictions
            ]
        )
    if predictions and (cores := predictions[0]["cores"]):
        yield "The error at held-out cores:"
        yield terminal.build_table(
            [
                {
                    "Property": name,
                    "Cores": findings["cores"],
                    "RMSE": format_number(findings["rmse"]),
                }
                | {"From spectra alone": format_number(findings["spectra_rmse"])}
                for name, findings in cores.items()
            ]
        )
        targets_by_core: dict[tuple[str, str], list[str]] = {}
        for name, findings in cores.items():
            for core in findings["left_out"]:
                targets_by_core.setdefault((core["id"], core["reason"]), []).append(name)
        if targets_by_core:
            yield terminal.build_table(
                [
                    {"Core left out": core_id, "Properties": ", ".join(names), "Reason": reason}
                    for (core_id, reason), names in targets_by_core.items()
                ]
            )


def format_map(field_map: dict[str, Any]) -> Iterator[terminal.Block]:
    counts = (
        f"{name.replace('_', ' ')} {count}"
        for name, count in field_map["readings"].items()
        if count
    )
    yield "Map {id} of {name}, by {model}, version {version}.".format_map(field_map)
    yield f"Readings: {', '.join(counts)}."
    if field_map["layer"]:
        yield f"Layer: {field_map['layer']}."
    for name, target in field_map["targets"].items():
        if basis := target["stock_basis"]:
            density = basis["bulk_density"] or "not needed"
            yield f"{name} stock: depth {basis['depth']}. Bulk density: {density}."
    interval_header = f"{field_map['coverage']:.0%} interval"
    yield terminal.build_table(
        [
            {
                "Zone": region.get("zone", "Field"),
                "Area (ha)": format_number(region["area_ha"]),
                "Property": name,
                "Mean": mean["reported"],
                interval_header: "{reported_lower} to {reported_upper}".format_map(mean),
                "Unit": mean["unit"],
                "Stock (t/ha)": mean["stock"]
                and "{mean:.1f} ({lower:.1f} to {upper:.1f})".format_map(mean["stock"]),
            }
            for region in (field_map, *field_map["zones"])
            for name, mean in region["targets"].items()
        ]
    )
