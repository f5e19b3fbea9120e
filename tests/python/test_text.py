"""yoke.text, with a tokenizer that is made here, and the command on the files that it writes."""

import json
import os
import random
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import safetensors.torch
import tokenizers
import torch
import transformers
import yoke
from yoke import text, text_tokens

from following import find_command

pytestmark = pytest.mark.filterwarnings("error::yoke.Notice")

WORDS = ["one", "two", "three", "yes", "no", "user", "assistant", "café", "日本", "\n", " "]
TURN = "<|start|>{{ m.role }}\n{{ m.content }}<|end|>\n"
ASKING = "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
CHAT = "{% for m in messages %}" + TURN + "{% endfor %}" + ASKING


def turns(*contents):
    roles = ["user", "assistant"]
    return [{"role": roles[i % 2], "content": words} for i, words in enumerate(contents)]


def save_tokenizer(folder, template):
    core = tokenizers.ByteLevelBPETokenizer(trim_offsets=True)
    special = ["<s>", "</s>", "<|start|>", "<|end|>"]
    core.train_from_iterator([" ".join(WORDS[:-2])] * 2, 290, special_tokens=special)
    core.post_processor = tokenizers.processors.Sequence(
        [
            core.post_processor,
            tokenizers.processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)]),
        ]
    )
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer.from_str(core.to_str()),
        bos_token="<s>",
        eos_token="</s>",
        chat_template=template,
    ).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = save_tokenizer(tmp_path_factory.mktemp("model"), CHAT)
    sizes = {"n_positions": 96, "n_embd": 8, "n_layer": 1, "n_head": 2, "initializer_range": 0.5}
    config = transformers.GPT2Config(vocab_size=290, bos_token_id=0, eos_token_id=1, **sizes)
    torch.manual_seed(0)
    transformers.GPT2LMHeadModel(config).save_pretrained(folder)
    transformers.GenerationConfig(eos_token_id=[1, 3]).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def tokenizer(model):
    return transformers.AutoTokenizer.from_pretrained(model)


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def lines(*records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def convert(folder, content, name="in.jsonl", **options):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return text.convert(folder, name, "out", overwrite=True, **options)


def samples(path="out"):
    stored = safetensors.torch.load(Path(path).read_bytes())
    split = [
        stored[key].long().split(stored["lengths"].tolist()) for key in ("input_ids", "labels")
    ]
    return list(zip(*split, strict=True))


def shown(tokenizer):
    """Gives each sample's text, with « and » around what the loss covers."""
    found = []
    for ids, labels in samples():
        assert ((labels == ids) | (labels == -100)).all()
        counts, sizes = (labels != -100).unique_consecutive(return_counts=True)
        runs = zip(counts, map(tokenizer.decode, ids.split(sizes.tolist())), strict=True)
        found.append("".join(f"«{words}»" if counted else words for counted, words in runs))
    return found


def random_chats(count, seed):
    chance = random.Random(seed)

    def words():
        return "".join([*chance.choices(WORDS, k=chance.randint(0, 4)), chance.choice(WORDS[:-2])])

    return [turns(*(words() for _ in range(chance.choice([2, 2, 4])))) for _ in range(count)]


def test_tokens_and_masks_are_those_of_transformers_with_a_marked_template(model, tokenizer):
    chats = random_chats(100, 0)
    done = convert(model, lines(*({"messages": chat} for chat in chats)), max_length=999)
    marked = CHAT.replace(
        "{{ m.content }}<|end|>",
        "{{ '' }}{% if m.role == 'user' %}{{ m.content }}<|end|>{% else %}{% generation %}"
        "{{ m.content }}<|end|>{% endgeneration %}{% endif %}{{ '' }}",
    )
    counted = 0
    for chat, (ids, labels) in zip(chats, samples(), strict=True):
        assert ids.tolist() == tokenizer.apply_chat_template(chat)["input_ids"]
        counted += int((labels != -100).sum())
        # transformers finds no token for a space whose span was trimmed.
        if not any(turn["content"].startswith(" ") for turn in chat):
            expected = tokenizer.apply_chat_template(
                chat, chat_template=marked, return_assistant_tokens_mask=True
            )
            assert (labels != -100).tolist() == list(map(bool, expected["assistant_masks"]))
    assert (done.samples, done.counted_tokens) == (100, counted)
    for chat, words in zip(chats, shown(tokenizer), strict=True):
        answers = [part.split("»")[0] for part in words.split("«")[1:]]
        assert answers == [turn["content"] + "<|end|>" for turn in chat[1::2]]


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        pytest.param(
            "{% for m in messages %}{% if m.role == 'user' %}<s>[Q] {{ m.content }} [A]{% else %}"
            " {{ m.content | trim }} </s>{% endif %}{% endfor %}",
            "<s>[Q] yes [A]« yes </s>»<s>[Q] two [A]« no </s>»",
            id="no generation prompt",
        ),
        pytest.param(
            CHAT.replace("{{ m.c", "{{ '(hm)' if loop.last and m.role != 'user' }}{{ m.c"),
            "<|start|>user\nyes<|end|>\n<|start|>assistant\n«yes<|end|>»\n"
            "<|start|>user\ntwo<|end|>\n<|start|>assistant\n«(hm)no<|end|>»\n",
            id="only the last answer thinks",
        ),
        pytest.param(
            "{% for m in messages %}{{ '!' if m.role == 'user' and loop.revindex <= 2 }}"
            "{{ m.content }}{{ ':' if m.role == 'user' else '</s>' }}{% endfor %}",
            "yes:«yes</s>»!two:«no</s>»",
            id="the last question gets the system prompt",
        ),
        pytest.param(
            "{% for m in messages %}{{ m.content }}<|end|>{% endfor %}"
            "{{ '' if add_generation_prompt else '</s>' }}",
            "yes<|end|>«yes<|end|>»two<|end|>«no<|end|>»</s>",
            id="the whole has an end",
        ),
    ],
)
def test_answers_are_found_however_a_template_writes_them(model, tokenizer, template, expected):
    Path("template").write_text(template)
    convert(model, lines(turns("yes", "yes", "two", "no")), template="template")
    assert shown(tokenizer) == [expected]


