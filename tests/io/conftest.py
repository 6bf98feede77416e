import itertools

import pytest

from tests.io.panels import as_text


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """Write rows, text or bytes to a new file, by default one whose name gives nothing away."""
    folder, numbers = tmp_path_factory.mktemp("saved"), itertools.count()

    def save(content, separator=",", suffix=".dat"):
        path = folder / f"file{next(numbers)}{suffix}"
        if isinstance(content, list):
            content = as_text(content, separator)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save
