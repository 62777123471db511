"""YAML as Kubernetes' own tools read it, and within limits."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import yaml

from fleet.shared.errors import UsageError
from fleet.shared.reading import limits

if TYPE_CHECKING:
    _Base = yaml.SafeLoader
else:
    _Base = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _Loader(_Base):
    """To Go, a date, a bare `=` and 12:30 are all strings. PyYAML reads a date, an error and 750."""

    def text(self, node: yaml.ScalarNode) -> str:
        return str(self.construct_scalar(node))

    def number(self, node: yaml.ScalarNode) -> Any:
        return node.value if ":" in node.value else yaml.SafeLoader.yaml_constructors[node.tag](self, node)


_Loader.add_constructor("tag:yaml.org,2002:timestamp", _Loader.text)
_Loader.add_constructor("tag:yaml.org,2002:value", _Loader.text)
_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.number)
_Loader.add_constructor("tag:yaml.org,2002:float", _Loader.number)


@dataclass
class _Open:
    """A mapping or a list that has begun and not ended."""

    start: Any
    values_before: int
    characters_before: int
    children: int = 0
    lines_of_keys: dict[str, int] = field(default_factory=dict)


def documents(text: str, source: object, *, unique_keys: bool) -> list[Any]:
    try:
        _check_events(text, source, unique_keys=unique_keys)
        found = [document for document in yaml.load_all(text, Loader=_Loader) if document is not None]
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):
            raise limits.too_deep(source) from None
        raise UsageError(_describe(error, text, source)) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, text.find(chr(error.character))) + 1
        raise UsageError(f"{source}, line {line}: YAML has no character U+{error.character:04X}. Remove it.") from None
    except (LookupError, TypeError, ValueError):
        # Without the error's text, which would quote the value.
        raise UsageError(f"{source} is not valid YAML: a value does not fit its type. Put it in quotes.") from None
    limits.check_size(found, source)
    return found


def _check_events(text: str, source: object, *, unique_keys: bool) -> None:
    """Before anything is built: the composer recurses without a limit, and a merge key copies all that it names."""
    opened: list[_Open] = []
    sizes: dict[str | None, tuple[int, int]] = {}
    values = characters = 0
    for event in yaml.parse(text, Loader=_Loader):
        if isinstance(event, yaml.CollectionEndEvent):
            ended = opened.pop()
            sizes[ended.start.anchor] = values - ended.values_before, characters - ended.characters_before
        if not isinstance(event, yaml.NodeEvent):
            continue
        if opened and unique_keys:
            _note_child(opened[-1], event, source)
        if isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = 1, len(event.value)
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append(_Open(event, values, characters))
            sizes[event.anchor] = 1, 0
        # An alias weighs as much as what it names.
        more_values, more_characters = sizes.get(event.anchor, (0, 0))
        values, characters = values + more_values, characters + more_characters
        if len(opened) > limits.MAX_DEPTH:
            raise limits.too_deep(source)
        if values > limits.MAX_VALUES:
            raise limits.too_many_values(source)
        if characters > limits.MAX_BYTES:
            raise limits.too_large(f"{source}, with its aliases written out,")


def _note_child(parent: _Open, event: Any, source: object) -> None:
    is_key = isinstance(parent.start, yaml.MappingStartEvent) and parent.children % 2 == 0
    parent.children += 1
    if is_key and isinstance(event, yaml.ScalarEvent) and event.value != "<<":
        line = event.start_mark.line + 1 if event.start_mark else 0
        if first := parent.lines_of_keys.get(event.value):
            problem = f'the key "{event.value}" is given twice, first on line {first}'
            raise UsageError(f"{source}, line {line}: {problem}. Keep one.")
        parent.lines_of_keys[event.value] = line


def _describe(error: yaml.MarkedYAMLError, text: str, source: object) -> str:
    if error.problem_mark is None:
        return f"{source}: not valid YAML: {error.problem}."
    number = error.problem_mark.line
    line = "".join(text.split("\n")[number : number + 1])
    hint = " Indent with spaces, not tabs." if line.lstrip(" ").startswith("\t") else ""
    if ":\xa0" in text:
        number, hint = text.count("\n", 0, text.find(":\xa0")), " A no-break space follows a colon. Type it again."
    return f"{source}, line {number + 1}: not valid YAML: {error.problem}.{hint}"
