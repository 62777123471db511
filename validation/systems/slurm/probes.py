"""Slurm really runs a batch job on a worker, and tells one that failed from one that did not."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from charts import slurm
from charts.plan import Plan
from clouds.kube.client import selector
from clouds.kube.objects import condition, dig, labels_of, name_of, words_of
from fleet.model import Pool
from fleet.shared.kinds import NODE, POD, Manifest
from fleet.shared.text import some
from validation import programs
from validation.engine.probing import Concluded, Probe, Probing
from validation.engine.state import Run
from validation.engine.waiting import SYSTEM_POOL, Judgement, Timeout, Waiting
from validation.probes.jobs import probe_job, probe_name, probe_pod, start_job
from validation.probes.pods import answer_of, container_state, in_turn, judge_ran
from validation.result import Outcome, failed, passed, skipped, unproven

Seen = Mapping[str, Any]

_JOB_RUNS = "slurm.job-runs"
_EXIT_CODE = 7
_APP_LABEL = "app.kubernetes.io/name"
_DAEMONS = ("slurmctld", "slurmrestd", "slurmd")
_PROBE_WORKERS = f"{slurm.PIN.release}-worker-{slurm.PROBE_PARTITION}"
_TOKEN_FOLDER = "/var/run/slurm-token"
_TROUBLES = {
    "unreachable": ("slurmrestd does not answer", "Check its Deployment and Service, and the cluster's DNS."),
    "authentication": (
        "Slurm refuses the probe's token: authentication failed",
        "Check that the Token's jwtKeyRef names the key that slurmctld uses.",
    ),
    "controller": (
        "slurmrestd answers, but the controller, slurmctld, does not",
        "Check the slurmctld pod and its volume.",
    ),
    "silent": ("slurmrestd gets no answer from the controller, slurmctld", "Check the slurmctld pod and its volume."),
    "refused": ("Slurm refused a request", "Look at the logs of slurmrestd and slurmctld."),
}


def _serves_users(pod: Manifest) -> bool:
    instance = labels_of(pod).get("app.kubernetes.io/instance", _PROBE_WORKERS)
    return labels_of(pod).get(_APP_LABEL) == "slurmd" and instance != _PROBE_WORKERS


def judge_workers_settled(pods: Sequence[Manifest]) -> Judgement:
    """Only a wait. Workers that never start are for their own partition's check to report."""
    if any(_serves_users(pod) and not condition(pod, "Ready") and not _has_restarted(pod) for pod in pods):
        return Waiting("Slurm's workers to start", Timeout.STARTING, passed())
    return passed()


def _has_restarted(pod: Manifest) -> bool:
    return any(status.get("restartCount") for status in dig(pod, "status", "containerStatuses") or ())


def judge_daemons(pods: Sequence[Manifest]) -> Judgement:
    """The release has nothing for Helm to wait on, so right after a deploy these are still starting."""
    for daemon in _DAEMONS:
        own = [pod for pod in pods if labels_of(pod).get(_APP_LABEL) == daemon and not _serves_users(pod)]
        if any(condition(pod, "Ready") for pod in own):
            continue
        fix = f"Look at the pods and volume claims in namespace {slurm.PIN.namespace}, and at Slinky's operator."
        if not own:
            return Waiting(
                f"Slinky to make {daemon}", Timeout.AUTOSCALER, failed(f"Slinky has made no {daemon} pod", fix)
            )
        said = condition(own[0], "PodScheduled", "False") or container_state(own[0], "waiting") or {}
        outcome = failed(
            f"{daemon} is not Ready: pod {name_of(own[0])}: {words_of(said) or 'its readiness probe fails'}", fix
        )
        return Waiting(f"{daemon} to start", Timeout.STARTING, outcome, (SYSTEM_POOL,))
    return passed()


def judge_partition(seen: Seen, name: str, needed: int = 1) -> Outcome:
    if trouble := seen.get("trouble"):
        cause, fix = _TROUBLES[trouble["kind"]]
        return failed(f"{cause}: {trouble['detail']}", fix)
    partition = seen["partitions"][name]
    if partition["usable"] >= needed:
        return passed(f"slurmrestd speaks {seen['api']}; partition {name} has {partition['usable']} usable workers")
    cause = f"partition {name} has {partition['usable']} usable workers and needs {needed}"
    if partition["unusable"]:
        fix = "Correct what Slurm's reason names, then run `scontrol update NodeName=NAME State=RESUME`."
        return failed(f"{cause}: {some(partition['unusable'])}", fix)
    return failed(cause, "Check that the partition exists, and that its NodeSet's pods have registered.")


def judge_pool(seen: Seen, name: str, nodes: int, minimum: int) -> Outcome:
    state = dig(seen, "partitions", name, "state")
    if state and state != "UP":
        return failed(f"partition {name} is {state}", f"Run `scontrol update PartitionName={name} State=UP`.")
    if nodes == minimum == 0:
        return skipped(f"pool {name} is at zero nodes")
    workers = judge_partition(seen, name, max(minimum, 1))
    if state or workers.verdict.is_bad:
        return workers
    return unproven(f"slurmrestd does not say whether partition {name} is up", "Look at the log of slurmrestd.")


