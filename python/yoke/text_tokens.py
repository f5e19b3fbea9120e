"""Turns documents and conversations into tokens, and finds the tokens of the answers."""

from __future__ import annotations

import json
import os
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ._errors import Error
from ._native import IGNORED_LABEL
from .text_records import Message, Record, RecordError

# Stands in for an answer. Templates may trim or escape text, and none changes these letters.
_MARKER = "YokeAnswerMarker7c1f"

# A tokenizer takes hundreds of bytes for each character, so long documents go through it in pieces.
# It sees a margin on both sides of each piece.
PIECE = 1 << 18
MARGIN = 1 << 10


@dataclass
class Sample:
    ids: list[int]
    labels: list[int]  # the token itself where the loss covers it, as transformers has them
    remarks: set[str] = field(default_factory=set)  # each continues "in 3 samples, "


def _labelled(ids: list[int], counted: list[bool]) -> Sample:
    """Nothing comes before the first token, so it cannot be predicted."""
    labels = [
        token if counts else IGNORED_LABEL for token, counts in zip(ids, counted, strict=True)
    ]
    return Sample(ids, [IGNORED_LABEL, *labels[1:]])


def _load(folder: Path) -> Any:
    if not folder.is_dir():
        raise Error(
            f"{folder} is not a folder; name the model's folder, which has its tokenizer.json. "
            "To get one, run: hf download NAME --local-dir FOLDER"
        )
    try:
        import transformers  # the rest of the package works without it
    except ImportError as error:
        raise Error(
            f"yoke.text needs transformers ({error}); run: pip install transformers"
        ) from None
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            folder, local_files_only=True, trust_remote_code=False
        )
    except Exception as error:  # each kind of tokenizer fails in its own way
        raise Error(f"transformers cannot load a tokenizer from {folder}: {error}") from error
    # From a config.json alone, transformers makes a tokenizer that knows no words.
    if not set(tokenizer.get_vocab()) - set(tokenizer.get_added_vocab()):
        raise Error(f"{folder} has no vocabulary; copy the model's tokenizer files there")
    if not getattr(tokenizer, "is_fast", False):
        raise Error(
            f"the tokenizer of {folder} does not tell where its tokens lie in the text; it needs a "
            "tokenizer.json"
        )
    return tokenizer


def _settings(path: Path) -> dict[str, Any]:
    try:
        settings = json.loads(path.read_bytes()) if path.exists() else {}
    except ValueError as error:
        raise Error(f"{path} is not valid JSON: {error}") from None
    if not isinstance(settings, dict):
        raise Error(f"{path} is not a JSON object")
    return settings


def _stops(folder: Path) -> list[int]:
    """The tokens at which transformers stops generating, if the folder names any."""
    settings = _settings(folder / "generation_config.json") or _settings(folder / "config.json")
    stated = settings.get("eos_token_id")
    return [stated] if isinstance(stated, int) else stated or []


