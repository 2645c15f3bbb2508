"""The definition of a sample, shared by batches, runs, datasets and laboratory values.

Rows are one sample if they have the same id and instrument, and agree on each of depth, layer
label, sampling date and position that both state.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product

from soilcal.core.results import Reason
from soilcal.formats.scans import make_warnings
from soilcal.formats.tables.metadata.dates import SamplingDate
from soilcal.formats.tables.metadata.sample_keys import (
    Point,
    Position,
    SampleKey,
)

# A phone's GPS fix is usually within 10 m, and within 25 m under trees.
POSITION_TOLERANCE_METRES = 50
AMBIGUITY_HINT = "State each row's depth or layer, sampling_date, or longitude and latitude"

# The comparable parts of a `SampleKey`. None is unstated.
Facets = tuple[Hashable, ...]


@dataclass
class SampleMatches:
    """The outcome of `match_samples`, by index of the query."""

    rows: dict[int, list[int]] = field(default_factory=dict)
    """The rows of the one sample that the query identifies."""
    ambiguous: list[int] = field(default_factory=list)
    """Queries that fit several samples."""
    conflicting: list[int] = field(default_factory=list)
    """Queries whose id exists, but only with another depth, date or position."""


def merge_keys(keys: Sequence[SampleKey]) -> SampleKey:
    """Merge one sample's keys: the most complete layer and date, and the first position."""
    return SampleKey(
        max((key.layer for key in keys), key=lambda layer: -layer.count(None)),
        max((key.date for key in keys), key=lambda date: -date.count(None)),
        next((key.position for key in keys if key.position), None),
    )


def are_compatible(first: SampleKey, second: SampleKey) -> bool:
    """Return whether the two keys agree on every field that both have."""
    return len(group_samples([None, None], [first, second])) == 1


def group_samples(ids: Sequence[Hashable], keys: Sequence[SampleKey]) -> list[list[int]]:
    """Return the rows of each sample, in order of first appearance. `ids` include the instrument.

    A row that omits a detail joins the only sample that it matches. If it matches several, it is
    a separate sample. The grouping does not depend on the order of the rows.
    """
    samples = []
    for rows in _group_indices(ids).values():
        if len(rows) == 1 or len({keys[row] for row in rows}) == 1:
            samples.append(rows)
            continue
        completed = _complete_facets(_compute_facets([keys[row] for row in rows]))
        samples += [[rows[i] for i in group] for group in _group_indices(completed).values()]
    return sorted(samples)


def make_repeated_id_warnings(samples: Iterable[tuple[str, str | None]]) -> list[Reason]:
    """Return warnings for ids that occur in several `samples`, which are (id, instrument) pairs."""
    ids = {sample_id: None for (sample_id, _), count in Counter(samples).items() if count > 1}
    message = (
        "Scans that differ in depth, sampling date, position or serial number are separate samples"
    )
    return make_warnings("ids_repeated", message, list(ids))


def match_samples(
    ids: Sequence[Hashable],
    keys: Sequence[SampleKey],
    query_ids: Sequence[Hashable],
    query_keys: Sequence[SampleKey],
) -> SampleMatches:
    """Find the sample that each query, such as a laboratory's row, refers to.

    The instrument is ignored: a query matches one soil's rows from all instruments.
    """
    query_keys = _drop_unrelated_dates(ids, keys, query_ids, query_keys)
    matches, rows_by_id = SampleMatches(), _group_indices(ids)
    for sample_id, indices in _group_indices(query_ids).items():
        if not (rows := rows_by_id.get(sample_id)):
            continue
        related_keys = [keys[row] for row in rows] + [query_keys[index] for index in indices]
        if len(set(related_keys)) == 1:
            matches.rows |= dict.fromkeys(indices, rows)
            continue
        facets = _compute_facets(related_keys)
        samples = _group_indices(_complete_facets(facets[: len(rows)]))
        sample_index = _FacetIndex(samples)
        candidates = {query: sample_index.find_best(query) for query in set(facets[len(rows) :])}
        for index, query in zip(indices, facets[len(rows) :], strict=True):
            if len(candidates[query]) == 1:
                matches.rows[index] = [rows[i] for i in samples[candidates[query][0]]]
            else:
                (matches.ambiguous if candidates[query] else matches.conflicting).append(index)
    return matches


