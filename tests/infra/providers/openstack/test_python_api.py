"""`harness.provision_cluster` on the fake API. Nothing is installed, and the runs are simulated."""

import json
import warnings
from contextlib import ExitStack
from pathlib import Path
from signal import SIGHUP, SIGINT, SIGTERM
from threading import Timer
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest

from harness import ClusterError, InputError, PreconditionError, load_results, provision_cluster, run_sweep
from harness.execution.recovery import ResultRecovery
from infra.providers.local.provider import LocalProvider
from infra.providers.openstack.change_plan import OpenStackPlan
from infra.providers.openstack.resources import OpenStackResources
from infra.provisioning import Provisioner
from infra.state import ClusterStateDirectory
from infra.system.files import get_cache_directory
from tests.harness.fake_cluster import FakeCluster, FakeMasterHost, SimulatedCrash
from tests.harness.signals import send_signal, use_default_handlers
from tests.infra.providers.openstack.helpers import DEFAULT_SETTINGS, run_provision, run_teardown

SWEEP = {"workload": "span", "data": "synthetic-particles:count=4", "engines": "spark-tuned", "out": "out"}
SWEEP |= {"nodes": 1, "runs": 2, "rounds": 1, "warmups": 1}


@pytest.fixture(autouse=True)
def initial_resources(cloud, monkeypatch):
    def connect_master(*_):
        return FakeMasterHost(get_cache_directory(), {}, dict)

    monkeypatch.setattr(Provisioner, "_install_spark", lambda *_: None)
    monkeypatch.setattr(ResultRecovery, "_lock_master", connect_master)
    monkeypatch.setattr("harness.api.clusters.result_directories", directories := set())
    monkeypatch.setattr("harness.api.sweeps.result_directories", directories)
    monkeypatch.setattr("harness.cli.console.install_interrupt_handlers", lambda: None)
    with use_default_handlers(monkeypatch):
        yield cloud.list_resources()


@pytest.fixture
def runner(monkeypatch):
    """Runs the sweeps of a provisioned cluster on the fake one. `remote` records the calls over SSH."""
    runner = FakeCluster().install(monkeypatch)
    local = SimpleNamespace(_home=get_cache_directory())
    monkeypatch.setattr(
        "infra.remote.provider.ProvisionedClusterProvider.open_cluster",
        lambda _, **size: LocalProvider.open_cluster(local, **size),
    )
    monkeypatch.setattr("harness.report.write_report", lambda *_: [])
    remote_class = MagicMock(**{"return_value.__exit__.return_value": False})
    monkeypatch.setattr("infra.remote.cluster.RemoteCluster", remote_class)
    runner.remote = remote_class.return_value.__enter__.return_value
    return runner


def send_signals_before(monkeypatch, owner, method_name, *signal_numbers):
    method = getattr(owner, method_name)

    def call_after_signals(*arguments):
        for number in signal_numbers:
            send_signal(number)
        return method(*arguments)

    monkeypatch.setattr(owner, method_name, call_after_signals)


def make_master_unreachable(monkeypatch):
    def fail_to_connect(*_):
        raise ClusterError("The master cannot be reached.")

    monkeypatch.setattr(ResultRecovery, "_lock_master", fail_to_connect)


def run_block(action=lambda cluster: None):
    with provision_cluster(DEFAULT_SETTINGS) as cluster:
        action(cluster)


def assert_nothing_is_left(cloud, initial_resources):
    assert cloud.list_resources() == initial_resources
    assert not ClusterStateDirectory("paper").path.exists()


@pytest.mark.parametrize("is_file", [True, False])
def test_the_cluster_exists_only_in_the_block(cloud, initial_resources, runner, capfd, is_file):
    Path("cloud.yaml").write_text(json.dumps(DEFAULT_SETTINGS))
    spec = "cloud.yaml" if is_file else DEFAULT_SETTINGS | {"workers": np.int64(1), "region": None}
    with provision_cluster(spec) as cluster:
        assert (len(cloud.nova.servers), cluster.name, cluster.nodes) == (2, "paper", 1)
        results = run_sweep(cluster=cluster, **SWEEP)
        assert len(cloud.nova.servers) == 2
    assert (results.manifest["cluster"]["name"], results.summary["runs"].sum()) == ("paper", 2)
    assert_nothing_is_left(cloud, initial_resources)
    assert tuple(capfd.readouterr()) == ("", "")


@pytest.mark.parametrize("error", [ZeroDivisionError(), SystemExit(3), KeyboardInterrupt()], ids=repr)
def test_an_exception_propagates_after_the_teardown(cloud, initial_resources, error):
    with pytest.raises(type(error)) as raised, provision_cluster(DEFAULT_SETTINGS):
        raise error
    assert raised.value is error
    assert_nothing_is_left(cloud, initial_resources)


@pytest.mark.parametrize("first_signal", [SIGINT, SIGTERM, SIGHUP, None])
def test_signals_do_not_abort_the_teardown(cloud, initial_resources, monkeypatch, first_signal):
    send_signals_before(monkeypatch, OpenStackResources, "delete", SIGINT, SIGTERM, SIGINT)
    with pytest.raises(KeyboardInterrupt):
        run_block(lambda _: first_signal and send_signal(first_signal))
    assert_nothing_is_left(cloud, initial_resources)


