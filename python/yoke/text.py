"""Turns text into a file of tokens for `yoke train`, with a model's own tokenizer and template.

    python -m yoke.text MODEL_FOLDER INPUT OUTPUT

docs/data.md is the manual.
"""

from __future__ import annotations

import argparse
import os
import sys
import uuid
import warnings
from array import array
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import torch

from . import text_records
from ._errors import Error, Notice
from ._native import IGNORED_LABEL
from .text_records import Record, RecordError
from .text_tokens import Encoder, Sample

__all__ = ["Summary", "convert"]

_PathName = str | os.PathLike[str]
_TOO_LONG = ("refuse", "skip", "cut")
_SHOWN = 5  # the places that a message lists


@dataclass(frozen=True)
class Summary:
    """What `convert` wrote. The lists hold places in the input, such as "line 7"."""

    samples: int  # 0 for documents, which `yoke train` cuts into sequences
    tokens: int
    counted_tokens: int  # those that the loss covers
    longest: int  # the tokens of the longest sample
    skipped: list[str]
    cut: list[str]


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _listed(places: list[str]) -> str:
    more = f" and {len(places) - _SHOWN} more" if len(places) > _SHOWN else ""
    return ", ".join(places[:_SHOWN]) + more


def _has_answers(record: Record) -> bool:
    answers = [record.messages[index] for index in record.answers]
    return bool(answers) and all(a["content"].strip() or a.get("tool_calls") for a in answers)