def test_the_call_of_a_tool_is_counted_and_its_result_is_not(model, tokenizer):
    Path("template").write_text(
        "{{ tools[0].name }}?{% for m in messages %}"
        "{{ raise_exception('no call') if m.role == 'tool' and not loop.previtem.tool_calls }}"
        "{{ m.content or m.tool_calls[0].function.name }}<|end|>{% endfor %}"
    )
    question, answer = turns("one", "two")
    call = {"role": "assistant", "tool_calls": [{"function": {"name": "add"}}]}
    chat = [question, call, {"role": "tool", "content": "2"}, answer]
    convert(model, lines({"messages": chat, "tools": [{"name": "add"}]}), template="template")
    assert shown(tokenizer) == ["add?one<|end|>«add<|end|>»2<|end|>«two<|end|>»"]


def test_the_usual_spellings_give_the_same_sample(model, tokenizer):
    question, answer = turns("one\n\ntwo", "3")
    spellings = [
        {"prompt": "one\n\ntwo", "completion": "3"},
        {"Question": "one\n\ntwo", "Answer": 3},
        {"instruction": "one", "input": "two", "output": "3"},
        {"instruction": "one\n\ntwo", "input": "", "response": "3", "messages": None},
        {"input": "one\n\ntwo", "target": "3", "answer": None},
        {"prompt": [question], "completion": [answer]},
        {
            "conversations": [
                {"from": "human", "value": "one\n\ntwo"},
                {"from": "gpt", "value": "3"},
            ]
        },
        [question, {"role": "Assistant", "content": [{"type": "text", "text": "3"}]}],
    ]
    convert(model, lines(*spellings))
    expected = "<|start|>user\none\n\ntwo<|end|>\n<|start|>assistant\n«3<|end|>»\n"
    assert shown(tokenizer) == [expected] * len(spellings)
    convert(
        model, lines({"q": "one\n\ntwo", "a": "3", "system": "no"}), prompt_key="q", answer_key="a"
    )
    assert shown(tokenizer) == ["<|start|>system\nno<|end|>\n" + expected]


def test_answers_in_a_prompt_or_without_weight_are_not_counted(model, tokenizer):
    chat = turns("one", "two", "yes", "no")
    weighted = [chat[0], {**chat[1], "weight": 0}, *chat[2:]]
    convert(model, lines({"prompt": chat[:3], "completion": chat[3:]}, weighted))
    assert [words.partition("«")[2] for words in shown(tokenizer)] == ["no<|end|>»\n"] * 2


