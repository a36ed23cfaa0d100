"""Runs the programs under mpirun: check.py FOLDER_OF_PROGRAMS [TEST...]

All traffic stays on loopback, or between two network namespaces that the test makes and removes.
"""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

from bands import write_data

PROGRAMS = Path(sys.argv.pop(1)).resolve()
PATIENCE = 180
ENVIRONMENT = {k: v for k, v in os.environ.items() if k != "OMP_NUM_THREADS"}
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
ONE_HOST = [*MPIRUN, "--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"]


def descendants(pid):
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in children.read_text().split():
            yield int(child)
            yield from descendants(child)


def process_of_rank(job, rank):
    mark = f"\0OMPI_COMM_WORLD_RANK={rank}\0".encode()
    return next(p for p in descendants(job.pid) if mark in Path(f"/proc/{p}/environ").read_bytes())


class Ranks(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.data, self.out = self.folder / "data", self.folder / "out"
        write_data(self.data, 130)

    def start(self, ranks, program, *words, launcher=ONE_HOST, **variables):
        command = [*launcher, "-n", ranks, PROGRAMS / program, *words]
        job = subprocess.Popen(
            [str(word) for word in command],
            env=ENVIRONMENT | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.addCleanup(lambda: job.poll() is None and (job.terminate(), job.communicate()))
        return job

    def finish(self, job, succeeds=True):
        output, errors = job.communicate(timeout=PATIENCE)
        self.assertEqual(job.returncode == 0, succeeds, errors)
        return output, errors

    def mnist(self, ranks, epochs, *words, **options):
        flags = ["--data", self.data, "--out", self.out, "--epochs", epochs, *words]
        return self.start(ranks, "mnist_cnn", *flags, **options)

    def wait_for_checkpoint(self, job):
        deadline = time.monotonic() + PATIENCE
        while not (self.out / "checkpoint.safetensors").exists():
            if job.poll() is not None or time.monotonic() > deadline:
                self.fail(job.communicate(timeout=1))
            time.sleep(0.005)

    def assert_learnt(self, output):
        self.assertGreater(float(re.fullmatch(r"test accuracy (.*)%\n", output)[1]), 90)

    def test_a_link_of_one_rank_sums(self):
        output, _ = self.finish(self.start(1, "link_alone"))
        self.assertEqual(output, "all sums are right\n")

    def test_ranks_agree_with_each_other_and_with_one_process(self):
        for ranks in 2, 3:
            output, _ = self.finish(self.start(ranks, "on_ranks"))
            print(output, end="")
            threads = int(re.search(rf"{ranks} ranks agree; threads (\d+)", output)[1])
            self.assertLessEqual(threads, max(1, len(os.sched_getaffinity(0)) // ranks))

    def test_a_failure_on_one_rank_ends_all_with_one_message(self):
        for failure, message in {
            "error": "rank 1: .*has 2 channels",
            "memory": "rank 1: .*memory",
            "out-of-step": "out of step",
            "early-end": "out of step.*the end of the program",
            "other-tensors": "different tensors|MPI: ",
            "silence": "have not answered for 3 s",
        }.items():
            with self.subTest(failure):
                timeout = "3" if failure == "silence" else str(PATIENCE)
                job = self.start(2, "on_ranks", failure, T4_DIST_TIMEOUT=timeout)
                _, errors = self.finish(job, succeeds=False)
                self.assertRegex(errors, message)
                self.assertEqual(errors.count("tensor4d: "), 1, errors)

    def test_a_stopped_run_resumes_with_the_same_bits(self):
        output, errors = self.finish(self.mnist(3, 6))
        self.assert_learnt(output)
        self.assertEqual(errors.count("3 ranks, 21 or 22 samples each"), 1)
        unbroken = {path.name: path.read_bytes() for path in self.out.iterdir()}

        self.out = self.folder / "stopped"
        job = self.mnist(3, 6)
        self.wait_for_checkpoint(job)
        os.kill(process_of_rank(job, 2), signal.SIGTERM)
        self.assertIn("stopped by SIGTERM, and saved", self.finish(job, succeeds=False)[1])
        self.finish(self.mnist(3, 6, "--resume"))
        for name in "model.safetensors", "metrics.jsonl":
            self.assertTrue((self.out / name).read_bytes() == unbroken[name], name)

    def test_classify_counts_each_test_sample_once(self):
        flags = ["--data", self.data, "--out", self.out, "--epochs", 1, "--size", 16]
        output, _ = self.finish(self.start(3, "classify", "train", *flags))
        self.assertEqual(output.count("test accuracy"), 1)
        lines = (self.out / "classes.jsonl").read_text().splitlines()
        self.assertEqual([json.loads(line)["total"] for line in lines], [11] + 9 * [10])

    def test_stylegan_trains_and_refuses_an_uneven_batch(self):
        flags = ["train", "--data", self.data, "--out", self.out, "--size", 16]
        _, errors = self.finish(self.start(3, "stylegan", *flags), succeeds=False)
        self.assertIn("3 ranks cannot share a batch of 16", errors)
        _, errors = self.finish(self.start(2, "stylegan", *flags, "--kimg", 0.08))
        self.assertIn("2 ranks, 8 samples each", errors)
        self.assertIn("trained on 80 images", errors)

    def two_hosts(self):
        """A launcher for two namespaces, each with a host name and an address of its own."""
        prefix = f"t4-{os.getpid()}-"
        hosts = ["10.44.0.1", "10.44.0.2"]
        for host in hosts:
            if subprocess.run(["ip", "netns", "add", prefix + host]).returncode != 0:
                self.skipTest("network namespaces need root")
            self.addCleanup(subprocess.run, ["ip", "netns", "delete", prefix + host])
        first, second = (prefix + host for host in hosts)
        commands = [f"-n {first} link add wire type veth peer name wire netns {second}"]
        for host in hosts:
            for command in f"address add {host}/24 dev wire", "link set wire up", "link set lo up":
                commands.append(f"-n {prefix}{host} {command}")
        for command in commands:
            subprocess.run(["ip", *command.split()], check=True)

        ssh = self.folder / "enter"
        ssh.write_text(
            f'#!/bin/sh\nhost=$1\nshift\nexec ip netns exec "{prefix}$host" unshare --uts '
            'sh -c "hostname host${host##*.}; $*"\n'
        )
        ssh.chmod(0o755)
        return [
            *["ip", "netns", "exec", first, *MPIRUN, "--host", ",".join(hosts)],
            *["--mca", "plm_rsh_agent", ssh, "--mca", "btl", "self,tcp"],
            "--leave-session-attached",
        ]

    def test_a_job_on_two_hosts_ends_when_a_rank_is_killed_and_resumes(self):
        job = self.mnist(2, 8, launcher=self.two_hosts())
        self.wait_for_checkpoint(job)
        ranks = [process_of_rank(job, rank) for rank in (0, 1)]
        self.assertNotEqual(*(os.readlink(f"/proc/{pid}/ns/net") for pid in ranks))
        os.kill(ranks[1], signal.SIGKILL)
        self.assertIn("2 ranks, 32 samples each", self.finish(job, succeeds=False)[1])

        output, errors = self.finish(self.mnist(3, 8, "--resume"))
        self.assertRegex(errors, "resuming at step [1-9]")
        self.assertIn("epoch 8:", errors)
        self.assert_learnt(output)


if __name__ == "__main__":
    unittest.main(verbosity=2)