def judge_ended(seen: Seen, role: str, partition: str = slurm.PROBE_PARTITION) -> Outcome:
    job = seen["jobs"][role]
    if job["state"] == "PENDING":
        if job["reason"] in ("Resources", "Priority", "None") and not seen["partitions"][partition]["idle"]:
            return skipped(f"every worker of partition {partition} is busy", "Run again later.")
        return failed(
            f"Slurm does not start job {job['id']} although a worker is idle: {job['reason']}",
            "Check the partition's state and limits.",
        )
    if job["state"] in ("RUNNING", "COMPLETING", "CONFIGURING"):
        return unproven(
            f"Slurm job {job['id']} on {job['node']} did not end in time", "Look at that worker's load and prolog."
        )
    if not job["node"]:
        return failed(
            f"Slurm job {job['id']} is {job['state']} and never reached a worker: {job['reason']}",
            "Look at slurmctld's log.",
        )
    return passed()


def judge_nonce(seen: Seen, proof: str) -> Outcome:
    job = seen["jobs"]["nonce"]
    label = f"Slurm job {job['id']} on {job['node']}"
    if (job["state"], job["exit_code"]) != ("COMPLETED", 0):
        return failed(
            f"{label} is {job['state']} with exit code {job['exit_code']}: {job['reason']}",
            f"Look at slurmd's log on {job['node']}.",
        )
    if job["comment"] != proof:
        return unproven(
            f"{label} is COMPLETED but did not return the run's nonce",
            "Check that the worker has sha256sum, and that no plugin rewrites comments.",
        )
    return passed(f"{label} completed and returned the run's nonce")


def judge_exit_code(seen: Seen) -> Outcome:
    job = seen["jobs"]["exit"]
    ended = f"a script that exits {_EXIT_CODE} ended {job['state']} with exit code {job['exit_code']} on {job['node']}"
    if (job["state"], job["exit_code"]) != ("FAILED", _EXIT_CODE):
        return failed(
            ended, "Check what wraps or replaces batch scripts: a job_submit plugin, a prolog, the worker's shell."
        )
    return passed(ended)


def _judge_job(run: Run, seen: Seen, role: str, judge: Callable[[], Outcome]) -> Judgement:
    partition = run.targets.slurm.partition
    return in_turn(lambda: judge_partition(seen, partition), lambda: judge_ended(seen, role, partition), judge)


def _client_pod(run: Run) -> dict[str, Any]:
    env = {
        "NONCE": run.nonce,
        "JOB_NAME": probe_name(run, "probe"),
        "SLURM_HOST": run.targets.slurm.host,
        "SLURM_PORT": str(run.targets.slurm.port),
        "SLURM_USER": slurm.USER,
        "SLURM_TOKEN_FILE": f"{_TOKEN_FOLDER}/{slurm.TOKEN_KEY}",
        "SLURM_PARTITION": run.targets.slurm.partition,
        "SLURM_PARTITIONS": ",".join(
            [run.targets.slurm.partition, *(pool.name for pool in run.cluster.pools if pool.for_slurm)]
        ),
    }
    pod = probe_pod(run, programs.command("slurm"), env)
    pod["containers"][0]["volumeMounts"] = [{"name": "token", "mountPath": _TOKEN_FOLDER, "readOnly": True}]
    return {**pod, "volumes": [{"name": "token", "secret": {"secretName": run.targets.slurm.token_secret}}]}


async def _observe(probing: Probing) -> Seen:
    """What the one probe Job saw of Slurm."""
    run = probing.run
    if run.twin is None and run.targets.slurm.planned:
        daemons = await probing.watch(POD, slurm.PIN.namespace, f"{_APP_LABEL} in ({','.join(_DAEMONS)})")
        await probing.require(lambda: judge_daemons(daemons.live))
        with suppress(Concluded):
            await probing.wait_for(lambda: judge_workers_settled(daemons.live))
    view = (await start_job(probing, probe_job(run, "slurm", run.targets.slurm.namespace, _client_pod(run)))).viewer(
        probing
    )
    await probing.require(lambda: judge_ran(view(), run.proof))
    return answer_of(view().pods[0])


async def _seen(probing: Probing) -> Seen:
    return await probing.run.once("slurm", partial(_observe, probing))


async def _check_job_runs(probing: Probing) -> Outcome:
    seen = await _seen(probing)
    return await probing.wait_for(
        lambda: _judge_job(probing.run, seen, "nonce", lambda: judge_nonce(seen, probing.run.proof))
    )


async def _check_exit_code(probing: Probing) -> Outcome:
    await probing.after(_JOB_RUNS)
    seen = await _seen(probing)
    return await probing.wait_for(lambda: _judge_job(probing.run, seen, "exit", lambda: judge_exit_code(seen)))


async def _check_pool(pool: Pool, probing: Probing) -> Outcome:
    await probing.after(_JOB_RUNS)
    nodes = await probing.watch(NODE, labels=selector(pool.selector))
    # A twin runs one worker for a whole pool.
    minimum = 1 if probing.run.twin else pool.min_nodes
    return judge_pool(await _seen(probing), pool.name, len(nodes.live), minimum)


def probes(plan: Plan) -> Iterator[Probe]:
    yield Probe(_JOB_RUNS, _check_job_runs)
    yield Probe("slurm.exit-code", _check_exit_code, (_JOB_RUNS,))
    for pool in plan.cluster.pools:
        if pool.for_slurm:
            yield Probe(f"slurm.partition-{pool.name}", partial(_check_pool, pool), (_JOB_RUNS,))
