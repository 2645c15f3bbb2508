"""Building of ONNX files, run in the process pool."""

from models_store.registry.onnx_files import OnnxSource, build_onnx_blob
from models_store.settings import Settings
from models_store.store import get_cached_store


def build_onnx_file(settings: Settings, source: OnnxSource) -> str:
    """Build and store the ONNX file of `source`, and return its blob name."""
    return build_onnx_blob(get_cached_store(settings), source)
