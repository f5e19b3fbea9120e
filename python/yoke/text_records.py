"""Reads a file of text or of JSON records, and finds the documents or conversations in it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ._errors import Error

Message = dict[str, Any]

_CHAT_KEYS = ("messages", "conversations", "conversation", "chat", "dialog", "dialogue")
_PROMPT_KEYS = ("prompt", "instruction", "question", "query", "problem", "user", "human")
_CONTEXT_KEYS = ("input", "inputs", "context")  # follow a prompt, or else are the prompt
_ANSWER_KEYS = (
    *("completion", "answer", "response", "output", "outputs", "target", "targets"),
    *("solution", "reply", "assistant"),
)
_SYSTEM_KEYS = ("system", "system_prompt")
_ROLES = {
    **dict.fromkeys(("user", "human", "prompter"), "user"),
    **dict.fromkeys(("assistant", "gpt", "bot", "model", "ai"), "assistant"),
    **{role: role for role in ("system", "developer", "tool", "ipython")},
}
_TABLE_ENDINGS = (".csv", ".tsv", ".xlsx", ".parquet", ".arrow")
_JSON_ENDINGS = (".json", ".jsonl", ".ndjson")

# Files that were joined with `cat` have a byte-order mark between their records.
_GAP = re.compile(r"[\s\ufeff]*")
_RECORDS_START = re.compile(r'[\s\ufeff]*(\[\s*)*\{\s*"')


class RecordError(ValueError):
    """A record cannot be used. The words continue "line 7: "."""


@dataclass
class Record:
    """Either a document, or a conversation."""

    document: str | None = None
    messages: list[Message] = field(default_factory=list)
    answers: list[int] = field(default_factory=list)  # the messages that the loss covers
    is_pair: bool = False  # it was a prompt and an answer, so it needs no template
    tools: Any = None
    unused_keys: list[str] = field(default_factory=list)


def read_text(path: Path, encoding: str | None) -> str:
    """Returns the file's characters, without a byte-order mark and with "\\n" between lines."""
    if path.suffix.lower() in _TABLE_ENDINGS:
        raise Error(
            f"{path} is a table; load it with pandas, and save it as JSON Lines with "
            'table.to_json("data.jsonl", orient="records", lines=True)'
        )
    try:
        stored = path.read_bytes()
        encoding = encoding or json.detect_encoding(stored)
        content = _with_plain_newlines(stored.decode(encoding)).removeprefix("\ufeff")
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}") from None
    except LookupError:
        raise Error(f"there is no text encoding {encoding!r}") from None
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(error.encoding, errors="replace")
        line = _with_plain_newlines(before).count("\n") + 1
        raise Error(
            f"{path}, line {line}: the bytes are not {error.encoding} text; save the file as "
            "UTF-8, or name its encoding, as in --encoding cp1252. Unpack a compressed file first"
        ) from None
    if "\0" in content:
        line = content.count("\n", 0, content.index("\0")) + 1
        raise Error(f"{path}, line {line}: there is a zero byte, so this is not {encoding} text")
    if not content or content.isspace():
        raise Error(f"{path} is empty")
    return content


def _with_plain_newlines(content: str) -> str:
    return content.replace("\r\n", "\n").replace("\r", "\n")


def holds_records(path: Path, content: str) -> bool:
    return path.suffix.lower() in _JSON_ENDINGS or bool(_RECORDS_START.match(content))


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if fields.setdefault(key, value) != value and fields[key] is not value:
            raise RecordError(f'the key "{key}" appears twice')
    return fields


def _is_message(value: Any) -> bool:
    return isinstance(value, dict) and any(key.lower() in ("role", "from") for key in value)


def _skip_gap(content: str, position: int) -> int:
    gap = _GAP.match(content, position)
    return gap.end() if gap else position


def _placed_values(path: Path, content: str) -> Iterator[tuple[int, Any]]:
    decoder = json.JSONDecoder(object_pairs_hook=_unique_keys)
    start = _skip_gap(content, 0)
    try:
        while start < len(content):
            value, end = decoder.raw_decode(content, start)
            if isinstance(value, list) and not (value and _is_message(value[0])):
                for item in value:  # read again, to learn where each starts
                    start = _skip_gap(content, start + 1)
                    yield start, item
                    start = _skip_gap(content, decoder.raw_decode(content, start)[1])
            else:
                yield start, value
            start = _skip_gap(content, end)
    except json.JSONDecodeError as error:
        # A record that lacks its end only fails on the line after it.
        first = content.count("\n", 0, start) + 1
        within = f", in the value that starts on line {first}" if first != error.lineno else ""
        if path.suffix.lower() not in _JSON_ENDINGS:
            within += "; if the file is plain text, add --as-text"
        raise Error(
            f"{path}, line {error.lineno}, column {error.colno}: this is not valid JSON "
            f"({error.msg.removesuffix(' at')}){within}"
        ) from None
    except (ValueError, RecursionError) as error:
        line = content.count("\n", 0, start) + 1
        raise Error(f"{path}, in the value that starts on line {line}: {error}") from None


def values(path: Path, content: str) -> Iterator[tuple[str, Any]]:
    """Yields each record of JSON Lines or of a JSON array, with its place, such as "line 7"."""
    line, counted, earlier = 1, 0, 0
    for number, (start, value) in enumerate(_placed_values(path, content), 1):
        line += content.count("\n", counted, start)
        yield f"line {line}" + (f" (record {number})" if line == earlier else ""), value
        counted, earlier = start, line


