"""Exercise the chips: JAX counts the devices of every host, and runs an all-reduce over each free slice."""

from charts.jobset import JOB_INDEX_LABEL
from fleet.model import Pool
from fleet.shared.kinds import Manifest
from validation import programs
from validation.engine.probing import Probing
from validation.engine.state import Run
from validation.probes.all_reduce import AllReduce, judge_all_reduce, on_a_twin
from validation.result import Outcome, passed
from validation.tpu.allocation import Allocation
from validation.tpu.hosts import shape_of
from validation.tpu.jobsets import SLICE_JOB, jobset_name, slice_jobset, slice_pod
from validation.tpu.placement import INDEX_ANNOTATION, pods_by_slice
from validation.tpu.probe_jobset import free_slices, start_jobset

_PURPOSE = "-jax"
_PORT = 8476
_REQUESTS = {"cpu": "1", "memory": "16Gi"}
# JAX shows each chip as one device, but for these.
_DEVICES_PER_CHIP = {"tpu7x": 2}


def expected_of(pool: Pool) -> AllReduce:
    shape = shape_of(pool)
    return AllReduce("tpu", shape.hosts, shape.chips_per_host * _DEVICES_PER_CHIP.get(pool.machine.tpu_type, 1))


def jax_jobset(run: Run, allocation: Allocation, expected: AllReduce) -> Manifest:
    env = {
        **expected.environment(run),
        "HOSTS": str(expected.hosts),
        # Without this, JAX falls back to the CPU when it cannot open the chips.
        "JAX_PLATFORMS": expected.platform,
        "HOME": "/tmp",
    }
    pod = slice_pod(run, allocation, programs.command("jax_all_reduce"), env, _REQUESTS)
    pod["volumes"] = [{"name": "tmp", "emptyDir": {}}]
    container, name = pod["containers"][0], jobset_name(run, allocation, _PURPOSE)
    container["image"] = run.cluster.settings.validation.tpu.jax_image
    container["volumeMounts"] = [{"name": "tmp", "mountPath": "/tmp"}]
    container["env"] += [
        _from_annotation("HOST", INDEX_ANNOTATION),
        _from_annotation("SLICE", JOB_INDEX_LABEL),
        {"name": "COORDINATOR", "value": f"{name}-{SLICE_JOB}-$(SLICE)-0.{name}:{_PORT}"},
    ]
    return slice_jobset(run, allocation, pod, _PURPOSE, replaces_pods=False, hostnames=True)


def _from_annotation(variable: str, annotation: str) -> Manifest:
    return {"name": variable, "valueFrom": {"fieldRef": {"fieldPath": f"metadata.annotations['{annotation}']"}}}


async def check_chips(pool: Pool, ready_check: str, probing: Probing) -> Outcome:
    run, expected = probing.run, expected_of(pool)
    if run.twin:
        return on_a_twin(pool.name)
    await probing.after(ready_check)
    async with (
        free_slices(probing, pool) as allocation,
        start_jobset(probing, allocation, jax_jobset(run, allocation, expected)) as jobset,
    ):
        await jobset.resume()
        evidence = await jobset.require(
            lambda view: judge_all_reduce(
                view, pods_by_slice(view.pods).values(), expected, run.proof, jobset.judge_placement(view)
            )
        )
    probing.details["chips_exercised"] = True
    return passed(*evidence)
