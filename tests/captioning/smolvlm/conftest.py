import pytest

from tests.captioning.smolvlm import cases


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return cases.write_tiny(tmp_path_factory.mktemp("tiny_smolvlm"))
