"""The metrics and the alerts, in Debian's own promtool, node_exporter and Prometheus."""

import contextlib
import json
import socket
import subprocess
import urllib.parse
import urllib.request

import pytest
from support.tracer import BUILD, ROOT, wait_until

from summaries.metrics import Metrics

PROGRAMS = BUILD / "prometheus/usr/bin"
ALERTS = ROOT / "packaging/prometheus/dftracer-alerts.yml"

pytestmark = pytest.mark.soak


def promtool(*arguments, **options):
    command = [PROGRAMS / "promtool", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr


def test_each_alert_fires_only_when_it_should(tmp_path):
    calls = 'dftracer_io_calls_total{{instance="{}",job_id="{}",user="ada",mount="{}",op="{}"}}'
    series = {
        calls.format("a", "storm", "/scratch", "metadata"): "0+90000x40",
        calls.format("b", "storm", "/scratch", "metadata"): "0+90000x40",
        calls.format("a", "calm", "/scratch", "metadata"): "0+90000x40",
        calls.format("a", "calm", "/scratch", "read"): "0+900000x40",
        calls.format("a", "local", "/tmp", "metadata"): "0+900000x40",
        calls.format("a", "burst", "/scratch", "metadata"): "0x16 9000000x24",
        'dftracer_io_longest_stall_seconds{instance="a",job_id="1",mount="/nfs"}': "0+15x40",
        'dftracer_io_longest_stall_seconds{instance="a",job_id="1",mount="/slow"}': "30x40",
        'dftracer_lost_events_total{instance="a"}': "0x10 5x30",
        'dftracer_lost_events_total{instance="b"}': "5x40",
        'node_textfile_mtime_seconds{instance="a",file="/x/dftracer.prom"}': "0+15x40",
        'node_textfile_mtime_seconds{instance="b",file="/x/dftracer.prom"}': "0x40",
    }
    firing = {
        "1m": [],
        "5m": [
            '{alertname="MetadataStorm",job_id="storm",mount="/scratch"}',
            '{alertname="MountIsHung",instance="a",mount="/nfs"}',
            '{alertname="TracerLosesEvents",instance="a"}',
            '{alertname="TracerMetricsAreStale",instance="b"}',
        ],
    }
    query = 'sum by (alertname, instance, job_id, mount) (ALERTS{alertstate="firing"})'
    test = {
        "interval": "15s",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [
            {
                "expr": query,
                "eval_time": time,
                "exp_samples": [{"labels": a, "value": 1} for a in alerts],
            }
            for time, alerts in firing.items()
        ],
    }
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": [test]}))
    promtool("check", "rules", ALERTS)
    promtool("test", "rules", tmp_path / "test.yml")


def start_on_loopback(root, program, *flags):
    """Returns its address once it says that it listens there."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    log = root.folder / f"{program}.log"
    with log.open("w") as file:
        root.spawn(PROGRAMS / program, f"--web.listen-address={address}", *flags, stderr=file)
    wait_until(lambda: "Listening on" in log.read_text())
    return address


def test_prometheus_scrapes_them_and_alerts_on_a_real_storm_and_hang(
    serve, user, folder, gated, mount
):
    metrics = Metrics(serve, folder, linger="3s")
    root, place = user(metrics.service, 0), mount('a "b"\\\udcff')
    textfile = ("--collector.textfile", f"--collector.textfile.directory={folder}")
    exporter = start_on_loopback(
        root, "prometheus-node-exporter", "--collector.disable-defaults", *textfile
    )
    # The shipped rules, with their patience shortened.
    rules = ALERTS.read_text().replace("> 120", "> 5").replace("for: 2m", "for: 1s")
    (root.folder / "rules.yml").write_text(rules.replace("[1m]", "[5s]"))
    config = {
        "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
        "rule_files": ["rules.yml"],
        "scrape_configs": [{"job_name": "node", "static_configs": [{"targets": [exporter]}]}],
    }
    (root.folder / "config.yml").write_text(json.dumps(config))
    server = start_on_loopback(
        root, "prometheus", "--config.file=config.yml", "--storage.tsdb.path=tsdb"
    )
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def query(expression):
        url = f"http://{server}/api/v1/query?query={urllib.parse.quote(expression)}"
        with contextlib.suppress(urllib.error.HTTPError), opener.open(url) as answer:
            return [
                (each["metric"], float(each["value"][1]))
                for each in json.load(answer)["data"]["result"]
            ]
        return []

    def alerts():
        return {labels["alertname"]: labels for labels, _ in query('ALERTS{alertstate="firing"}')}

    script = 'read go; head -c 12345 /dev/zero >"$0/f"; while :; do test -e "$0/missing"; done'
    stormer = root.spawn("sh", "-c", script, place, env={"SLURM_JOB_ID": "41"})
    stuck = root.puppet(env={"SLURM_JOB_ID": "42"})
    for pid in (stormer.pid, stuck.pid):
        root.start(pid, ("--summary", "-o", "out/t"))
    print(file=stormer.stdin)
    with gated.hanging():
        stuck.begin("stat", 0, gated.path / "f")
        wait_until(lambda: {"MetadataStorm", "MountIsHung"} <= set(alerts()), seconds=90)
        assert alerts()["MountIsHung"]["mount"] == str(gated.path)
        assert (alerts()["MetadataStorm"]["job_id"], alerts()["MetadataStorm"]["user"]) == (
            "41",
            "root",
        )
    ((labels, written),) = query('dftracer_io_bytes_total{job_id="41",op="write"} > 0')
    assert (labels["mount"], written) == (f'{folder}/a "b"\\\ufffdff', 12345)
    assert query("node_textfile_scrape_error")[0][1] == 0
    assert query("histogram_quantile(0.5, rate(dftracer_io_latency_seconds_bucket[5s])) > 0")
    promtool("check", "metrics", input=metrics.path.read_text())
    stormer.kill()
    wait_until(lambda: not query('{job_id="41"}') and not alerts())
    assert query('dftracer_io_calls_total{job_id="42"}')
