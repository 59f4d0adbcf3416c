"""Cleaning: which bands and items of a source a workload receives."""

from collections import Counter
from collections.abc import Callable, Iterator
from math import prod

import numpy as np

from workloads.data.cache import get_cache_path
from workloads.data.chunking import Rechunker
from workloads.data.dataset import Array, DatasetInfo, Exclusion, ExclusionReason, View, get_grid_shape
from workloads.data.datasets import BUILTIN_DATASETS
from workloads.data.labels import iter_label_chunks
from workloads.data.lazy_array import format_shape, split_range
from workloads.data.leakage import require_no_label_copy
from workloads.data.missing_values import (
    SCAN_VERSION,
    MissingValueScan,
    can_have_missing,
    cast_scalar,
    scan_missing_values,
)
from workloads.data.selection import format_setting
from workloads.data.sentinels import require_no_sentinels
from workloads.data.sources import Source
from workloads.errors import InputError
from workloads.validation import format_ranges

CHUNK_ITEMS = 2**22  # items filtered at a time
MAX_LISTED_BANDS = 5  # in an error message


def describe_source(source: Source, view: View) -> DatasetInfo:
    """Return the exact metadata of the cleaned data, without writing blocks. See `Cleaner`."""
    return Cleaner(source, view).describe_dataset()


