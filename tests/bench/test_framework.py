"""The command line, the measuring loop and the writers, through a probe with known figures."""

from __future__ import annotations

import os
import pty
import re
import signal
import subprocess
import unittest

from harness import NO_GPU, PATIENCE_SECONDS, Program, main, poolbench

probe = Program("POOLBENCH_PROBE")


class CommandLine(unittest.TestCase):
    def test_every_command_has_help_with_examples(self) -> None:
        listing = poolbench("--help").stdout.split("Commands:\n")[1].split("\n\n")[0]
        names = re.findall(r"^  (\w+)", listing, re.MULTILINE)
        self.assertLessEqual({"overview", "reduce", "report", "compare"}, set(names))
        for name in names:
            text = poolbench(name, "--help").stdout
            self.assertIn(f"Usage: poolbench {name}", text)
            self.assertIn("--json", text)
            self.assertIn("poolbench", text.split("Examples:\n")[1])

    def test_version(self) -> None:
        self.assertRegex(poolbench("--version").stdout, r"^poolbench \d+\.\d+\.\d+\n$")

    def test_a_slip_gets_a_suggestion(self) -> None:
        poolbench.rejects("redcue", saying="did you mean 'reduce'")
        poolbench.rejects("Report", saying="did you mean 'report'")
        poolbench.rejects("frobnicate", saying="choose from overview")
        poolbench.rejects("x.npy", saying="poolbench reduce x.npy")
        probe.rejects("--jsno", saying="did you mean '--json'")
        probe.rejects("-json", saying="did you mean '--json'")
        probe.rejects("--repeat", 3, saying="did you mean '--repeats'")
        probe.rejects("probe", "--colours", "red,gren", saying="did you mean 'green'")

    def test_bad_usage_names_its_cause(self) -> None:
        probe.rejects("--repeats", saying="--repeats needs a value")
        probe.rejects("--repeats", "--json", saying="--repeats needs a value")
        probe.rejects("--repeats", 0, saying="at least 1")
        probe.rejects("--repeats", "many", saying="--repeats 'many'")
        probe.rejects("--json=yes", saying="takes no value")
        probe.rejects("--json", "--csv", saying="one of --json and --csv")
        probe.rejects("probe", "extra", saying="unexpected argument 'extra'")
        probe.rejects("--devices", "0,,1", saying="not a list")
        probe.rejects("--devices", "3-1", saying="upwards")
        probe.rejects("--devices", "0-999", saying="more than 256")

    def test_options_may_come_before_the_command(self) -> None:
        result = probe("--json", "--repeats", 2, "probe", "--colours=blue,red").json()
        self.assertEqual(result["settings"]["repeats"], 2)
        self.assertEqual(result["settings"]["colours"], ["red", "blue"])

    def test_quick_changes_only_what_was_not_typed(self) -> None:
        settings = probe.json("--quick", "--repeats", 5)["settings"]
        self.assertEqual((settings["sizes"], settings["repeats"]), ([1024], 5))

    def test_sizes_as_people_type_them(self) -> None:
        sizes = {
            "33.5MB": 33_500_000,
            "1GiB": 2**30,
            "1e6": 10**6,
            "1.5E+3": 1500,
            "4k": 4096,
            "4kB": 4000,
            "1.5 gib": 3 * 2**29,
            ".5M": 2**19,
            "512B": 512,
            "2^40": 2**40,
            "128_000_003": 128_000_003,
            "9007199254740993": 2**53 + 1,
        }
        result = probe.json("--sizes=" + ",".join(sizes))
        self.assertEqual(result["settings"]["sizes"], list(sizes.values()))
        self.assertEqual([row["bytes"] for row in result["rows"][::2]], list(sizes.values()))

    def test_ranges_include_both_ends(self) -> None:
        sizes = probe.json("--sizes", "4k..100k,10..1000x10")["settings"]["sizes"]
        self.assertEqual(sizes, [4096, 16384, 65536, 102400, 10, 100, 1000])

    def test_bad_sizes(self) -> None:
        for text, cause in {
            "": "not a size",
            "4x": "not a size",
            "nan": "not a size",
            "1,5MB": "not a size",
            "-1": "negative",
            "1.5": "whole",
            "1e30": "too large",
            "2^64": "too large",
            "2^63": "at most",
        }.items():
            probe.rejects(f"--size={text}", saying=cause)
        probe.rejects("--sizes=1,000,000", saying="not thousands")
        probe.rejects("--sizes=1M..1k", saying="goes up")
        probe.rejects("--sizes=0", saying="at least 1")