def _drop_unrelated_dates(
    ids: Sequence[Hashable],
    keys: Sequence[SampleKey],
    query_ids: Sequence[Hashable],
    query_keys: Sequence[SampleKey],
) -> Sequence[SampleKey]:
    """Remove the queries' dates if a `date` column holds the day of the scan or of the analysis.

    That is assumed if no id has the same date on both sides. A query that is dated more than one
    calendar year after its samples keeps its date, because it may belong to a later survey.
    """
    if not any(key.date.is_assumed for key in (*keys, *query_keys)):
        return query_keys
    years: dict[Hashable, set[int]] = defaultdict(set)
    dates = set()
    for sample_id, (_, date, _) in zip(ids, keys, strict=True):
        dates.add((sample_id, date.year, date.day))
        if date.year:
            years[sample_id].add(date.year)
    remaining_keys = []
    for sample_id, key in zip(query_ids, query_keys, strict=True):
        year, day, _ = key.date
        if day and (sample_id, year, day) in dates:
            return query_keys
        if year in years[sample_id] and (not day or (sample_id, year, None) in dates):
            return query_keys
        is_later_survey = year and year > max(years[sample_id], default=year) + 1
        remaining_keys.append(key if is_later_survey else key._replace(date=SamplingDate()))
    return remaining_keys


class _FacetIndex:
    """A hash index of facets, so that many samples under one id are matched in linear time."""

    def __init__(self, entries: Iterable[Facets]) -> None:
        self._entries_by_facets: dict[frozenset[int], list[Facets]] = defaultdict(list)
        self._tables: dict[Hashable, dict[Facets, list[Facets]]] = {}
        for entry in entries:
            self._entries_by_facets[_get_present_indices(entry)].append(entry)

    def find_compatible(self, query: Facets) -> Iterator[Facets]:
        """Yield the entries that equal `query` in every facet that both have."""
        for _, entries in self._find_buckets(query):
            yield from entries

    def find_best(self, query: Facets) -> list[Facets]:
        """Return up to two compatible entries, preferring those that match more of `query`."""
        buckets = list(self._find_buckets(query))
        return [
            entry
            for shared, entries in buckets
            if not any(shared < other_shared for other_shared, _ in buckets)
            for entry in entries[:2]
        ][:2]

    def _find_buckets(self, query: Facets) -> Iterator[tuple[frozenset[int], list[Facets]]]:
        for present, entries in self._entries_by_facets.items():
            shared = present & _get_present_indices(query)
            indices = sorted(shared)
            if (table := self._tables.get((present, shared))) is None:
                table = self._tables[present, shared] = {}
                for entry in entries:
                    table.setdefault(tuple(entry[i] for i in indices), []).append(entry)
            if bucket := table.get(tuple(query[i] for i in indices)):
                yield shared, bucket


def _get_present_indices(facets: Facets) -> frozenset[int]:
    return frozenset(index for index, value in enumerate(facets) if value is not None)


def _complete_facets(rows: Sequence[Facets]) -> list[Facets]:
    """Fill each row's unstated facets from the compatible rows, unless those conflict."""
    index = _FacetIndex(set(rows))

    def complete_row(row: Facets) -> Facets:
        merged = list(row)
        for compatible_row in index.find_compatible(row):
            for facet in _get_present_indices(compatible_row):
                if merged[facet] not in (None, compatible_row[facet]):
                    return row
                merged[facet] = compatible_row[facet]
        return tuple(merged)

    completed = {row: complete_row(row) for row in set(rows)}
    return [completed[row] for row in rows]


def _compute_facets(keys: Sequence[SampleKey]) -> list[Facets]:
    anchors = _cluster_positions({key.position for key in keys if key.position})
    return [
        (
            layer.top,
            layer.bottom,
            layer.label and layer.label.casefold(),
            date.year,
            date.day,
            # Degrees cannot be compared with coordinates of an unknown system.
            anchors[position] if position and position.in_degrees else None,
            anchors[position] if position and not position.in_degrees else None,
        )
        for layer, date, position in keys
    ]


def _cluster_positions(positions: set[Position]) -> dict[Position, Point]:
    """Map each position to an anchor within the tolerance. A transect does not chain into one."""
    cell_size = 2 * POSITION_TOLERANCE_METRES
    cells: dict[tuple[int, ...], list[Point]] = {}
    anchors = {}
    for position in sorted(positions):
        point = position.to_cartesian()
        adjacent = product(*((x // cell_size, x // cell_size + 1) for x in _shift_point(point)))
        nearby = [anchor for cell in adjacent for anchor in cells.get(cell, ())]
        distance, anchor = min(
            ((math.dist(point, p), p) for p in nearby), default=(math.inf, point)
        )
        if distance > POSITION_TOLERANCE_METRES:
            anchor = point
            cells.setdefault(tuple(int(x // cell_size) for x in point), []).append(point)
        anchors[position] = anchor
    return anchors


def _shift_point(point: Point) -> list[int]:
    """Return the lower corner of the cube that contains all points within the tolerance."""
    return [math.floor(x - POSITION_TOLERANCE_METRES) for x in point]


def _group_indices[Key: Hashable](values: Iterable[Key]) -> dict[Key, list[int]]:
    groups: dict[Key, list[int]] = {}
    for index, value in enumerate(values):
        groups.setdefault(value, []).append(index)
    return groups
