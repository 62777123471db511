"""Starting and stopping: nothing is left behind, however a twin ends."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from charts import slurm
from fleet.shared.merge import merged
from tests.support.twins import (
    apply,
    eventually,
    get,
    kubectl,
    only,
    plan_of,
    start_twin,
    write_config,
)
from tests.twin.pods import pod, pod_spec
from twin import lifecycle, registry
from twin.errors import TwinError
from twin.handle import Twin
from twin.systems.slurm import host
from twin.tools import quiet

pytestmark = pytest.mark.slow


def family_of(twin):
    keeper = psutil.Process(twin.processes()["keeper"])
    return [keeper, *keeper.children(recursive=True)]


def survivors(processes):
    def lives(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return list(filter(lives, processes))


@pytest.mark.parametrize("keeper_dies_first", [False, True])
def test_stop_ends_even_a_running_slurm_job(tmp_path, keeper_dies_first):
    with start_twin(tmp_path, only("slurm")) as twin:
        twin.installer("slurm").client(
            "sbatch", "-p", slurm.PROBE_PARTITION, "--wrap", "exec sleep 600"
        ).check_returncode()
        eventually(lambda: {"slurmstepd", "sleep"} <= {each.name() for each in survivors(family_of(twin))})
        family, scratch = family_of(twin), twin.workspace.supervisor.scratch()
        if keeper_dies_first:
            family[0].kill()
    assert survivors(family) == []
    assert twin.processes() == {} and not scratch.exists() and not list(twin.directory.rglob("*.key"))


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_twin_ends_with_its_starter_half_way_through_starting(tmp_path, ending):
    code = (
        "import pathlib, signal, sys; from tests.support.twins import *; folder = pathlib.Path(sys.argv[1]);"
        "signal.signal(signal.SIGINT, signal.default_int_handler);"
        "lifecycle.start(plan_of(folder, only()), folder / 'twin', print, detach=True)"
    )
    twin = Twin("acme", tmp_path / "twin")
    with subprocess.Popen([sys.executable, "-c", code, tmp_path], stderr=subprocess.DEVNULL) as starter:
        eventually(lambda: "kube-apiserver" in twin.processes(), seconds=900)
        family = family_of(twin)
        starter.send_signal(ending)
    eventually(lambda: not survivors(family))
    assert not list(twin.directory.rglob("*.key"))


def test_stop_all_makes_a_start_in_another_thread_give_up(tmp_path, monkeypatch):
    monkeypatch.setattr(lifecycle, "_attached", {})  # spares the twins that other tests share
    with ThreadPoolExecutor(1) as thread:
        starting = thread.submit(start_twin, tmp_path, only())
        twin = Twin("acme", tmp_path / "twin")
        eventually(lambda: "kube-apiserver" in twin.processes(), seconds=900)
        family = family_of(twin)
        lifecycle.stop_all()
        assert isinstance(starting.exception(), TwinError) and survivors(family) == []


def test_two_start_at_once_and_one_lacks_slurm(tmp_path, monkeypatch):
    monkeypatch.setattr(host, "find", lambda _: None)
    big = {"batch": {"machine_type": "n2-standard-8", "regions": ["us-east5"], "min": 0, "max": 1000}}
    contexts = {"big": {**only(), "node_pools": big}, "slurm": only("slurm")}
    with ThreadPoolExecutor(2) as threads:
        starts = [threads.submit(start_twin, tmp_path / name, context) for name, context in contexts.items()]
    with starts[0].result() as first, starts[1].result() as second:
        assert kubectl(first, "get", "nodes", "-l", "muster/pool=batch").stdout.count(" Ready ") == 1000
        assert len(get(second, slurm.TOKEN.plural, "-A")["items"]) == 1
        assert "slurmctld" not in second.processes() and second.stopped_programs() == []
        with pytest.raises(TwinError, match="already running"):
            lifecycle.start(plan_of(tmp_path, only()), first.directory, quiet)
        assert first.processes()


def test_a_wrong_setting_fails_the_start_in_the_program_s_words(tmp_path):
    context = merged(only("kueue"), {"helm": {"kueue": {"config": {"nonsense": 1}}}})
    with pytest.raises(TwinError, match=r"(?s)kueue exited.*nonsense"):
        start_twin(tmp_path, context)
    assert Twin("acme", tmp_path / "twin").processes() == {}


def test_somebody_s_own_files_are_not_taken_for_a_dead_twin_s(tmp_path):
    (tmp_path / "twin" / "data").mkdir(parents=True)
    with pytest.raises(TwinError, match="not a twin's"):
        start_twin(tmp_path, only())
    assert (tmp_path / "twin" / "data").exists()


def test_up_status_and_down(tmp_path, monkeypatch):
    monkeypatch.setenv("MUSTER_STATE_DIR", str(tmp_path / "state"))
    project = tmp_path / "my project"
    config = write_config(project, only())
    (project / "twin").mkdir()
    (project / "twin" / "__init__.py").write_text("raise SystemExit('shadowed')")

    def muster(*arguments, code=0):
        command = [sys.executable, "-P", "-m", "muster", "twin", *arguments, "--json"]
        result = subprocess.run(command, cwd=project, capture_output=True, text=True)
        assert result.returncode == code, result.stderr
        return json.loads(result.stdout)["clusters"] if code == 0 else result.stderr

    assert muster("status") == muster("down") == []
    try:
        (up,) = muster("up")
        assert up["name"] == "acme-us-east5" and muster("status") == muster("up") == [up]
        twin = registry.find(config, up["name"])
        assert str(twin.kubeconfig) == up["kubeconfig"]
        assert "did you mean" in muster("down", "--cluster", "acme-us-east", code=2)

        os.kill(up["processes"]["kube-scheduler"], signal.SIGKILL)
        eventually(lambda: muster("status")[0]["stopped"] == ["kube-scheduler"])
        apply(twin, pod("kept", "default", pod_spec(["true"])))
        (changed,) = muster("up", "-c", "helm_enabled_overrides=yunikorn")
        assert changed["stopped"] == [] and "yunikorn" in changed["processes"]
        assert get(twin, "pod", "kept")
        family = family_of(twin)
        config.write_text("{ broken")
    finally:
        down = muster("down")
    assert down == [{"name": up["name"]}] and survivors(family) == []
    assert registry.find(config, up["name"]) is None and not twin.directory.exists()
