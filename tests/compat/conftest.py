import pytest

from tests.compat.sample import Sample, sample_names


@pytest.fixture(params=sample_names())
def sample(request):
    return Sample(request.param)


@pytest.fixture(params=["sqlite", "aws"])
def opened(request, sample, script, tmp_path):
    """Today's code on the sample's data. Nothing is in flight until `sample.resume()`."""
    if request.param == "sqlite":
        opening = sample.on_sqlite(script.app, tmp_path / "duebell.db")
    else:
        opening = sample.on_aws(script.app)
    with opening as scheduler:
        yield scheduler
