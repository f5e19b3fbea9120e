"""Tests of benchmarks/compare that need no peer. CTest runs them, and sets YOKE_BUILD."""

import json
import math
import os
import struct
import subprocess
import sys
import tempfile
import unittest
from dataclasses import replace
from pathlib import Path
from unittest import mock

from comparison import output, rows
from comparison.agreement import require_agreement
from comparison.errors import Absent, Failure
from comparison.experiments import race
from comparison.floors.launches import launches_of, totals
from comparison.floors.rates import Rates
from comparison.host import Device, Host, list_devices
from comparison.peers.serving import sampled_positions
from comparison.results import Figures, Result, Spread, Target, compared
from comparison.rounds import Reply, Schedule, Start, time_in_turn
from comparison.sides import files_of, peer_side, yoke_side
from comparison.work import MLP, TINY_GPT2, Work, matmul
from comparison.workers import Command, started

BUILD = Path(os.environ.get("YOKE_BUILD", "build")).resolve()
TINY_MLP = replace(MLP, batch=8, side=4)


def compare(*words: str) -> subprocess.CompletedProcess[str]:
    return run_program("compare", *words)


def run_program(name: str, *words: str) -> subprocess.CompletedProcess[str]:
    program = Path(__file__).with_name(name)
    command = [sys.executable, str(program), "--build", str(BUILD), *words]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def script(source: str) -> Command:
    return Command([sys.executable, "-u", "-c", source])


def read_floats(path: str, key: str) -> tuple[float, ...]:
    content = Path(path).read_bytes()
    (length,) = struct.unpack_from("<Q", content)
    begin, end = json.loads(content[8 : 8 + length])[key]["data_offsets"]
    return struct.unpack_from(f"<{(end - begin) // 4}f", content, 8 + length + begin)


def trace_slice(name: str, microseconds: float, **details: object) -> dict[str, object]:
    kind = "kernel" if "kernel" in details else "copy"
    usual = {"work": 0, "bytes": 0, "barrier": True}
    return {
        "name": name,
        "cat": kind,
        "tid": 1,
        "dur": microseconds,
        "args": usual | details,
    }


class SteadySide:
    """Says that a step takes so long, and notes each run."""

    def __init__(self, name: str, seconds: float, runs: list[str]) -> None:
        self.name, self.seconds, self.runs, self.loss = name, seconds, runs, 1.0

    def run(self, repeats: int) -> Reply:
        self.runs.append(f"{self.name}{repeats}")
        return Reply(repeats * self.seconds, [self.loss])