class _Conversion:
    """Collects the tokens of a file, and all that the user must hear about its records."""

    def __init__(
        self,
        encoder: Encoder,
        *,
        plain: bool,
        max_length: int | None,
        too_long: str,
        skip_unanswered: bool,
    ) -> None:
        self.encoder, self.plain = encoder, plain
        self.limit = max_length or encoder.positions()
        self.too_long, self.skip_unanswered = too_long, skip_unanswered
        self.ids, self.labels, self.lengths = array("i"), array("i"), array("i")
        self.has_documents: bool | None = None
        self.skipped: list[str] = []
        self.cut: list[str] = []
        self.faults: dict[str, list[str]] = defaultdict(list)  # the places, by their words
        self.remarks: dict[str, list[str]] = defaultdict(list)
        self.unused_keys: dict[str, None] = {}

    def add(self, place: str, record: Record) -> None:
        if self.has_documents is None:
            self.has_documents = record.document is not None
        if self.has_documents != (record.document is not None):
            raise RecordError('a file cannot mix records of "text" with prompts or messages')
        self.unused_keys.update(dict.fromkeys(record.unused_keys))
        if record.document is not None:
            self._add_document(place, record.document)
        elif _has_answers(record):
            self._add_sample(place, self._encode(record))
        elif self.skip_unanswered:
            self._skip(place, "an answer is missing or empty")
        else:
            others = ", ".join(f'"{key}"' for key in record.unused_keys[:_SHOWN])
            raise RecordError(
                "an answer is missing or empty; --skip-unanswered leaves such samples out"
                + (f", and --answer-key takes the answer from one of {others}" if others else "")
            )

    def _skip(self, place: str, reason: str) -> None:
        self.skipped.append(place)
        self.remarks[f"{reason}, and the record was left out"].append(place)

    def _add_document(self, place: str, document: str) -> None:
        if not document.strip():
            self._skip(place, "the text is empty")
            return
        for piece in self.encoder.document(document):
            self.ids.extend(piece)

    def _encode(self, record: Record) -> Sample:
        if self.encoder.has_template and not self.plain:
            sample = self.encoder.conversation(record)
            self.unused_keys.update(dict.fromkeys(self.encoder.unread_keys(record)))
            return sample
        if not record.is_pair and self.plain:
            raise RecordError("messages need a chat template, so leave out --no-template")
        if not record.is_pair:
            raise RecordError(
                f"messages need a chat template, and the tokenizer of {self.encoder.folder} has "
                "none; use the folder of a model that was tuned for chat, or give --template FILE"
            )
        sample = self.encoder.joined(record)
        if not self.plain:
            sample.remarks.add(
                "the answer follows the prompt directly, since the tokenizer has no chat template"
            )
        return sample

    def _add_sample(self, place: str, sample: Sample) -> None:
        length = len(sample.ids)
        ids, labels = sample.ids[: self.limit], sample.labels[: self.limit]
        excess = f"there are more than {self.limit} tokens"
        if len(ids) < length and self.too_long == "refuse":
            self.faults[
                f"{excess}; leave such samples out with --too-long skip, shorten them with "
                "--too-long cut, or set --max-length"
            ].append(f"{place} ({length} tokens)")
        elif len(ids) < length and self.too_long == "skip":
            self._skip(place, excess)
        elif max(labels) != IGNORED_LABEL:
            if len(ids) < length:
                self.cut.append(place)
                sample.remarks.add(f"{excess}, and the rest was cut off")
            for remark in sorted(sample.remarks):
                self.remarks[remark].append(place)
            self.ids.extend(ids)
            self.labels.extend(labels)
            self.lengths.append(len(ids))
        elif len(ids) < length:
            self._skip(place, f"{excess} before the first answer")
        else:
            raise RecordError("the tokenizer gives no tokens for the answer")

    def notices(self) -> list[str]:
        found = [
            f"in {_count(len(places), 'record')}, {words}: {_listed(places)}"
            for words, places in self.remarks.items()
        ]
        if self.unused_keys:
            keys = _listed([f'"{key}"' for key in self.unused_keys])
            found.append(f"these keys of the records were not used: {keys}")
        unknown = self.encoder.unknown_token()
        if unknown is not None and (count := self.ids.count(unknown)):
            found.append(
                f"the vocabulary lacks some of the text, which became {_count(count, 'unknown token')}"
            )
        return found

    def check(self, source: Path) -> None:
        lines = [f"{source}, {_listed(places)}: {words}" for words, places in self.faults.items()]
        if len(lines) > _SHOWN:
            lines[_SHOWN:] = [f"and {_count(len(lines) - _SHOWN, 'other fault')}"]
        if not lines and not self.ids:
            lines = [f"{source} has no record to train on", *self.notices()]
        if lines:
            raise Error("\n".join(lines))

    def tensors(self) -> dict[str, torch.Tensor]:
        arrays = {"input_ids": self.ids, "labels": self.labels, "lengths": self.lengths}
        return {name: torch.frombuffer(a, dtype=torch.int32) for name, a in arrays.items() if a}

    def summary(self) -> Summary:
        ignored = self.labels.count(IGNORED_LABEL) if self.lengths else 1
        tokens, longest = len(self.ids), max(self.lengths, default=0)
        return Summary(len(self.lengths), tokens, tokens - ignored, longest, self.skipped, self.cut)


def _check_output(source: Path, output: Path, *, overwrite: bool) -> None:
    if output.exists() and not output.is_file():
        raise Error(f"{output} is not a file; name the file to write, such as train.safetensors")
    if output.exists() and source.exists() and output.samefile(source):
        raise Error(f"{output} is the input; choose another name for the output")
    if output.exists() and not overwrite:
        raise Error(f"{output} exists already; choose another name, or add --overwrite")
    if not output.parent.is_dir():
        raise Error(f"cannot write {output}: there is no folder {output.parent}")


def _write(tensors: dict[str, torch.Tensor], mark: str | None, output: Path) -> None:
    """Replaces the file whole or not at all."""
    import safetensors.torch  # comes with transformers

    target = output.resolve()
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            file.write(safetensors.torch.save(tensors, {"yoke.tokenizer": mark} if mark else None))
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise Error(f"cannot write {output}: {error.strerror}") from None
    finally:
        if partial.exists():
            partial.unlink()