class Cleaner:
    """Applies a source's selection settings and excludes its missing values.

    Bands are filtered before items, so that one empty band does not exclude every pixel. A table's
    columns are treated as bands. The constructor scans the values unless the scan is cached, and
    raises InputError if a setting does not apply, a check fails, or no data remains.
    """

    def __init__(self, source: Source, view: View) -> None:
        shape = source.values.shape
        self._source = source
        self._view = view
        self._selection = source.selection
        self._items_are_images = source.kind == "images" or view == "images"
        self.items_are_bands = source.kind == "scene" and view == "images"
        self._band_noun = "column" if source.kind == "table" else "band"
        self.total_count = prod(get_grid_shape(source.kind, view, shape))
        self.labels = None if self.items_are_bands else source.labels
        # Only images are filled: a pixel or row with a missing value is excluded instead.
        self.fill_value = self._selection.fill if self._items_are_images else None
        self.band_mask = np.ones(shape[-1], bool)
        self._missing_counts = np.zeros(shape[-1], np.int64)  # per band
        self._exclusions: list[Exclusion] = []
        # Each filter yields, in chunks, a mask of the items that pass it.
        self._item_filters: dict[ExclusionReason, Callable[[], Iterator[Array]]] = {}

        self._validate_settings()
        if source.kind != "images":
            self._filter_bands()
        if self._should_exclude_unlabelled():
            self._item_filters["unlabelled"] = self._iter_labelled_masks
        self._kept_count = self._count_kept_items()
        if self.items_are_bands and self.fill_value is None:
            self._require_complete_bands()
        # Built-in and published data sets are known to have no sentinels and no label leakage.
        if source.files and not (source.dataset_name or source.credit):
            self._validate_values()

    def describe_dataset(self) -> DatasetInfo:
        """Return the metadata of the cleaned data."""
        source = self._source
        shape = source.values.shape
        if self._view == "images":
            item_shape = shape[:2] if source.kind == "scene" else shape[1:]
        else:
            item_shape = (prod(shape[1:]) if source.kind == "images" else int(self.band_mask.sum()),)
        dtype = source.values.dtype
        if self._selection.standardise:
            dtype = np.result_type(dtype, np.float32)
        return DatasetInfo(
            name=source.name,
            kind=source.kind,
            view=self._view,
            shape=shape,
            used_shape=(self._kept_count, *item_shape),
            dtype="uint8" if dtype.kind == "b" else dtype.name,
            synthetic=BUILTIN_DATASETS[source.dataset_name].synthetic if source.dataset_name else False,
            credit=source.credit,
            left_out=tuple(self._exclusions),
            notes=tuple(self._collect_notes()),
            georef=source.values.georef,
        )

    def iter_kept_masks(self, excluded_counts: Counter[ExclusionReason] | None = None) -> Iterator[Array]:
        """Yield, in chunks, whether each source item is kept. Exclusions are added to `excluded_counts`."""
        if excluded_counts is None:
            excluded_counts = Counter()
        filters = {reason: Rechunker(iter_masks()) for reason, iter_masks in self._item_filters.items()}
        stride = self._selection.every or 1
        remaining_count = self._selection.first or self.total_count
        valid_count = 0
        for item_range in split_range(0, self.total_count, CHUNK_ITEMS):
            if self.items_are_bands:
                is_kept = self.band_mask[item_range].copy()
            else:
                is_kept = np.ones(item_range.stop - item_range.start, bool)
            for reason, item_filter in filters.items():
                passes = item_filter.take(len(is_kept))
                excluded_counts[reason] += int(np.count_nonzero(is_kept & ~passes))
                is_kept &= passes
            valid_indices = np.flatnonzero(is_kept)
            selected_indices = valid_indices[-valid_count % stride :: stride][:remaining_count]
            valid_count += len(valid_indices)
            remaining_count -= len(selected_indices)
            excluded_counts["not_taken"] += len(valid_indices) - len(selected_indices)
            is_kept[:] = False
            is_kept[selected_indices] = True
            yield is_kept

    def iter_kept_labels(self) -> Iterator[Array]:
        """Yield the labels of the kept items in chunks, or nothing if there are no labels."""
        kept_masks = Rechunker(self.iter_kept_masks())
        return (classes[kept_masks.take(len(classes))] for classes, _ in self._iter_label_chunks())

    @property
    def _item_noun(self) -> str:
        if self.items_are_bands:
            return "band"
        return {"scene": "pixel", "table": "row", "images": "image"}[self._source.kind]

    def _compute_kept_mask(self) -> Array:
        return np.concatenate(list(self.iter_kept_masks()))

    def _iter_label_chunks(self) -> Iterator[tuple[Array, Array]]:
        if not self.labels:
            return iter(())
        return iter_label_chunks(self.labels, self._source.labels_location or self._source.location)

    def _should_exclude_unlabelled(self) -> bool:
        if not self.labels:
            return False
        if self._source.kind == "scene":
            return bool(self._selection.labelled_only)
        return can_have_missing(self.labels)

    def _iter_labelled_masks(self) -> Iterator[Array]:
        for classes, is_known in self._iter_label_chunks():
            yield classes != 0 if self._source.kind == "scene" else is_known

    def _validate_settings(self) -> None:
        source = self._source
        selection = self._selection
        if source.kind == "table" and self._view == "images":
            raise InputError(
                f"{source.location} is a table ({format_shape(source.values.shape)}), but the workload "
                "needs images or a scene. If it is one image, pass --kind images."
            )
        if selection.drop_bands and source.kind == "images":
            raise InputError(f"drop_bands: {source.name} is a set of images, which has no bands.")
        band_count = len(self.band_mask)
        if max(selection.get_dropped_band_indices(), default=0) >= band_count:
            raise InputError(
                f"drop_bands: {source.name} has {self._band_noun}s 1-{band_count}, "
                f"not {selection.drop_bands}."
            )
        if selection.labelled_only and (source.kind != "scene" or self.items_are_bands):
            raise InputError(
                f"labelled_only: it selects pixels of a scene, but this workload takes the "
                f"{self._item_noun}s of {source.name}. Remove it from this case."
            )
        if selection.labelled_only and not self.labels:
            raise InputError(
                f"labelled_only: {source.name} has no labels. Give them with {format_setting('labels')}."
            )
        dtype = source.values.dtype
        for key, values in (("nodata", selection.get_nodata_values()), ("fill", [selection.fill])):
            for value in values:
                if value is not None and cast_scalar(value, dtype) is None:
                    raise InputError(f"{key}: {source.name} holds {dtype.name}, which cannot be {value}.")

    def _validate_values(self) -> None:
        scan_mask = self._compute_kept_mask() if self._items_are_images else self.band_mask
        require_no_sentinels(self._source, scan_mask)
        if self.labels and not self._items_are_images:
            require_no_label_copy(self._source, self.band_mask, self._iter_label_chunks())

    def _filter_bands(self) -> None:
        """Exclude bad, dropped and empty bands, and add the item filter for the remaining missing values."""
        values = self._source.values
        self._exclude_bands("bad", list(values.bad_bands))
        self._exclude_bands("drop_bands", self._selection.get_dropped_band_indices())
        if not can_have_missing(values):
            return
        scan = self._scan_missing_values()
        self._missing_counts = np.array(scan.missing_counts)
        self._exclude_bands("empty", np.flatnonzero(self._missing_counts == prod(values.shape[:-1])).tolist())
        if self._missing_counts[self.band_mask].any() and not self.items_are_bands:
            self._item_filters["nodata"] = scan.iter_complete_masks

    def _scan_missing_values(self) -> MissingValueScan:
        source = self._source
        identity = [SCAN_VERSION, source.get_values_identity(), np.flatnonzero(~self.band_mask).tolist()]
        directory = get_cache_path(source.home, "surveys", identity)
        try:
            return scan_missing_values(source.values, self.band_mask, directory, source.require_unchanged)
        except OSError as error:
            raise InputError(
                f"The scan of {source.name} cannot be cached in {directory.parent}: {error}."
            ) from error

    def _exclude_bands(self, reason: ExclusionReason, bands: list[int]) -> None:
        bands = [band for band in bands if self.band_mask[band]]
        if bands:
            self.band_mask[bands] = False
            self._exclusions.append(
                Exclusion(self._band_noun, reason, len(bands), len(self.band_mask), _format_bands(bands))
            )
        if not self.band_mask.any():
            hint = self._format_nodata_hint() if reason == "empty" else ""
            raise self._create_empty_data_error(self._band_noun, hint)

    def _count_kept_items(self) -> int:
        if not (self._item_filters or self.items_are_bands or self._selection.every or self._selection.first):
            return self.total_count
        excluded_counts: Counter[ExclusionReason] = Counter()
        kept_count = sum(int(np.count_nonzero(mask)) for mask in self.iter_kept_masks(excluded_counts))
        self._exclusions += [
            Exclusion(self._item_noun, reason, count, self.total_count)
            for reason, count in excluded_counts.items()
            if count
        ]
        if not kept_count:
            hint = self._format_drop_bands_hint() if excluded_counts["nodata"] else ""
            raise self._create_empty_data_error(self._item_noun, hint)
        return kept_count

    def _require_complete_bands(self) -> None:
        incomplete_bands = np.flatnonzero(self._compute_kept_mask() & (self._missing_counts > 0)).tolist()
        if not incomplete_bands:
            return
        alternative = ""
        if len(incomplete_bands) < self._kept_count:
            bands = _format_bands(sorted({*incomplete_bands, *self._selection.get_dropped_band_indices()}))
            alternative = f", or exclude those bands with {format_setting('drop_bands', bands)}"
        raise InputError(
            f"{self._source.name} lacks {self._missing_counts[incomplete_bands].sum():,} values in "
            f"{len(incomplete_bands)} of its bands. This workload takes each band as an image, so it cannot "
            f"exclude pixels. Replace the missing values with {format_setting('fill', 'VALUE')}{alternative}."
        )

    def _create_empty_data_error(self, noun: str, hint: str) -> InputError:
        exclusions = " ".join(map(str, self._exclusions))
        return InputError(f"No {noun} of {self._source.name} is left. {exclusions}{hint}")

    def _format_drop_bands_hint(self) -> str:
        counts = np.where(self.band_mask, self._missing_counts, 0)
        worst_bands = [band for band in np.argsort(-counts, kind="stable")[:MAX_LISTED_BANDS] if counts[band]]
        listing = ", ".join(f"{self._band_noun} {band + 1} ({counts[band]:,})" for band in worst_bands)
        return f" Most values are missing in {listing}. Exclude those with {format_setting('drop_bands')}."

    def _format_nodata_hint(self) -> str:
        nodata = self._source.values.nodata
        if not nodata:
            return " Its values are NaN, infinite or masked."
        return f" If {' and '.join(map(str, nodata))} is real data, pass {format_setting('nodata', 'none')}."

    def _collect_notes(self) -> list[str]:
        source = self._source
        notes = list(source.values.notes)
        if source.labels and source.labels_location:
            notes += [f"Labels: {note}" for note in source.labels.notes]
        notes += map(str, self._exclusions)
        if source.kind != "images" and not self._missing_counts.any():
            # An unused no-data value may be mistyped, or wrongly declared in the file.
            notes += [f"No value equals the no-data value {value}." for value in source.values.nodata]
        if self.fill_value is not None:
            if not self.items_are_bands:
                notes.append(f"Any missing value is replaced by {self.fill_value}.")
            elif filled_count := self._missing_counts[self._compute_kept_mask()].sum():
                notes.append(f"{filled_count:,} missing values are replaced by {self.fill_value}.")
        if self._selection.standardise:
            noun = "image" if source.kind == "images" else self._band_noun
            notes.append(f"Each {noun} is standardised to mean 0 and standard deviation 1.")
        return notes


def _format_bands(bands: list[int]) -> str:
    """Format 0-based indices as 1-based ranges."""
    return format_ranges(band + 1 for band in bands)
