"""Follow a value of a job's payload outwards, through each enclosing DAG, to where it comes from."""

import json
import re
from dataclasses import dataclass, field
from enum import Enum, auto

from validation.vertex.spec import Data, Pipeline, plain
from validation.vertex.tasks import Call

_INPUT = re.compile(r"""\{\{\$\.inputs\.parameters\[(?:''|['"])([^'"]+)(?:''|['"])\](?:\.json_escape\[[0-9]\])?\}\}""")
_LONGEST_VALUE = 80


class Source(Enum):
    PARAMETER = auto()
    CONSTANT = auto()
    # Nothing is passed for an input, so its component's default applies.
    UNBOUND = auto()
    LOOP_ITEM = auto()
    # A task's output, a part of another value, or several values put together.
    COMPUTED = auto()


@dataclass
class Chain:
    """The inputs through which a value reaches a job's payload."""

    # Each input on the way, and at last the source, in words.
    links: list[str] = field(default_factory=list)
    source: Source = Source.COMPUTED
    # The parameter's name, or the constant or default.
    value: object = None
    # The text that f-strings on the way put around the value.
    prefix: str = ""
    suffix: str = ""
    # The outermost task and input that were reached. There is no input if the chain ends in the payload.
    task: str = ""
    input: str = ""

    def end(self, source: Source, words: str, value: object = None) -> None:
        self.source, self.value = source, value
        self.links.append(words)


def shown(value: object) -> str:
    """Spell a value for a message, cut short if it is long."""
    try:
        text = json.dumps(value, ensure_ascii=False, default=str)
    except TypeError:
        text = repr(value)
    return text if len(text) <= _LONGEST_VALUE else text[:_LONGEST_VALUE] + "..."


def follow(pipeline: Pipeline, calls: tuple[Call, ...], value: object) -> Chain:
    """Trace a value in the payload of the last of these calls to its source."""
    chain = Chain(task=calls[-1].name)
    name = _input_in(value, chain)
    for call in reversed(calls):
        if name is None:
            return chain
        name = _through(pipeline, call, name, chain)
    if name is not None:
        chain.end(Source.PARAMETER, f"pipeline parameter {name}", name)
    return chain


def parameters_given(pipeline: Pipeline, calls: tuple[Call, ...]) -> dict[str, Chain]:
    """Return the pipeline parameters that reach any input of a task, each with one chain that it takes."""
    inputs = pipeline.part(calls[-1].task, "inputs", "parameters")
    chains = (follow(pipeline, calls, "{{$.inputs.parameters['" + str(name) + "']}}") for name in inputs)
    return {str(chain.value): chain for chain in chains if chain.source == Source.PARAMETER}


def _through(pipeline: Pipeline, call: Call, name: str, chain: Chain) -> str | None:
    """Return the input of the enclosing DAG that feeds this input of a task, or None if the chain ends."""
    bindings, seen = pipeline.part(call.task, "inputs", "parameters"), set()
    while name not in seen:
        seen.add(name)
        chain.task, chain.input = call.name, name
        chain.links.append(f"{call.name}.{name}")
        if name == pipeline.part(call.task, "parameterIterator").get("itemInput"):
            chain.end(Source.LOOP_ITEM, "the item of a loop")
            return None
        binding = pipeline.part(bindings, name)
        if "runtimeValue" not in binding or "parameterExpressionSelector" in binding:
            return _outer_input(pipeline, call, binding, chain)
        # An f-string is compiled to a constant whose placeholder names another input of the same task.
        constant = pipeline.part(binding, "runtimeValue")
        sibling = _input_in(plain(constant.get("constant", constant.get("constantValue"))), chain)
        if sibling is None:
            return None
        name = sibling
    chain.end(Source.COMPUTED, "itself, in a cycle")
    return None


def _outer_input(pipeline: Pipeline, call: Call, binding: Data, chain: Chain) -> str | None:
    if not binding:
        default = pipeline.part(call.component, "inputDefinitions", "parameters", chain.input).get("defaultValue")
        words = "nothing" if default is None else f"nothing, so the default {shown(default)} applies"
        chain.end(Source.UNBOUND, words, default)
    elif output := pipeline.part(binding, "taskOutputParameter"):
        chain.end(
            Source.COMPUTED, f"the output {output.get('outputParameterKey')} of task {output.get('producerTask')}"
        )
    elif selector := binding.get("parameterExpressionSelector"):
        chain.end(Source.COMPUTED, f"a part of {binding.get('componentInputParameter')}, {selector}")
    elif "componentInputParameter" in binding:
        return str(binding["componentInputParameter"])
    else:
        chain.end(Source.COMPUTED, f"a binding of the kind {', '.join(map(str, binding))}")
    return None


def _input_in(value: object, chain: Chain) -> str | None:
    """Return the one input that a text is made from. If there is not just one, end the chain and return None."""
    parts = _INPUT.split(value) if isinstance(value, str) else []
    if len(parts) <= 1:
        chain.end(Source.CONSTANT, f"the constant {shown(value)}", value)
        return None
    if len(parts) > 3:
        chain.end(Source.COMPUTED, f"a text put together from {' and '.join(parts[1::2])}")
        return None
    before, name, after = parts
    chain.prefix, chain.suffix = chain.prefix + before, after + chain.suffix
    if before or after:
        chain.links.append(f"the text {shown(before + '{}' + after)}")
    return str(name)