class Measuring(unittest.TestCase):
    def test_variants_take_turns_and_the_warm_up_is_dropped(self) -> None:
        result = probe.json("--sizes=1000", "--repeats=5", "--times=900,50,10,30,20,40")
        self.assertEqual(result["calls"], "ab" + "ab" + "ba" + "ab" + "ba" + "ab")
        row = result["rows"][0]
        self.assertEqual(row["samples"]["seconds"], [0.05, 0.01, 0.03, 0.02, 0.04])
        self.assertEqual(row["seconds"], 0.03)
        self.assertAlmostEqual(row["spread"]["seconds"], (0.04 - 0.02) / 0.03)
        self.assertAlmostEqual(row["bandwidth"], 1000 / 0.03)

    def test_a_wrong_result_fails_and_keeps_the_earlier_rows(self) -> None:
        outcome = probe("--json", "--repeats=2", "--wrong-at=8", status=1)
        self.assertIn("wrong result", outcome.stderr)
        self.assertIn("wrong result", outcome.json()["error"])
        self.assertEqual([row["bytes"] for row in outcome.json()["rows"]], [4096, 4096])

    def test_a_signal_keeps_what_was_measured(self) -> None:
        for number in (signal.SIGINT.value, signal.SIGTERM.value):
            flags = ("--sizes=1,2,3", "--repeats=4", "--signal-at=16", f"--signal={number}")
            result = probe("--json", *flags, status=-number).json()
            self.assertTrue(result["interrupted"])
            counts = [len(row["samples"]["seconds"]) for row in result["rows"]]
            self.assertEqual(counts, [4, 4, 2, 2])

    def test_a_signal_during_the_warm_up_leaves_no_row(self) -> None:
        result = probe("--json", "--signal-at=1", "--signal=2", status=-2).json()
        self.assertEqual((result["rows"], result["interrupted"]), ([], True))

    def test_progress_goes_only_to_a_terminal_and_is_taken_back(self) -> None:
        self.assertEqual(probe().stderr, "")
        ours, theirs = pty.openpty()
        with open(ours, "rb", buffering=0) as terminal, open(theirs, "wb") as errors:
            subprocess.run(
                probe.command(),
                stdout=subprocess.DEVNULL,
                stderr=errors,
                env=probe.environment({"TERM": "xterm"}),
                timeout=PATIENCE_SECONDS,
                check=True,
            )
            os.write(theirs, b"$")
            shown = b""
            while not shown.endswith(b"$"):
                shown += terminal.read(4096)
        self.assertIn(b"probe: a, warming up", shown)
        self.assertTrue(shown.endswith(b"\r\x1b[K$"))


class Pools(unittest.TestCase):
    def test_workers_on_one_card_are_one_gpu(self) -> None:
        result = probe.json("--pool", "--devices", "1,1,3")
        self.assertEqual(result["phrase"], "3 workers on 2 GPUs")
        names = [worker["name"] for worker in result["workers"]]
        self.assertEqual(names, ["GPU 1 (worker 0)", "GPU 1 (worker 1)", "GPU 3"])
        self.assertEqual(len(result["machine"]["devices"]), 2)

    def test_the_stand_in_is_marked_in_every_format(self) -> None:
        self.assertIs(probe.json("--pool")["hardware"], False)
        self.assertIn("NOT HARDWARE", probe("--pool").stdout)
        self.assertEqual({row["hardware"] for row in probe("--pool", "--csv").csv()}, {"false"})

    def test_host_workers_are_hardware(self) -> None:
        result = probe.json("--pool", env=NO_GPU)
        self.assertEqual((result["hardware"], result["phrase"]), (True, "1 host worker"))

    def test_a_missing_device_or_bad_variable_is_bad_input(self) -> None:
        probe.rejects("--pool", "--devices", 9, saying="9")
        outcome = probe("--pool", status=2, env={"GPUPOOL_THREADS": "sideways"})
        self.assertIn("GPUPOOL_THREADS", outcome.stderr)


