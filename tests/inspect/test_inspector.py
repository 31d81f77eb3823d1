import csv
import io

import pytest
from dftracer.inspect import InspectError, Inspector
from pfw import Process, reader

STATISTICS = ("p10", "p50", "p90", "avg", "min", "max")


def test_operators_are_grouped_by_call_site(tmp_path):
    sites = [("aten.conv", "features.1"), ("aten.conv", "features.14.conv"), ("aten.add", "")]
    for pid in (1, 2):
        process = Process(pid)
        for run in range(2 * pid - 2, 2 * pid):
            for start, phase in enumerate(("forward", "backward")):
                for node, (name, module) in enumerate(sites):
                    now = (run * 6 + start * 3 + node) * 100_000
                    where = {"module": module, "module_type": "Conv2d", "source": f"/m.py:{node}"}
                    duration = 1000 * (run + 1) * (node + 1)
                    process.add(
                        name, "dynamo", now, duration, graph="0/0", phase=phase, node=node, **where
                    )
        process.save(tmp_path)
    inspector = Inspector(tmp_path)

    forward, backward = inspector.event_blocks
    assert (forward.name, backward.name) == ("dynamo 0/0 forward", "dynamo 0/0 backward")
    assert [event.name for event in forward.events] == [name for name, _ in sites]
    second = forward.events[1]
    assert second.perf_data.raw == [2, 4, 6, 8]
    assert [getattr(second.perf_data, s) for s in STATISTICS] == pytest.approx(
        [2.6, 5, 7.4, 5, 2, 8]
    )
    assert second.stack_traces == {"aten.conv#1": 'File "/m.py", line 1'}
    assert second.module_hierarchy["aten.conv#1"]["features.14.conv"] == (
        "features.14.conv",
        "Conv2d",
    )
    totals = {
        "features.1": 5,
        "L__self___features_14": 10,
        "features": 15,
        "conv": 10,
        "L__self__": 30,
        "L__self___conv": 0,
        "feat": 0,
    }
    assert {name: inspector.find_total_for_module(name) for name in totals} == totals
    assert list(forward.to_dataframe()["p50"]) == [2.5, 5, 7.5]
    assert list(inspector.to_dataframe()["p50 (ms)"]) == [2.5, 5, 7.5] * 2
    assert Inspector([tmp_path], target_time_scale="us").find_total_for_module("conv") == 10_000


def test_the_pieces_of_a_cut_graph_are_blocks_of_their_own(tmp_path):
    process = Process(1)
    for start, graph in enumerate(["0/0", "0/0.1"] * 3):
        process.add("aten.mm", "dynamo", start * 10_000, 1000, graph=graph, node=0, module="tied")
    inspector = Inspector(process.save(tmp_path))
    assert [block.name for block in inspector.event_blocks] == ["dynamo 0/0", "dynamo 0/0.1"]
    assert inspector.find_total_for_module("tied") == 2


def test_a_name_stays_text_in_tsv(tmp_path):
    process = Process(1)
    for node, name in enumerate(["=1+1", "a\tb\rc"]):
        process.add(name, "dynamo", node * 10_000, 1000, model="@net", node=node)
    Inspector(process.save(tmp_path)).save_data_to_tsv(tmp_path / "out.tsv")
    with open(tmp_path / "out.tsv", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    assert [(row[""], row["event_block_name"], row["event_name"]) for row in rows] == [
        ("0", "'@net", "'=1+1"),
        ("1", "'@net", "a\tb\rc"),
    ]
    assert (rows[0]["p50 (ms)"], rows[0]["delegate_backend_name"]) == ("1.0", "")


def test_wrong_input_is_explained(tmp_path, cli):
    path = reader().save(tmp_path)
    with pytest.raises(InspectError, match="no operator events"):
        Inspector(path)
    with pytest.raises(ValueError, match="either"):
        Inspector()
    result = cli("import-etdump", path, "-o", tmp_path / "out.pfw", status=1)
    assert f"{path}: not an ETDump" in result.err
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.soak
class TestExecuTorch:
    @pytest.fixture(scope="class")
    def files(self, tmp_path_factory):
        from executorch_model import export_and_run

        return export_and_run(tmp_path_factory.mktemp("executorch"))

    def test_we_agree_with_its_own_inspector(self, files):
        from executorch.devtools import Inspector as Theirs

        etdump, etrecord = files
        theirs = Theirs(etdump_path=etdump, etrecord=etrecord)
        ours = Inspector(etdump_path=etdump, etrecord_path=etrecord)

        assert [b.name for b in ours.event_blocks] == [b.name for b in theirs.event_blocks]
        for our_block, their_block in zip(ours.event_blocks, theirs.event_blocks):
            for mine, other in zip(our_block.events, their_block.events, strict=True):
                for field in ("name", "stack_traces", "module_hierarchy", "op_types"):
                    assert getattr(mine, field) == getattr(other, field)
                for field in ("raw", *STATISTICS):
                    expected = pytest.approx(getattr(other.perf_data, field))
                    assert getattr(mine.perf_data, field) == expected
        assert list(ours.to_dataframe()) == list(theirs.to_dataframe())
        frame = ours.event_blocks[-1].to_dataframe()
        assert (
            list(frame[frame.event_name == "native_call_convolution.out"].raw.map(len)) == [3] * 6
        )

        def total(name):
            return pytest.approx(theirs.find_total_for_module(name))

        assert ours.find_total_for_module("classifier") == total("classifier") != 0
        assert ours.find_total_for_module("L__self___features") == total("features") != 0
        assert ours.find_total_for_module("L__self___features_11") == total("features.11") != 0
        # Theirs matches substrings, so that its features.1 takes in features.10 and features.11.
        ones = sum(ours.find_total_for_module(f"features.{n}") for n in (1, 10, 11))
        assert ones == total("features.1")

        printed = io.StringIO()
        ours.print_data_tabular(printed)
        assert printed.getvalue().count("native_call_convolution.out") == 6
        assert "OPERATOR_CALL" not in printed.getvalue()

    def test_import_writes_a_trace_like_any_other(self, files, cli, sql, tmp_path, monkeypatch):
        etdump, etrecord = files
        monkeypatch.chdir(tmp_path)
        cli("import-etdump", etdump, "--etrecord", etrecord)
        cli("validate", "model.pfw")
        query = """SELECT args ->> 'module', count(*) FROM events
            WHERE name = 'native_call_addmm.out' AND args ->> 'source' LIKE '%.py:%' GROUP BY 1"""
        assert sql(query, "model.pfw") == [("classifier", 3)]
        assert "never overwritten" in cli("import-etdump", etdump, status=1).err

        cli("import-etdump", etdump, "-o", "bare.pfw.gz", "--start", "1800000000000000")
        assert sql("SELECT min(ts) FROM events", "bare.pfw.gz") == [(1800000000000000,)]
        assert Inspector("bare.pfw.gz").find_total_for_module("features") == 0
        wrong = cli("import-etdump", etdump, "--etrecord", etdump, "-o", "x.pfw", status=1)
        assert "not an ETRecord" in wrong.err
