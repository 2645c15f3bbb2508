import pytest

from models_store.blobs.blob_store import BlobStore
from models_store.errors import DamagedBlobError
from soilcal.core.spectra import Spectra


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_text("x")])
def test_damaged_blob_is_rejected_until_rewritten(tmp_path, damage):
    blobs, spectra = BlobStore(tmp_path), Spectra.from_arrays([0.1, 0.2], [400, 410], "reflectance")
    name = blobs.put_record(spectra)
    blobs.open_mapped(name, Spectra)

    damage(blobs.get_path(name))

    for read in (blobs.load_record, blobs.open_mapped, lambda name, _: blobs.read_bytes(name)):
        with pytest.raises(DamagedBlobError, match=name):
            read(name, Spectra)
    assert blobs.put_record(spectra) == name
    assert blobs.open_mapped(name, Spectra).values.tolist() == [[0.1, 0.2]]
    assert not list(blobs.scratch_root.iterdir())


def test_valid_record_under_the_wrong_name_is_rejected(tmp_path):
    blobs = BlobStore(tmp_path)
    first_name, second_name = (
        blobs.put_record(Spectra.from_arrays([v], [400], "reflectance")) for v in (0.1, 0.2)
    )
    blobs.get_path(second_name).replace(blobs.get_path(first_name))
    with pytest.raises(DamagedBlobError, match="checksum"):
        blobs.load_record(first_name, Spectra)