class Logic(unittest.TestCase):
    def test_ratios_are_taken_within_rounds(self) -> None:
        figures = compared([2, 30, 4], [1, 10, 16], "", "")
        self.assertEqual(figures.value, Spread(2, 0.25, 3))  # the medians' ratio is 0.4
        self.assertEqual(figures.theirs, Spread(10, 1, 16))

    def test_less_memory_counts_in_yokes_favour(self) -> None:
        self.assertEqual(compared([50], [200], "", "", True).value.median, 4)

    def test_the_median_decides_the_status(self) -> None:
        for target, status in (
            (Target(2), "met"),
            (Target(2.5), "missed"),
            (Target(2, at_most=True), "met"),
            (Target(1.5, at_most=True), "missed"),
            (None, "measured"),
        ):
            result = Result("", "", "x", target, figures=Figures(Spread(2, 1, 3)))
            self.assertEqual(result.status, status)

    def test_rounding_agrees_and_nothing_else_does(self) -> None:
        require_agreement([2.30001, 0], [2.3, 1e-6], "peer", "f32")
        for ours, theirs in (
            ([2.3, 2.001], [2.3, 2]),
            ([2.3, math.nan], [2.3, 2]),
            ([2.3, 2], [2.3, math.nan]),
            ([2.3, 2], [2.3, math.inf]),
            ([math.inf], [math.inf]),
            ([2.3], [2.3, 2]),
            ([], []),
        ):
            with self.subTest(ours=ours, theirs=theirs), self.assertRaises(Failure):
                require_agreement(ours, theirs, "peer", "f32")

    def test_sides_take_turns_in_alternating_order(self) -> None:
        runs: list[str] = []
        sides = [SteadySide("a", 0.25, runs), SteadySide("b", 2, runs)]
        starts = [Start.of(side) for side in sides]
        runs.clear()
        seconds = time_in_turn(sides, starts, Schedule(3, 60))
        self.assertEqual(runs, ["a2", "b1", "b1", "a2", "a2", "b1"])
        self.assertEqual(seconds, [[0.25] * 3, [2] * 3])

    def test_a_row_out_of_time_still_gets_three_rounds(self) -> None:
        self.assertEqual(list(Schedule(7, -1).each()), [0, 1, 2])

    def test_a_side_that_diverges_while_it_is_timed_fails(self) -> None:
        side = SteadySide("a", 1, [])
        start = Start.of(side)
        side.loss = math.nan
        with self.assertRaisesRegex(Failure, "finite"):
            time_in_turn([side], [start], Schedule(1, 60))

    def test_rows_are_selected_by_whole_parts_of_their_names(self) -> None:
        chosen = rows.select(["matmul/ggml/", "pytorch/cnn", "matmul/ggml/512"])
        names = ["pytorch/cnn", "matmul/ggml/512", "matmul/ggml/1024"]
        self.assertEqual([row.name for row in chosen], names)
        self.assertNotIn(rows.select(["two-ranks"])[0], rows.select([]))
        with self.assertRaisesRegex(ValueError, "pytorch/c"):
            rows.select(["pytorch/c"])

    def test_output_has_the_ratio_its_sides_and_its_target(self) -> None:
        figures = compared([6, 8], [2, 2], "GB/s", 'a "device"')
        result = Result("row", "peer", "x", Target(4), figures=figures, disturbed=True)
        fields = json.loads(output.as_json(result))
        expected = {"value": 3.5, "min": 3, "max": 4, "at_least": 4, "status": "missed"}
        self.assertEqual({key: fields[key] for key in expected}, expected)
        self.assertEqual(
            fields["yoke"], {"median": 7, "min": 6, "max": 8, "unit": "GB/s"}
        )
        self.assertEqual(fields["conditions"], 'a "device"')
        line = r"3\.50x \(3\.00 to 4\.00\) +>= 4 +missed, cores busy"
        self.assertRegex(output.as_text(result), line)

    def test_a_worker_that_ends_shows_its_last_words(self) -> None:
        source = "print('{\"name\": \"a\"}'); input(); raise SystemExit('no memory')"
        with (
            started(script(source)) as worker,
            self.assertRaisesRegex(Failure, "no memory"),
        ):
            worker.run(1)

    def test_an_h100_has_its_own_target_and_gpus_come_first(self) -> None:
        cpu = Device("opencl:0", "Xeon", "", "cpu", False, None)
        (row,) = rows.select(["gpu/matmul/f16"])
        assert callable(row.target)
        for name, least in (
            ("NVIDIA H100 PCIe", 0.4),
            ("NVIDIA H200", 0.4),
            ("Radeon RX 7900", 0.8),
        ):
            gpu = Device("vulkan:0", name, "", "discrete", True, None)
            host = Host(BUILD, Path(), Schedule(1, 1), [cpu, gpu], "")
            self.assertEqual(row.target(host), Target(least))
            self.assertEqual([host.fastest(), host.vulkan(), host.gpu()], [gpu] * 3)

    def test_a_floor_is_the_longer_of_moving_and_multiplying(self) -> None:
        step = [
            trace_slice("matmul in a", 9e6, kernel="matmul", work=80, bytes=20),
            trace_slice(
                "matmul in b", 5e6, kernel="matmul", work=80, bytes=30, matrices=True
            ),
            trace_slice("relu in a (backward)", 7e6, kernel="map", work=3200, bytes=10),
            trace_slice("upload input", 1e6, bytes=500),
        ]
        launches = launches_of(2 * step, may_overlap=True)
        found = totals(launches, lambda launch: launch.op, 2, Rates(10, 20, 80))
        self.assertEqual(
            [
                (t.first.op, t.first.backward, t.count, t.seconds, t.floor)
                for t in found
            ],
            [
                ("matmul", False, 2, 14, 4 + 3),
                ("relu", True, 1, 7, 1),
                ("upload input", False, 1, 1, 0),
            ],
        )

    def test_kernels_share_their_time_unless_barriers_enclose_them(self) -> None:
        barriers = (False, True, False, True, True, False)
        events = [trace_slice("add", 1, kernel="map", barrier=b) for b in barriers]
        self.assertEqual(
            [launch.overlaps for launch in launches_of(events, may_overlap=True)],
            [False, True, True, False, True, True],
        )
        self.assertFalse(
            any(x.overlaps for x in launches_of(events, may_overlap=False))
        )