def convert(
    model_folder: _PathName,
    source: _PathName,
    output: _PathName,
    *,
    max_length: int | None = None,
    too_long: Literal["refuse", "skip", "cut"] = "refuse",
    skip_unanswered: bool = False,
    template: _PathName | Literal[False] | None = None,
    prompt_key: str | None = None,
    answer_key: str | None = None,
    as_text: bool = False,
    encoding: str | None = None,
    overwrite: bool = False,
) -> Summary:
    """Writes the tokens of `source`, which is text or JSON records, to a safetensors file.

    The options are those of the command, and `template=False` is its --no-template. A fault in the
    files raises yoke.Error, and nothing is then written. Whatever is left out, cut off or not used
    is reported as a warning of the class yoke.Notice.
    """
    if too_long not in _TOO_LONG:
        raise ValueError(f"too_long is {too_long!r}, and must be one of {_TOO_LONG}")
    if max_length is not None and max_length < 2:
        raise ValueError(f"the maximum length is {max_length}, and must be 2 or more")
    source, output = Path(source), Path(output)
    _check_output(source, output, overwrite=overwrite)
    content = text_records.read_text(source, encoding)
    jinja = text_records.read_text(Path(template), None) if template else None
    conversion = _Conversion(
        Encoder(Path(model_folder), jinja),
        plain=template is False,
        max_length=max_length,
        too_long=too_long,
        skip_unanswered=skip_unanswered,
    )
    if as_text or not text_records.holds_records(source, content):
        conversion.add("line 1", Record(document=content))
    else:
        for place, value in text_records.values(source, content):
            try:
                conversion.add(place, text_records.interpret(value, prompt_key, answer_key))
            except RecordError as fault:
                conversion.faults[str(fault)].append(place)
    conversion.check(source)
    notices = conversion.notices()
    if conversion.has_documents and max_length:
        notices.append("documents have no maximum length; yoke train cuts them by its --sequence")
    for notice in notices:
        warnings.warn(notice, Notice, stacklevel=2)
    _check_output(source, output, overwrite=overwrite)
    _write(conversion.tensors(), conversion.encoder.mark(), output)
    return conversion.summary()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m yoke.text",
        description="Turns text, or JSON records of prompts and answers or of chat messages, into "
        "a file of tokens for yoke train --data. The loss will cover only the answers.",
    )
    add = parser.add_argument
    add("model_folder", metavar="MODEL_FOLDER", help="the folder with the model's tokenizer")
    add("source", metavar="INPUT", help="a text file, JSON Lines or a JSON array")
    add("output", metavar="OUTPUT", help="the file to write, such as train.safetensors")
    add("--max-length", type=int, metavar="N", help="tokens in a sample (the model's positions)")
    add("--too-long", choices=_TOO_LONG, default="refuse", help="for longer samples (refuse)")
    add("--skip-unanswered", action="store_true", help="leave out samples that lack an answer")
    either = parser.add_mutually_exclusive_group().add_argument
    either("--template", metavar="FILE", help="a Jinja chat template (the tokenizer's own)")
    either(
        "--no-template",
        dest="template",
        action="store_const",
        const=False,
        help="let each answer follow its prompt directly",
    )
    add("--prompt-key", metavar="KEY", help="the key of the prompts (one of the usual keys)")
    add("--answer-key", metavar="KEY", help="the key of the answers (one of the usual keys)")
    add("--as-text", action="store_true", help="read the input as text, even if it is JSON")
    add("--encoding", metavar="NAME", help="of the input (UTF-8, UTF-16 or UTF-32)")
    add("--overwrite", action="store_true", help="replace the output if it exists")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the command, and returns its exit status."""
    options = vars(_parser().parse_args(arguments))
    with warnings.catch_warnings(record=True) as notices:
        warnings.simplefilter("always", Notice)
        try:
            done = convert(**options)
        except (Error, ValueError, OSError) as error:
            print(f"yoke.text: {error}", file=sys.stderr)
            return 2
    for notice in notices:
        print(f"yoke.text: {notice.message}", file=sys.stderr)
    contents = f"{done.tokens} tokens of text"
    if done.samples:
        contents = (
            f"{_count(done.samples, 'sample')} of up to {done.longest} tokens; the loss covers "
            f"{done.counted_tokens} of their {done.tokens} tokens"
        )
    print(f"wrote {options['output']}: {contents}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
