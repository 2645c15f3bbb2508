"""The demo: upload, calibrate, predict and report over HTTP, on one LimeSoDa field."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from LimeSoDa import load_dataset
from rich.table import Table

from service.cli.formatters import terminal, versions
from service.cli.progress import wait_for_job
from service.client import Client, build_path

CREDIT = "Soils: LimeSoDa, field SL.125 (Schmidinger et al. 2025), CC BY-SA 4.0."
MODEL = "demo"
UNITS = {"SOM": "%", "Clay": "%"}
SIGNAL = "reflectance_percent"
HOLDOUT_STRIDE = 12


def run_demo(client: Client, report_directory: Path) -> None:
    """Calibrate a model, print its predictions of held-out soils, and save its report."""
    terminal.print_blocks(CREDIT)
    soils = _load_soils()
    held_out = soils.iloc[HOLDOUT_STRIDE // 2 :: HOLDOUT_STRIDE]
    with TemporaryDirectory() as directory:
        training_path, held_out_path = (
            Path(directory, "library.csv"),
            Path(directory, "unknowns.csv"),
        )
        soils.drop(held_out.index).to_csv(training_path)
        held_out.drop(columns=list(UNITS)).to_csv(held_out_path)

        dataset = client.upload(
            "/v1/datasets",
            [("file", training_path)],
            name="LimeSoDa SL.125",
            signal=SIGNAL,
            units=UNITS,
        )
        terminal.print_blocks(
            f"Uploaded {dataset['samples']} soils with {dataset['bands']} bands each."
        )
        request = {"dataset": dataset["id"], "model": MODEL, "targets": list(UNITS)}
        job = client.post("/v1/calibrations", request)
        number = wait_for_job(client, job, "Calibrating")["version"]
        predict_path, files = build_path("models", MODEL, "predict"), [("file", held_out_path)]
        results = client.upload(predict_path, files, {"version": number}, signal=SIGNAL)["results"]

    version_path = build_path("models", MODEL, "versions", number)
    report_path = report_directory / f"{MODEL}-{number}.html"
    report_path.write_bytes(client.request("GET", f"{version_path}/report").content)
    terminal.print_blocks(
        "",
        "Soils that the model has not seen, measured and predicted with 90% intervals:",
        _build_predictions_table(results, held_out),
        "Cross-validation:",
        versions.build_metrics_table(client.get(version_path)["targets"]),
        f"Stored as version {number} of the model '{MODEL}'.",
        "Serve it with `make serve` in a checkout, or else with `soilcal serve`.",
        f"Its report: {report_path}",
    )


def _load_soils() -> Any:
    table = load_dataset("SL.125")["Dataset"]
    table = table.rename(columns=lambda name: name.removesuffix("_target").removeprefix("wl_"))
    table = table.rename(index=lambda number: f"SL{number:0>3}").rename_axis("sample_id")
    return table[[*UNITS, *filter(str.isdigit, table.columns)]]


def _build_predictions_table(results: list[dict[str, Any]], measured: Any) -> Table:
    rows = []
    for result in results:
        row = {"Soil": result["id"]}
        for target, unit in UNITS.items():
            row[f"{target} {unit}"] = f"{measured.at[result['id'], target]:.1f}"
            row[f"Predicted {target}"] = _format_prediction(result["predictions"][target])
        rows.append(row | {"Status": result["status"]})
    return terminal.build_table(rows)


def _format_prediction(prediction: dict[str, Any]) -> str:
    value, lower, upper = (prediction[part] for part in ("value", "lower", "upper"))
    if value is None:
        return "none"
    return f"{value:.1f}" if lower is None else f"{value:.1f} ({lower:.1f}-{upper:.1f})"