class Writers(unittest.TestCase):
    def test_text_is_aligned_and_ends_in_the_verdict(self) -> None:
        lines = probe("--label=日本語").stdout.splitlines()
        self.assertEqual(
            lines[2:8],
            [
                "Probe",
                "  label   variant     size     time       bandwidth",
                "  日本語  a          4 KiB  10.0 ms (0%)   410 kB/s (0%)",
                "  日本語  b          4 KiB  20.0 ms (0%)   205 kB/s (0%)",
                "  日本語  a        1.00 MB  10.0 ms (0%)   100 MB/s (0%)",
                "  日本語  b        1.00 MB  20.0 ms (0%)  50.0 MB/s (0%)",
            ],
        )
        self.assertEqual(lines[-3:], ["Left out: Left 日本語.", "", "Verdict 日本語."])

    def test_json_describes_itself(self) -> None:
        result = probe.json()
        self.assertEqual((result["schema"], result["command"]), (1, "probe"))
        self.assertEqual(result["machine"]["allowed_cpus"], len(os.sched_getaffinity(0)))
        self.assertEqual(
            result["tables"][0]["columns"][3],
            {"key": "seconds", "title": "time", "unit": "seconds", "role": "lower_better"},
        )
        self.assertIsNone(result["rows"][0]["unset"])

    def test_one_sample_has_no_spread(self) -> None:
        self.assertIsNone(probe.json("--repeats=1")["rows"][0]["spread"]["seconds"])

    def test_csv_holds_base_units_and_nothing_else(self) -> None:
        outcome = probe("--csv", "--sizes=4k")
        self.assertEqual(
            outcome.stdout,
            "label,variant,bytes,seconds,seconds_spread,bandwidth,bandwidth_spread,begin,unset\n"
            "plain,a,4096,0.01,0,409600,0,0,\n"
            "plain,b,4096,0.02,0,204800,0,0,\n",
        )
        self.assertIn("Verdict plain.", outcome.stderr)

    def test_any_bytes_stay_text(self) -> None:
        label = b'--label=a,"b"\n\x1b[2J\xc3\xa9\xff\xed\xa0\x80\xf4\x90\x80\x80%s'
        expected = 'a,"b"\n\x1b[2Jé\\xff\\xed\\xa0\\x80\\xf4\\x90\\x80\\x80%s'
        self.assertEqual(probe.json(label)["rows"][0]["label"], expected)
        self.assertEqual(probe(label, "--csv").csv()[0]["label"], expected)
        self.assertNotIn("\x1b", probe(label).stdout)
        self.assertNotIn("\x1b", probe(label, "--wrong-at=1", status=1).stderr)

    def test_csv_disarms_formulas_but_not_numbers(self) -> None:
        for label in ("=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1"):
            self.assertEqual(probe(f"--label={label}", "--csv").csv()[0]["label"], "'" + label)
        self.assertEqual(probe("--label=-0x1p-1", "--csv").csv()[0]["label"], "-0x1p-1")

    def test_a_write_error_is_an_error(self) -> None:
        for flag in ("--quick", "--json", "--csv", "--help"):
            with open("/dev/full", "wb") as full:
                done = subprocess.run(
                    probe.command(flag),
                    stdout=full,
                    stderr=subprocess.PIPE,
                    timeout=PATIENCE_SECONDS,
                    check=False,
                )
            self.assertEqual(done.returncode, 1)
            self.assertIn(b"cannot write standard output: No space left", done.stderr)


if __name__ == "__main__":
    main()