class OnADevice(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.device = next(d for d in list_devices(BUILD / "yoke") if d.chosen)
        self.host = Host(BUILD, Path(folder.name), Schedule(1, 1), [self.device], "")

    def race_against_yoke(self, theirs: Work) -> Figures:
        stand_in = yoke_side(self.host, theirs, [self.device])
        with mock.patch.object(race, "peer_side", return_value=stand_in):
            return race.speed(self.host, Host.fastest, TINY_MLP, "")

    def test_equal_training_is_measured(self) -> None:
        self.assertGreater(self.race_against_yoke(TINY_MLP).value.median, 0)

    def test_a_gradient_scaled_by_nine_tenths_fails(self) -> None:
        wrong = replace(TINY_MLP, learning_rate=0.9 * TINY_MLP.learning_rate)
        with self.assertRaisesRegex(Failure, "the results differ"):
            self.race_against_yoke(wrong)

    def test_a_kept_batch_trains_alike_and_is_not_uploaded(self) -> None:
        trace = self.host.folder / "trace.json"
        outputs, uploads = [], []
        for work in (TINY_MLP, TINY_MLP.on_device()):
            side = yoke_side(self.host, work, [self.device], trace_file=str(trace))
            with started(side) as worker:
                outputs.append(Start.of(worker).outputs)
                worker.run(1, traced=True)
            launches = launches_of(json.loads(trace.read_text())["traceEvents"], False)
            uploads.append(sum(x.bytes for x in launches if x.op.startswith("upload")))
        require_agreement(outputs[0], outputs[1], "the kept batch", "f32")
        self.assertLess(uploads[1], TINY_MLP.batch * TINY_MLP.side**2 * 4)
        self.assertGreaterEqual(uploads[0], TINY_MLP.batch * TINY_MLP.side**2 * 4)

    def test_the_stepper_multiplies_the_matrices_that_it_saves(self) -> None:
        side = 12
        for work in (matmul(side), matmul(side).in_f16()):
            path = files_of(self.host, work)["batch_file"]
            first, second = read_floats(path, "first"), read_floats(path, "second")
            expected = [
                sum(
                    first[i - i % side + k] * second[k * side + i % side]
                    for k in range(side)
                )
                for i in sampled_positions(side * side)
            ]
            with started(yoke_side(self.host, work, [self.device])) as worker:
                require_agreement(
                    worker.run(2).outputs, expected, "Python", work.precision
                )

    def test_a_missing_peer_is_absent(self) -> None:
        command = peer_side(
            self.host, "ggml", matmul(12), self.device, ggml="libnothing.so"
        )
        with self.assertRaisesRegex(Absent, "install"), started(command):
            pass

    def test_a_row_without_its_device_is_not_measured_and_fails_nothing(self) -> None:
        done = compare("pytorch/mlp", "--json", "--devices", "vulkan:0")
        fields = json.loads(done.stdout)
        self.assertEqual((done.returncode, fields["status"]), (0, "not measured"))
        self.assertIn("PoCL", fields["reason"])
        self.assertNotIn("value", fields)

    def test_a_broken_program_fails_the_command(self) -> None:
        for name in ("yoke", "stepper"):
            (self.host.folder / name).symlink_to(BUILD / name)
        (self.host.folder / "simulate").symlink_to(BUILD / "stepper")
        done = compare(
            "simulated/grouped-norm", "--json", "--build", str(self.host.folder)
        )
        self.assertEqual(
            (done.returncode, json.loads(done.stdout)["status"]), (1, "failed")
        )

    def test_bad_usage_is_refused_before_any_row_runs(self) -> None:
        for words, cause in (
            (["nothing"], "--list"),
            (["--rounds", "0"], "above 0"),
            (["--devices", "vulkan:99"], "vulkan:99"),
            (["--build", str(self.host.folder)], "build Yoke"),
            (["--plot", "ratios.txt"], ".png"),
            (["--plot", str(self.host.folder / "none" / "a.png")], "cannot write"),
        ):
            done = compare(*words)
            self.assertEqual((done.returncode, done.stdout), (2, ""))
            self.assertIn(cause, done.stderr)


class WholeRows(unittest.TestCase):
    def test_rows_read_what_yokes_programs_write(self) -> None:
        names = ["bandwidth/momentum", "simulated/grouped-norm"]
        done = compare(*names, "--json", "--devices", "vulkan:0")
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        results = [json.loads(line) for line in done.stdout.splitlines()]
        labels = [(fields["name"], fields["simulated"]) for fields in results]
        self.assertEqual(labels, [(names[0], False), (names[1], True)])
        self.assertGreater(min(fields["value"] for fields in results), 0)

    def test_floors_counts_the_products_of_a_step(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            # At these rates a multiply-add takes a millisecond, and bytes take no time.
            rates = Path(folder) / "rates"
            rates.write_text('{"copy": 1e30, "product": 1000, "matrix_product": 1000}')
            words = ["gpt2", "--tiny", "--precision", "f32", "--rates", str(rates)]
            done = run_program("floors", *words, "--device", "vulkan:0")
        self.assertEqual(done.returncode, 0, done.stderr)
        (line,) = (x for x in done.stdout.splitlines() if x.endswith("  matmul"))
        work = TINY_GPT2
        weights = work.width * (12 * work.width * work.layers + work.classes)
        self.assertEqual(float(line.split()[1]), 3 * work.batch * work.tokens * weights)


if __name__ == "__main__":
    unittest.main()
