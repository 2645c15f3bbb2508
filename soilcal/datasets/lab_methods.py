"""Tracking of laboratory methods, per sample, while datasets are joined."""

from collections.abc import Collection, Mapping

import numpy as np

from soilcal.core.dataset import Dataset
from soilcal.core.errors import InputError
from soilcal.core.units import PropertyIndex, find_property, is_same_method
from soilcal.formats.scans import format_names
from soilcal.formats.tables.cells import is_missing
from soilcal.formats.tables.headers import get_method_header

METHOD_SEPARATOR, UNSTATED_METHOD = " + ", "not stated"


def get_single_method(dataset: Dataset, name: str) -> str | None:
    """Return a property's method if all samples share it. It is the default for later values."""
    column_name = find_property(name, dataset.numbers)
    return (
        dataset.numbers[column_name].method
        if column_name and get_method_header(column_name) not in dataset.texts
        else None
    )


def resolve_column_names(dataset: Dataset, values: Mapping[str, str]) -> dict[str, str]:
    """Return `values` keyed by the dataset's column names. Raise `InputError` for unknown names."""
    index = PropertyIndex(dataset.numbers)
    return {
        index.find(name) or dataset.resolve_column_name(name): value
        for name, value in values.items()
    }


def expand_method_columns(dataset: Dataset, methods: Mapping[str, str] | None = None) -> Dataset:
    """Add a per-sample method column for each property that has a method or is in `methods`."""
    declared_methods = resolve_column_names(dataset, methods or {})
    texts, text_index = dict(dataset.texts), PropertyIndex(dataset.texts)
    for name, column in dataset.numbers.items():
        method_header = text_index.find(get_method_header(name))
        method_header = method_header if method_header in texts else None
        cells = texts.pop(method_header) if method_header else [""] * len(dataset.ids)
        default_method = (
            declared_methods.get(name) or (None if method_header else column.method) or ""
        )
        if method_header or default_method:
            pairs = zip(cells, np.isnan(column.values).tolist(), strict=True)
            texts[get_method_header(name)] = [
                "" if is_nan else default_method if is_missing(cell) else cell
                for cell, is_nan in pairs
            ]
    return dataset.copy_with(texts=texts)


def collapse_method_columns(
    dataset: Dataset, mix_methods: bool, parents: Collection[Dataset] = ()
) -> Dataset:
    """Reverse `expand_method_columns`. A column is kept where samples differ in method.

    Raises:
        InputError: If methods differ, unless `mix_methods` is set or a parent had the same mix.
    """
    numbers, texts = dict(dataset.numbers), dict(dataset.texts)
    for name, column in dataset.numbers.items():
        if (cells := texts.get(get_method_header(name))) is None:
            continue
        used = dict.fromkeys(cells[row] for row in np.flatnonzero(~np.isnan(column.values)))
        methods: list[str] = []
        for method in filter(None, used):
            methods += (
                []
                if any(is_same_method(method, seen_method) for seen_method in methods)
                else [method]
            )
        if (
            len(methods) > 1
            and not mix_methods
            and not any(_has_methods(parent, name, methods) for parent in parents)
        ):
            raise InputError(
                "method_conflict",
                f"{name!r} was analysed by more than one method: {format_names(methods)}. "
                "Give each method's values a separate property name, or set mix_methods.",
            )
        methods += [UNSTATED_METHOD] if methods and "" in used else []
        numbers[name] = column.model_copy(
            update={"method": METHOD_SEPARATOR.join(methods) or column.method}
        )
        if len(methods) < 2:
            del texts[get_method_header(name)]
    return dataset.copy_with(numbers=numbers, texts=texts)


def _has_methods(dataset: Dataset, name: str, methods: list[str]) -> bool:
    column_name = find_property(name, dataset.numbers)
    existing_methods = (column_name and dataset.numbers[column_name].method) or ""
    return all(method in existing_methods for method in methods)