@pytest.mark.parametrize("step", [(Provisioner, "_install_spark"), (OpenStackPlan, "delete_surplus")])
def test_an_interrupted_provisioning_leaves_nothing(cloud, initial_resources, monkeypatch, step):
    send_signals_before(monkeypatch, *step, SIGTERM)
    send_signals_before(monkeypatch, OpenStackPlan, "roll_back", SIGINT)
    with pytest.raises(KeyboardInterrupt):
        run_block(lambda _: pytest.fail("the block was entered"))
    assert_nothing_is_left(cloud, initial_resources)


def test_an_interrupted_roll_back_is_repeated(cloud, initial_resources, monkeypatch):
    monkeypatch.setattr(Provisioner, "_install_spark", MagicMock(side_effect=ClusterError("apt failed")))
    monkeypatch.setattr(OpenStackPlan, "roll_back", MagicMock(side_effect=[KeyboardInterrupt, None]))
    with pytest.raises(ClusterError, match="apt failed") as error:
        run_block()
    assert "nothing of it is left" in error.value.__notes__[-1]
    assert_nothing_is_left(cloud, initial_resources)


def test_an_existing_cluster_is_rejected_and_kept(cloud):
    assert run_provision().exit_code == 0
    expected = cloud.list_resources()
    with pytest.raises(PreconditionError, match=r"exists already.*cluster='paper'"):
        run_block()
    assert cloud.list_resources() == expected
    assert ClusterStateDirectory("paper").load_state().nodes


def test_a_later_cluster_of_the_same_name_is_kept(cloud):
    with provision_cluster(DEFAULT_SETTINGS):
        assert (run_teardown().exit_code, run_provision().exit_code) == (0, 0)
        expected = cloud.list_resources()
    assert cloud.list_resources() == expected


def test_the_teardown_waits_for_a_sweep_that_holds_the_lock(cloud, initial_resources):
    with ExitStack() as sweep, provision_cluster(DEFAULT_SETTINGS):
        sweep.enter_context(ClusterStateDirectory("paper").acquire_lock("run"))
        Timer(0.2, sweep.close).start()
    assert_nothing_is_left(cloud, initial_resources)


def test_the_teardown_does_not_need_the_state_directory(cloud, initial_resources):
    run_block(lambda _: ClusterStateDirectory("paper").delete_state())
    assert_nothing_is_left(cloud, initial_resources)


def test_an_unfinished_sweep_is_stopped_and_fetched(cloud, initial_resources, runner):
    runner.get_status = lambda cell, run: None if run.number == 1 else "ok"
    runner.remote.master.list_jobs.return_value = [Path("job")]
    with pytest.raises(SimulatedCrash):
        run_block(lambda cluster: run_sweep(cluster=cluster, **SWEEP))
    runner.remote.master.stop_job.assert_called_once_with(Path("job"))
    assert load_results("out").summary["runs"].sum() == 1
    assert_nothing_is_left(cloud, initial_resources)


def test_the_cluster_is_kept_if_awaited_results_cannot_be_fetched(cloud, runner, monkeypatch):
    runner.get_status = lambda cell, run: None if run.number == 1 else "ok"
    make_master_unreachable(monkeypatch)
    with pytest.raises(ClusterError, match=r"Nothing was deleted.*bench teardown paper.* --force"):
        run_block(lambda cluster: run_sweep(cluster=cluster.name, **SWEEP))
    assert len(cloud.nova.servers) == 2


def test_an_unreachable_master_is_deleted_if_no_results_are_awaited(
    cloud, initial_resources, runner, monkeypatch
):
    make_master_unreachable(monkeypatch)
    with warnings.catch_warnings(), pytest.raises(RuntimeWarning, match="cannot be reached"):  # noqa: PT012
        warnings.simplefilter("error", RuntimeWarning)
        run_block(lambda cluster: run_sweep(cluster=cluster, **SWEEP))
    assert_nothing_is_left(cloud, initial_resources)


def test_a_failed_teardown_gives_the_command_that_finishes_it(cloud, initial_resources):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(OpenStackResources, "delete", MagicMock(side_effect=ClusterError("Nova is down")))
        with pytest.raises(ClusterError, match=r"(?s)Nova is down.*still up.*bench teardown paper"):
            run_block()
    assert run_teardown().exit_code == 0
    assert_nothing_is_left(cloud, initial_resources)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (DEFAULT_SETTINGS | {"worker": 2}, "cluster spec: worker is unknown. Did you mean 'workers'"),
        ({"name": "paper"}, "cluster spec: provider is missing"),
        ("absent.yaml", "There is no cluster file"),
        (None, "spec: expected a path or a dict"),
    ],
)
def test_an_invalid_spec_creates_nothing(cloud, initial_resources, spec, message):
    with pytest.raises(InputError, match=message), provision_cluster(spec):
        pytest.fail("the block was entered")
    assert_nothing_is_left(cloud, initial_resources)


def test_a_sweep_accepts_a_dict_to_provision(cloud, initial_resources):
    cells = run_sweep(provision=DEFAULT_SETTINGS | {"workers": 2}, dry_run=True, **SWEEP | {"nodes": "1-2"})
    assert list(zip(cells["nodes"], cells["cores"], strict=True)) == [(1, 2), (2, 2)]
    assert_nothing_is_left(cloud, initial_resources)