def _words(value: Any, name: str) -> str:
    if value is None:
        return ""
    if isinstance(value, int) and not isinstance(value, bool):
        return str(value)
    if isinstance(value, list) and all(
        isinstance(part, dict) and isinstance(part.get("text"), str) for part in value
    ):
        value = "".join(part["text"] for part in value)
    if not isinstance(value, str):
        raise RecordError(f"{name} is {json.dumps(value)[:40]}, but must be a string")
    try:
        value.encode()
    except UnicodeEncodeError as error:
        raise RecordError(f"{name} has {value[error.start]!a}, which is half a character") from None
    return value


class _Fields:
    """The fields of an object, which are found in any case, and taken one by one."""

    def __init__(self, value: dict[str, Any]) -> None:
        self.left = dict(value)

    def find(self, names: tuple[str, ...]) -> list[str]:
        """Tables that were joined fill the columns of the other with nulls, so those come last."""
        found = [key for key in self.left if key.strip().lower() in names]
        return [key for key in found if self.left[key] is not None] or found[:1]

    def has(self, names: tuple[str, ...]) -> bool:
        return any(self.left[key] is not None for key in self.find(names))

    def take(self, names: tuple[str, ...], advice: str = "keep only one") -> Any:
        found = self.find(names)
        if len(found) > 1:
            raise RecordError(f'it has both "{found[0]}" and "{found[1]}"; {advice}')
        return self.left.pop(found[0]) if found else None

    def take_named(self, key: str) -> Any:
        if key not in self.left:
            raise RecordError(f'it has no key "{key}"')
        return self.left.pop(key)


def _add_messages(record: Record, given: Any, *, counted: bool) -> None:
    if not isinstance(given, list) or not all(map(_is_message, given)):
        raise RecordError('the messages must be a list of objects with "role" and "content"')
    for item in given:
        name = f"message {len(record.messages) + 1}"
        fields = _Fields(item)
        spelled = fields.take(("role", "from"))
        role = _ROLES.get(str(spelled).strip().lower())
        if role is None:
            raise RecordError(
                f"{name} has the role {json.dumps(spelled)}, and not system, user, assistant or tool"
            )
        if not fields.find(("content", "value", "text", "tool_calls")):
            raise RecordError(f'{name} has no "content"')
        content = _words(fields.take(("content", "value", "text")), name)
        weight = fields.take(("weight",))
        if weight not in (None, 0, 1):
            raise RecordError(f"{name} has the weight {json.dumps(weight)}, and not 0 or 1")
        if counted and role == "assistant" and weight != 0:
            record.answers.append(len(record.messages))
        others = {key: value for key, value in fields.left.items() if value is not None}
        record.messages.append({**others, "role": role, "content": content})


def _add_pair(record: Record, fields: _Fields, keys: tuple[str | None, str | None]) -> None:
    answer = fields.take_named(keys[1]) if keys[1] else None
    prompt = (
        fields.take_named(keys[0])
        if keys[0]
        else fields.take(_PROMPT_KEYS, "choose one with --prompt-key")
    )
    if not keys[1]:
        answer = fields.take(_ANSWER_KEYS, "choose one with --answer-key")
    if isinstance(prompt, list) and prompt and _is_message(prompt[0]):
        _add_messages(record, prompt, counted=False)
    else:
        context = None if keys[0] else fields.take(_CONTEXT_KEYS, "choose one with --prompt-key")
        parts = [_words(prompt, "the prompt"), _words(context, "the input")]
        if not "".join(parts).strip():
            raise RecordError("it has no prompt; if that has another key, give --prompt-key")
        record.messages.append({"role": "user", "content": "\n\n".join(filter(str.strip, parts))})
        record.is_pair = True
    if isinstance(answer, list) and answer and _is_message(answer[0]):
        _add_messages(record, answer, counted=True)
        record.is_pair = False
    else:
        record.answers.append(len(record.messages))
        record.messages.append({"role": "assistant", "content": _words(answer, "the answer")})


def _add_system(record: Record, fields: _Fields) -> None:
    """Leaves the field unused if the messages have their own."""
    if not (record.messages and record.messages[0]["role"] == "system"):
        system = _words(fields.take(_SYSTEM_KEYS), "the system prompt")
        if system.strip():
            record.messages.insert(0, {"role": "system", "content": system})
            record.answers = [index + 1 for index in record.answers]


def interpret(value: Any, prompt_key: str | None, answer_key: str | None) -> Record:
    """Finds what a record holds, under any of the usual keys. Raises RecordError."""
    if isinstance(value, list):
        value = {"messages": value}
    if not isinstance(value, dict):
        raise RecordError(f"it is {json.dumps(value)[:40]}, but a record must be an object")
    record, fields = Record(), _Fields(value)
    halves = [bool(fields.find(keys)) for keys in (_PROMPT_KEYS + _CONTEXT_KEYS, _ANSWER_KEYS)]
    is_pair = all(halves) if fields.find(("text",)) else any(halves)
    if fields.has(_CHAT_KEYS) and not (prompt_key or answer_key):
        _add_messages(record, fields.take(_CHAT_KEYS), counted=True)
    elif prompt_key or answer_key or is_pair:
        _add_pair(record, fields, (prompt_key, answer_key))
    elif fields.find(("text",)):
        record.document = _words(fields.take(("text",)), '"text"')
    else:
        raise RecordError(
            f"it has the keys {json.dumps(list(value)[:8])}, and needs "
            '"messages", "prompt" and "completion", or "text"; other keys can be named with '
            "--prompt-key and --answer-key"
        )
    if record.document is None:
        _add_system(record, fields)
        record.tools = fields.take(("tools",)) or None
        if not isinstance(record.tools, list | None):
            raise RecordError('"tools" must be a list')
    record.unused_keys = [key for key, item in fields.left.items() if item not in (None, "", [])]
    return record