def test_without_a_template_pairs_are_joined_and_chats_refused(tmp_path, model, tokenizer):
    plain = save_tokenizer(tmp_path / "plain", None)
    pair = lines({"prompt": "one:", "completion": " two"})
    with pytest.warns(yoke.Notice, match="tokenizer has no chat template"):
        convert(plain, pair)
    assert shown(tokenizer) == ["<s>one:« two</s>»"]
    convert(model, pair, template=False)
    assert shown(tokenizer) == ["<s>one:« two</s>»"]
    with pytest.raises(
        yoke.Error, match=r"line 1, line 2: messages need a chat template.*--template"
    ):
        convert(plain, lines(turns("one", "two")) * 2)


@pytest.mark.parametrize(
    ("prompt", "answer"),
    [("one:", " two"), ("one:\n", "two"), ("one ", "two"), ("one:", "\ntwo"), ("on", "e")],
)
def test_sentencepiece_puts_no_space_between_a_prompt_and_its_answer(prompt, answer):
    pieces = ["<unk>", "<s>", "</s>", *"▁\n:enotw", "on", "one", "▁t", "▁tw", "▁two"]
    merges = [("o", "n"), ("on", "e"), ("▁", "t"), ("▁t", "w"), ("▁tw", "o")]
    vocabulary = {piece: number for number, piece in enumerate(pieces)}
    tokenizer = transformers.LlamaTokenizer(vocab=vocabulary, merges=merges, add_bos_token=True)
    tokenizer.save_pretrained("model")
    convert("model", lines({"prompt": prompt, "completion": answer}), template=False)
    [(ids, labels)] = samples()
    assert ids[labels == -100].tolist() == tokenizer(prompt)["input_ids"]
    written = "".join(tokenizer.convert_ids_to_tokens(ids[labels != -100]))
    assert written == answer.replace(" ", "▁") + "</s>"


def test_documents_become_one_stream_however_they_are_cut(model, tokenizer, monkeypatch):
    story = "".join(random.Random(0).choices(WORDS, k=3000)) + "o" + "ne" * 400 + " " * 400 + "no"
    monkeypatch.setattr(text_tokens, "PIECE", 100)
    monkeypatch.setattr(text_tokens, "MARGIN", 32)
    expected = [*tokenizer(story)["input_ids"], tokenizer.eos_token_id]
    done = convert(model, story.replace("\n", "\r\n").encode("utf-16"), "story.txt")
    assert safetensors.torch.load_file("out")["input_ids"].tolist() == expected
    assert (done.samples, done.tokens) == (0, len(expected))
    with pytest.warns(yoke.Notice, match="text is empty.*: line 2"):
        convert(model, lines({"text": story}, {"text": None, "user": ""}, {"text": story}))
    assert safetensors.torch.load_file("out")["input_ids"].tolist() == expected * 2


def test_files_as_people_save_them_give_the_same_bytes(model):
    records = [{"prompt": "café\u2028one", "completion": "日本"}, {"messages": turns("yes", "no")}]
    clean = lines(*records)
    convert(model, clean)
    expected = Path("out").read_bytes()
    for content in [
        clean.encode("utf-8-sig"),
        clean.replace("\n", "\r\n\r\n").encode("utf-16"),
        clean.replace("\n", "\r").encode("utf-16-be"),
        b"".join(lines(record).encode("utf-8-sig") for record in records),
        "\n  " + clean.rstrip(),
        json.dumps(records),
        json.dumps(records, indent=2),
        "".join(json.dumps(record, indent=2) for record in records),
    ]:
        convert(model, content, "saved.txt")
        assert Path("out").read_bytes() == expected, content


