"""Decide whether both parameters reach every CustomJob, with values that Vertex AI takes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

from fleet.shared.errors import UsageError
from validation.result import Fix, Outcome, Verdict, passed
from validation.vertex.bindings import Chain, Source, follow, parameters_given, shown
from validation.vertex.payload import UNKNOWN, Payload
from validation.vertex.spec import Parameter, Pipeline
from validation.vertex.tasks import Job, find_jobs
from validation.vertex.values import OUTDATED_STRATEGIES, STRATEGIES, flex_start_obstacles, seconds_in

# The two fields of a job's scheduling block.
STRATEGY, WAIT = "strategy", "max_wait_duration"
ARROW = " <- "

_MOST_EVIDENCE = 20
_USE_THE_COMPONENT = "Use CustomTrainingJobOp from google_cloud_pipeline_components.v1.custom_job, in a recent version."
_WHY_NOT = {
    Source.UNBOUND: "A default, also one given to create_custom_training_job_from_component, is fixed when compiled.",
    Source.CONSTANT: "A constant is fixed when compiled, even in a branch of dsl.If.",
    Source.LOOP_ITEM: "A loop's item cannot be chosen for a run.",
    Source.COMPUTED: "A value that is computed during the run cannot be traced to the parameter.",
    Source.PARAMETER: "If that other parameter is meant, name it with {option} or in the config's vertex block.",
}


@dataclass(frozen=True)
class _Issue:
    """A fault of the pipeline or, if its verdict is a pass, a warning."""

    verdict: Verdict
    cause: str
    # In sentences, so that one which several issues share is given once.
    advice: tuple[str, ...] = ()
    # The chain of inputs that shows it.
    chain: str = ""


@dataclass(frozen=True)
class Names:
    """The pipeline parameters that are meant to decide the two fields."""

    strategy: str = "scheduling_strategy"
    wait: str = WAIT

    @classmethod
    def of(cls, strategy: str | None, wait: str | None) -> Self:
        names = cls(strategy or cls.strategy, wait or cls.wait)
        if names.strategy == names.wait:
            raise UsageError(f'The strategy and the wait cannot both come from "{names.wait}". Name two parameters.')
        return names


def judge(pipeline: Pipeline, names: Names) -> tuple[Outcome, dict[str, Any]]:
    """Judge a pipeline, and return the outcome with the details for its check."""
    jobs, warnings = find_jobs(pipeline)
    wanted = {STRATEGY: names.strategy, WAIT: names.wait}
    parameters = {field: pipeline.parameter(name) for field, name in wanted.items()}
    issues: list[_Issue] = [] if jobs else [_no_job()]
    tasks = []
    # For each field, the distinct texts that f-strings put around the parameter.
    frames: dict[str, set[tuple[str, str]]] = {field: set() for field in wanted}
    for job in jobs:
        links = {}
        for field, name in wanted.items():
            if isinstance(job.payload, str):
                chain = parameters_given(pipeline, job.calls).get(name)
                links[field] = ["its own code", *(chain.links if chain else ["nothing"])]
                issues.append(_judge_own_code(job, name, chain))
                continue
            value = getattr(job.payload, field)
            chain = None if value is None or value is UNKNOWN else follow(pipeline, job.calls, value)
            links[field] = chain.links if chain else ["not in the payload" if value is None else "unknown"]
            if broken := _judge_chain(job, job.payload, field, name, chain):
                issues.append(broken)
            elif chain:
                frames[field].add((chain.prefix, chain.suffix))
        tasks.append({"task": job.name, "chains": links})
    for field, name in wanted.items():
        issues += _judge_parameter(
            field, name, parameters[field], frames[field], is_job=pipeline.job_values is not None
        )

    warnings += [each.cause for each in issues if not each.verdict.is_bad]
    details = {
        "file": str(pipeline.path),
        "pipeline": str(pipeline.part(pipeline.spec, "pipelineInfo").get("name", "")),
        "parameters": [_describe(each) for each in parameters.values() if each],
        "tasks": tasks,
        "warnings": list(dict.fromkeys([*warnings, *_flex_start_warnings(pipeline, jobs)])),
    }
    return _summed_up([each for each in issues if each.verdict.is_bad], tasks, names), details


def _summed_up(bad: Sequence[_Issue], tasks: Sequence[dict[str, Any]], names: Names) -> Outcome:
    """Make one outcome of all faults, failures first, or a pass if there are none."""
    if not bad:
        chains = [
            _line(each["task"], *chain) for each in tasks[: _MOST_EVIDENCE // 2] for chain in each["chains"].items()
        ]
        every = "the CustomJob task" if len(tasks) == 1 else f"all {len(tasks)} CustomJob tasks"
        return passed(*chains, f"{names.strategy} and {names.wait} reach {every}")
    first, *others = sorted(dict.fromkeys(bad), key=lambda each: each.verdict != Verdict.FAILED)
    evidence = [first.chain, *(each.chain or each.cause for each in others[:_MOST_EVIDENCE])]
    cause = f"{first.cause} (and {len(others)} more)" if others else first.cause
    sentences = dict.fromkeys(sentence for each in (first, *others[:3]) for sentence in each.advice)
    return Outcome(first.verdict, cause, Fix(" ".join(sentences)), tuple(filter(None, evidence)))


def _line(task: str, field: str, links: Sequence[str]) -> str:
    return ARROW.join([f"{task}: {field}", *links])


def _no_job() -> _Issue:
    fix = (
        "Start training with CustomTrainingJobOp, or wrap its component with create_custom_training_job_from_component."
    )
    return _failure("no task of the pipeline starts a CustomJob", fix)


def _judge_own_code(job: Job, name: str, chain: Chain | None) -> _Issue:
    how = f"task {job.name} starts a CustomJob in its own way ({job.payload})"
    if chain is None:
        return _failure(f"{how}, and {name} reaches none of its inputs", _USE_THE_COMPONENT)
    return _unreadable(f"{how}, so what it does with the parameters cannot be read")


def _judge_chain(job: Job, payload: Payload, field: str, name: str, chain: Chain | None) -> _Issue | None:
    value = getattr(payload, field)
    if value is UNKNOWN:
        return _unreadable(f"the payload of task {job.name} cannot be read before the run")
    if chain is None:
        return _failure(
            f"the payload of task {job.name} has no scheduling.{field}, so {name} cannot reach it", _USE_THE_COMPONENT
        )
    line = _line(job.name, field, chain.links)
    if (chain.source, chain.value) != (Source.PARAMETER, name):
        where = f"{chain.task}.{chain.input}" if chain.input else "its payload"
        cause = f"{name} does not reach task {job.name}: the chain breaks at {where}, which gets {chain.links[-1]}"
        why = _WHY_NOT[chain.source].format(option=f"--{'strategy' if field == STRATEGY else 'wait'}-parameter")
        # The compiler's own inputs and groups are not in the user's code.
        theirs = chain.input and "--" not in chain.input and chain.source != Source.LOOP_ITEM
        how = (
            f"{chain.input}={name} where {chain.task} is called"
            if theirs
            else f"{name} as the {field} of {job.calls[-1].name}"
        )
        return _failure(cause, f"Pass {how}.", why, chain=line)
    if value in payload.unquoted:
        cause = f"the {field} of task {job.name} has no quotes in its payload, which is then not JSON"
        return _failure(cause, "Put double quotes around the placeholder.", chain=line)
    can_be_valid = field == WAIT and any(seconds_in(chain.prefix + each + chain.suffix) for each in ("1", "1s"))
    if (chain.prefix or chain.suffix) and not can_be_valid:
        text = shown(f"{chain.prefix}{{{name}}}{chain.suffix}")
        never = "cannot be each of the three strategies" if field == STRATEGY else "is never a number of seconds"
        return _failure(
            f"the {field} of task {job.name} is {text}, which {never}", f"Pass {name} as it is.", chain=line
        )
    return None


def _judge_parameter(
    field: str, name: str, parameter: Parameter | None, frames: set[tuple[str, str]], *, is_job: bool
) -> Iterator[_Issue]:
    if parameter is None:
        yield _failure(f"the pipeline has no parameter {name}", f"Add `{name}: str` to the pipeline's function.")
        return
    is_number = parameter.type.startswith(("NUMBER", "INT", "DOUBLE"))
    if parameter.type != "STRING" and not (is_number and all(seconds_in("1".join(frame)) for frame in frames)):
        yield _failure(
            f"{name} is of type {parameter.type}, and Vertex takes a string", f"Declare it as `{name}: str`."
        )
        return
    known = {"default": parameter.default, "PipelineJob's value": parameter.job_value}
    for origin, value in known.items():
        if value is not None and field == STRATEGY:
            yield from _judge_strategy(f"the {origin} of {name}", value)
        elif value is not None:
            for prefix, suffix in sorted(frames) or [("", "")]:
                yield from _judge_wait(f"the {origin} of {name}", value, prefix, suffix)
    if all(value is None for value in known.values()):
        if parameter.optional:
            yield _warning(f"{name} is optional and has no default, so a run that leaves it out passes no value on")
        elif is_job:
            yield _warning(f"{name} is required, and the PipelineJob gives it no value")
    if len(frames) > 1:
        yield _warning(f"tasks put different text around {name}, so one value does not mean the same to all")


def _judge_strategy(subject: str, value: object) -> Iterator[_Issue]:
    allowed = ", ".join(STRATEGIES)
    if value in OUTDATED_STRATEGIES:
        yield _warning(f"{subject} is {value}, which is outdated. Use one of {allowed}")
    elif value not in STRATEGIES:
        yield _failure(f"{subject} is {shown(value)}, which is not a strategy", f"Use one of {allowed}.")


def _judge_wait(subject: str, value: object, prefix: str, suffix: str) -> Iterator[_Issue]:
    sent = f"{prefix}{value}{suffix}"
    if seconds_in(sent) == 0:
        yield _warning(f"{subject} is {sent}, with which a FLEX_START job waits for ever")
    elif seconds_in(sent) is None and seconds_in(value) is not None:
        yield _warning(
            f"{subject} becomes {shown(sent)} in an f-string, which Vertex refuses under FLEX_START. "
            "Pass the parameter as it is, or give it a bare number"
        )
    elif seconds_in(sent) is None:
        fix = 'Give seconds that are not negative, followed by "s", such as "86400s".'
        yield _failure(f"{subject} is {shown(value)}, which is not a duration that Vertex takes", fix)


def _failure(cause: str, *advice: str, chain: str = "") -> _Issue:
    return _Issue(Verdict.FAILED, cause, advice, chain)


def _unreadable(cause: str) -> _Issue:
    return _Issue(Verdict.UNPROVEN, cause, (_USE_THE_COMPONENT,))


def _warning(cause: str) -> _Issue:
    return _Issue(Verdict.PASSED, cause)


def _flex_start_warnings(pipeline: Pipeline, jobs: Sequence[Job]) -> Iterator[str]:
    def known(job: Job, value: object) -> object:
        chain = follow(pipeline, job.calls, None if value is UNKNOWN else value)
        if chain.source == Source.PARAMETER and (parameter := pipeline.parameter(str(chain.value))):
            return parameter.default if parameter.job_value is None else parameter.job_value
        return chain.value

    tasks = defaultdict(list)
    for job in jobs:
        if isinstance(payload := job.payload, Payload):
            for obstacle in flex_start_obstacles(known(job, payload.timeout), known(job, payload.worker_pool_specs)):
                tasks[obstacle].append(job.name)
    for obstacle, (first, *others) in tasks.items():
        yield f"task {first}{f' (and {len(others)} more)' if others else ''} has {obstacle}"


def _describe(parameter: Parameter) -> dict[str, object]:
    def json_safe(value: object) -> object:
        return value if value is None or isinstance(value, str | int) else shown(value)

    return {key: json_safe(value) for key, value in vars(parameter).items()}