class Encoder:
    """A model's tokenizer and chat template."""

    def __init__(self, folder: Path, template: str | None) -> None:
        self.folder = folder
        self.tokenizer = _load(folder)
        self.template = template
        self.has_template = bool(template or self.tokenizer.chat_template)
        added = sorted(filter(str.strip, self.tokenizer.get_added_vocab()), key=len, reverse=True)
        self._special = re.compile("|".join(map(re.escape, added)) or "(?!)")
        probe = self.tokenizer("a", return_special_tokens_mask=True)
        mask = probe["special_tokens_mask"]
        self._opening: list[int] = probe["input_ids"][: mask.index(0) if 0 in mask else 0]
        self._stops = _stops(folder)

    def positions(self) -> int | None:
        """The longest sequence that the model takes, if its folder says."""
        config = _settings(self.folder / "config.json")
        stated = config.get("max_position_embeddings") or config.get("n_positions")
        length = int(stated or self.tokenizer.model_max_length)
        return length if length < 1 << 31 else None

    def mark(self) -> str | None:
        """Lets `yoke train` notice tokens that were made for another model."""
        path = self.folder / "tokenizer.json"
        return f"{zlib.crc32(path.read_bytes()):08x}" if path.is_file() else None

    def unknown_token(self) -> int | None:
        """The id for text outside the vocabulary, unless that id has another job too."""
        t = self.tokenizer
        unknown: int | None = t.unk_token_id
        return None if unknown in (t.bos_token_id, t.eos_token_id) else unknown

    def _end(self) -> int:
        end: int | None = self.tokenizer.eos_token_id
        if end is None:
            raise Error(
                f"the tokenizer of {self.folder} has no token to end a text with; set "
                '"eos_token" in its tokenizer_config.json'
            )
        return end

    def _encode(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        found = self.tokenizer(
            text, add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )
        return found["input_ids"], found["offset_mapping"]

    def _window(self, text: str, start: int, end: int) -> list[tuple[int, int]]:
        """Gives the place and the id of each token, from `start` to `end` and in their margins."""
        first = max(start - MARGIN, 0)
        ids, spans = self._encode(text[first : end + MARGIN])
        return [(first + span[0], token) for token, span in zip(ids, spans, strict=True)]

    def _pieces(self, text: str) -> Iterator[list[int]]:
        """Cuts only where the pieces on both sides agree on the tokens around the cut."""
        start, size = 0, PIECE
        while start + size < len(text):
            end = start + size
            window = self._window(text, start, end)
            near = [
                [found for found in tokens if abs(found[0] - end) < MARGIN // 2]
                for tokens in (window, self._window(text, end, end + MARGIN))
            ]
            if near[0] and near[0] == near[1]:
                yield [token for place, token in window if start <= place < end]
                start, size = end, PIECE
            else:
                size *= 2
        yield [token for place, token in self._window(text, start, len(text)) if place >= start]

    def _opened(self, ids: list[int]) -> list[int]:
        return ids if ids[: len(self._opening)] == self._opening else self._opening + ids

    def document(self, text: str) -> Iterator[list[int]]:
        """Yields the tokens in pieces, between the tokens that start and end a text."""
        end, last = self._end(), None
        for number, piece in enumerate(self._pieces(text)):
            yield piece if number else self._opened(piece)
            last = piece[-1] if piece else last
        if last != end:
            yield [end]

    def _continuation(self, prompt: str, answer: str) -> list[int]:
        """Encodes the answer after other text, since SentencePiece starts a text with a space.

        A line break stands in for a prompt whose last token would merge with the answer's first.
        """
        for before in (prompt, "\n"):
            known, ids = self._encode(before)[0], self._encode(before + answer)[0]
            if ids[: len(known)] == known:
                return ids[len(known) :]
        return self._encode(answer)[0]

    def joined(self, record: Record) -> Sample:
        """Encodes the prompt alone, as it will be when the model is asked, and then the answer."""
        *before, last = (message["content"] for message in record.messages)
        asked = "\n\n".join(before)
        prompt, answer = self._opened(self._encode(asked)[0]), self._continuation(asked, last)
        if answer[-1:] != [self._end()]:
            answer.append(self._end())
        sample = _labelled(prompt + answer, [False] * len(prompt) + [True] * len(answer))
        self._check_stop(sample)
        return sample

    def _check_stop(self, sample: Sample) -> None:
        """Base models often have a chat template whose last token means nothing to them."""
        last = next((label for label in reversed(sample.labels) if label != IGNORED_LABEL), None)
        if self._stops and last is not None and last not in self._stops:
            sample.remarks.add(
                f"the answer ends with {self.tokenizer.convert_ids_to_tokens(last)}, at which "
                f"transformers will not stop this model unless you give eos_token_id={last}"
            )

    def unread_keys(self, record: Record) -> list[str]:
        """The keys of the messages that the chat template never names."""
        template = self.tokenizer.get_chat_template(self.template, record.tools)
        keys = dict.fromkeys(key for message in record.messages for key in message)
        others = [key for key in keys if key not in ("role", "content")]
        return [key for key in others if not re.search(rf"[.'\"]{re.escape(key)}\b", template)]

    def _render(self, record: Record, messages: list[Message], *, asks: bool = False) -> str:
        try:
            text: str = self.tokenizer.apply_chat_template(
                messages,
                tools=record.tools,
                chat_template=self.template,
                add_generation_prompt=asks,
                tokenize=False,
            )
            text.encode()
        except Exception as error:  # a template is a program, and may raise anything
            raise RecordError(f"the chat template fails on it: {error}") from error
        return text

    def _answer_span(self, record: Record, index: int, text: str) -> tuple[int, int, bool]:
        """Gives an answer's start and end in the text, and whether a special token ends it.

        Many templates write a turn differently once others follow it, so the texts of the turns so
        far need not be prefixes of the whole. The answer is found by what changes when a marker
        takes its place.
        """
        before, after = record.messages[:index], record.messages[index + 1 :]
        asked = self._render(record, before, asks=True) if before else None
        # Some templates accept a tool's result only after its call, which a marker would remove.
        if asked is not None and record.messages[index].get("tool_calls"):
            called = self._render(record, record.messages[: index + 1]).rstrip()
            if text.startswith(called) and called.startswith(asked):
                return len(asked), len(called), bool(self._special.search(called, len(asked)))
        marked = [*before, {"role": "assistant", "content": _MARKER}]
        around = self._render(record, marked + after).split(_MARKER)
        as_last = self._render(record, marked).split(_MARKER) if after else around
        if len(around) != 2 or len(as_last) != 2:
            raise RecordError(f"the chat template does not write message {index + 1} exactly once")
        closing = os.path.commonprefix([around[1], as_last[1]])
        special = self._special.search(around[1])
        if special and special.start() > len(closing):
            special = None  # it belongs to a later turn
        rest = around[1][special.end() if special else len(closing) :]
        start = len(os.path.commonprefix([around[0], text]))
        # The model must also write whatever lies between the generation prompt and the content.
        if asked is not None and text.startswith(asked):
            start = len(asked)
        end = len(text) - len(rest)
        if not text.endswith(rest) or start >= end:
            raise RecordError(f"Yoke cannot find message {index + 1} in the chat template's text")
        return start, end, special is not None

    def conversation(self, record: Record) -> Sample:
        """Gives the same tokens as the tokenizer's apply_chat_template."""
        text = self._render(record, record.messages)
        answers = [self._answer_span(record, index, text) for index in record.answers]
        ids, spans = self._encode(text)
        in_answer = bytearray(len(text) + 1)
        for start, end, _ in answers:
            in_answer[start:end] = b"\1" * (end - start)
        # A tokenizer that trims its spans gives a token of spaces the empty span after them.
        counted = [1 in in_answer[max(min(start, end - 1), 0) : end] for start, end in spans]
        sample = _labelled(ids, counted)
        if all(is_closed for _, _, is_closed in answers):
            self._check_stop(sample)
        else:
            sample.remarks.add(
                "the chat template ends an answer without a special token, so the model will not "
                "learn to stop"
            )
        if not all(part in text for message in record.messages for part in _telling(message)):
            sample.remarks.add("the chat template leaves out or rewrites a part of a message")
        return sample


def _telling(message: Message) -> Iterator[str]:
    """Yields text of a message that a template writes unchanged, if it keeps all of the message."""
    if message["role"] not in ("tool", "ipython"):  # their content is often quoted as JSON
        yield message["content"].strip()
    for key in ("reasoning_content", "thinking"):
        yield str(message.get(key, "")).strip()
    calls = message.get("tool_calls")
    for call in calls if isinstance(calls, list) else []:
        function = call.get("function", call) if isinstance(call, dict) else None
        if isinstance(function, dict):
            yield str(function.get("name", ""))
