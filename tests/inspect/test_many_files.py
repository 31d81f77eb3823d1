"""What `why` does differently when a job has very many files. `make soak` has the real size."""

from dftracer_inspect import why
from dftracer_inspect.trace import open_trace
from pfw import Process


def test_a_sample_of_the_files_gives_the_same_cause(tmp_path, as_large, monkeypatch):
    process = Process()
    for n in range(600):
        process.io("read", f"/data/train/c{n % 7}/{n}.jpg", n * 1000, 900, ret=4096, mount="/data")
    process.io("read", "/data/train/labels.csv", 600_000, 5, ret=10, mount="/data")
    with open_trace([process.save(tmp_path)]) as trace:
        whole = why.explain(trace).as_json()
        monkeypatch.setattr(why.files, "MOST_FILES", 50)
        assert why.explain(trace).as_json() == whole
    assert "/data/train/**/*.jpg" in str(whole)
