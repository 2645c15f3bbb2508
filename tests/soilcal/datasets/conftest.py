from tests.support.reader_fixtures import make_dataset, make_upload, read_files  # noqa: F401
