"""Selection of samples to rescan for an adaptation. It runs in the API's process pool."""

from models_store.registry.datasets import load_dataset
from models_store.registry.model_registry import resolve_version
from models_store.settings import Settings
from models_store.store import get_cached_store
from service.api.adaptations.schemas import PairsQuery, ProposedPairs
from soilcal.adaptation.pairs import propose_pairs
from soilcal.core.errors import InputError
from soilcal.model.calibration import Calibration


def propose_version_pairs(
    settings: Settings, name: str, ref: str, query: PairsQuery
) -> ProposedPairs:
    store = get_cached_store(settings)
    with store.read() as session:
        version = resolve_version(session, name, ref)
    if (dataset_id := query.dataset or version.dataset) is None:
        raise InputError(
            "dataset_required",
            f"Version {version.number} of {name!r} was imported without its dataset. Set "
            "`dataset` to a dataset that was scanned in the version's condition.",
        )
    calibration = store.blobs.load_record(version.blob, Calibration)
    ids = propose_pairs(calibration, load_dataset(store, dataset_id), query.count, query.seed)
    return ProposedPairs(dataset=dataset_id, ids=ids)