GOOD = lines({"prompt": "one", "completion": "two"})


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (GOOD + '\n{"prompt": "a",\n' + GOOD, "line 4, column 1: .*JSON.*starts on line 3"),
        (GOOD + '{"prompt": "a", "prompt": "b"}', 'line 2: the key "prompt" appears twice'),
        ((GOOD + GOOD.replace("one", "café")).encode("cp1252"), "line 2: .*--encoding"),
        (GOOD + '{"prompt": "\\ud83d", "answer": "a"}', "line 2: .*half a character"),
        (GOOD + lines({"prompt": "a", "answer": " "}), "line 2: an answer is missing"),
        (GOOD + lines({"prompt": "a", "label": "b"}), 'line 2: .*--answer-key.*"label"'),
        (GOOD + lines(turns("one")), "line 2: an answer is missing"),
        (GOOD + lines({"answer": "a"}), "line 2: it has no prompt"),
        (lines({"prompt": "a", "answer": "b", "solution": "c"}), 'both "answer" and "solution"'),
        (lines({"prompt": "a", "answer": 1.5}), "the answer is 1.5, but must be a string"),
        (lines([{"role": "narrator", "content": "a"}]), 'message 1 has the role "narrator"'),
        (GOOD + lines({"text": "a"}), "line 2: a file cannot mix"),
        ("[\n" + GOOD + ",\n\n7]", "line 5: it is 7, but a record must be an object"),
        (f"[{GOOD.strip()}, {{}}]", r"line 1 \(record 2\): it has the keys \[\]"),
        (GOOD + lines(turns("a", "b" * 99)), r"line 2 \(1\d\d tokens\): .*more than 96 tokens"),
        ("[" * 100_000, "line 1"),
        ("[]", "no record"),
        ("\ufeff\n", "is empty"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_fault_is_told_with_its_line_and_nothing_is_written(model, content, words):
    with pytest.raises(yoke.Error, match=words):
        convert(model, content)
    assert os.listdir() == ["in.jsonl"]


def test_damaged_files_are_converted_or_refused_and_never_crash(model, monkeypatch):
    encoder = text_tokens.Encoder(model, None)
    monkeypatch.setattr(text, "Encoder", lambda *_: encoder)
    clean = GOOD + lines({"messages": turns("a", "b"), "tools": [], "system": "c"})
    parts = clean.replace(":", " :").replace(",", " ,").replace("}", " }").split(" ")
    spare = ["null", "[]", "{}", "1e999", "true", '[{"role":"user"}]', '"text"', "[[1]]", "\0", "]"]
    chance, refused = random.Random(0), 0
    for _ in range(400):
        damaged = list(parts)
        damaged[chance.randrange(len(parts))] = chance.choice(spare + parts)
        try:
            convert(model, " ".join(damaged))
        except (yoke.Error, yoke.Notice):
            refused += 1
    assert 200 < refused < 400


def test_whatever_is_left_out_or_cut_is_reported(model, tokenizer):
    content = GOOD + lines(turns("a", "b" * 99), turns("a" * 99, "b"), {"prompt": "a", "id": 4})
    with pytest.warns(yoke.Notice) as notices:
        done = convert(model, content, max_length=40, too_long="cut", skip_unanswered=True)
    assert [str(notice.message) for notice in notices] == [
        "in 1 record, there are more than 40 tokens, and the rest was cut off: line 2",
        (
            "in 1 record, there are more than 40 tokens before the first answer, and the record was "
            "left out: line 3"
        ),
        "in 1 record, an answer is missing or empty, and the record was left out: line 4",
        'these keys of the records were not used: "id"',
    ]
    assert (done.cut, done.skipped, done.longest) == (["line 2"], ["line 3", "line 4"], 40)
    assert shown(tokenizer)[1].endswith("bb»")
    with pytest.warns(yoke.Notice):
        done = convert(model, content, too_long="skip", skip_unanswered=True)
    assert (done.samples, done.skipped) == (1, ["line 2", "line 3", "line 4"])

    Path("template").write_text("{% for m in messages[1:] %}{{ m.content }};{% endfor %}")
    with pytest.warns(yoke.Notice) as notices:
        convert(model, lines({"system": "no", "prompt": "a", "answer": "b"}), template="template")
    assert ["learn to stop" in str(notice.message) for notice in notices] == [True, False]
    assert "leaves out or rewrites" in str(notices[1].message)


def test_an_end_of_turn_at_which_generating_would_go_on_is_reported(model, tokenizer):
    shutil.copytree(model, "base")
    os.remove("base/generation_config.json")
    end = tokenizer.convert_tokens_to_ids("<|end|>")
    assert end != transformers.AutoModelForCausalLM.from_pretrained("base").config.eos_token_id
    with pytest.warns(yoke.Notice, match=rf"ends with <\|end\|>.* eos_token_id={end}: line 1"):
        convert("base", GOOD)
    convert("base", GOOD, template=False)
    Path("base/generation_config.json").write_text("{")
    with pytest.raises(yoke.Error, match=r"generation_config\.json is not valid JSON"):
        convert("base", GOOD)


def test_keys_of_messages_that_the_template_never_reads_are_reported(model):
    Path("template").write_text("trained: " + CHAT.replace("{{ m.c", "{{ m['name'] }}{{ m.c"))
    question, answer = turns("one", "two")
    content = lines([{**question, "name": "no"}, {**answer, "train": False}])
    with pytest.warns(yoke.Notice, match='were not used: "train"$'):
        convert(model, content, template="template")


def test_the_command_keeps_existing_files_and_names_a_wrong_folder(model, capsys, monkeypatch):
    Path("in").write_text(GOOD)
    Path("out").write_text("old")
    Path("bare").mkdir()
    shutil.copy(model / "config.json", "bare")
    for arguments, words in [
        ([str(model), "in", "out"], "out exists already"),
        ([str(model), "in", "in", "--overwrite"], "in is the input"),
        ([str(model), "absent", "new"], "cannot read absent"),
        (["some/name", "in", "new"], "some/name is not a folder"),
        (["bare", "in", "new"], "bare"),
    ]:
        assert text.main(arguments) == 2
        assert words in capsys.readouterr().err
    assert Path("out").read_text() == "old"
    monkeypatch.setattr(sys, "argv", ["text", str(model), "in", "out", "--overwrite"])
    monkeypatch.delitem(sys.modules, "yoke.text")
    with pytest.raises(SystemExit, match="0"):
        runpy.run_module("yoke.text", run_name="__main__")
    assert "wrote out: 1 sample of" in capsys.readouterr().out
    assert sorted(os.listdir()) == ["bare", "in", "out"]


def test_the_command_notices_tokens_of_another_tokenizer(model):
    shutil.copytree(model, "other")
    other = transformers.AutoTokenizer.from_pretrained(model)
    other.add_tokens(["unheard"])
    other.save_pretrained("other")
    Path("parts").mkdir()
    for folder, name in [
        (model, "own"),
        ("other", "foreign"),
        ("other", "parts/train.safetensors"),
    ]:
        convert(folder, GOOD * 4)
        os.rename("out", name)
    for data, expected in [
        ("own --val-fraction 0.5", []),
        ("foreign --val-fraction 0.5", ["foreign"]),
        ("own --val foreign", ["foreign"]),
        ("parts", ["parts"]),
    ]:
        command = [
            find_command(),
            "explain",
            "gpt2",
            "--init",
            model,
            "--imagine",
            "rx580",
            "--data",
        ]
        said = subprocess.run([*command, *data.split()], capture_output=True, text=True, check=True)
        assert re.findall(r"(\S+) was made with another tokenizer", said.stderr) == expected


def masked_score(network, batch):
    """Runs each sample alone, so that no padding is involved."""
    logits = torch.cat([network(ids[None]).logits[0, :-1] for ids, _ in batch])
    labels = torch.cat([labels[1:] for _, labels in batch])
    hits = (logits.argmax(-1) == labels).sum() / (labels != -100).sum()
    return torch.nn.functional.cross_entropy(logits, labels), hits.item()


@pytest.mark.long
def test_training_and_scores_follow_the_masked_cross_entropy_of_pytorch(model):
    for name, seed in [("train", 1), ("val", 2)]:
        longest = turns("one " * 30, "two " * 10)
        convert(model, lines(longest, *random_chats(5, seed)))
        os.rename("out", name)
    options = "--data train --val val --batch 3 --no-shuffle --optimizer sgd --lr 0.5 --epochs 2"
    command = [find_command(), "train", "gpt2", "--init", model]
    output = subprocess.check_output([*command, *options.split(), "--json", "--no-checkpoint"])
    data, *events = map(json.loads, output.splitlines())
    assert len(data["training"]["batch_lengths"]) > 1
    network = transformers.GPT2LMHeadModel.from_pretrained(model).eval()
    optimizer = torch.optim.SGD(network.parameters(), 0.5)
    for _ in range(2):
        for first in (0, 3):
            loss, _ = masked_score(network, samples("train")[first : first + 3])
            assert events.pop(0)["loss"] == pytest.approx(loss.item(), rel=1e-4)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        loss, accuracy = masked_score(network, samples("val"))
        epoch = events.pop(0)
        assert epoch["test_loss"] == pytest.approx(loss.item(), rel=1e-4)
        assert epoch["test_accuracy"] == pytest.approx(accuracy)
    assert accuracy > 0
