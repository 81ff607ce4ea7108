"""One pytest run over phones that each meet a fault, at a chosen stage, beside a healthy one."""

import contextlib
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

from tests import models
from tests.rack.virtual import VirtualRack

STAGES = ("push", "install", "inference")
SLO = """
model: m.onnx
providers: cpu
threads: 1
warmup: 0
runs: 300
launches: 1
cases:
  loose: {max: {latency_p50_ms: 10000}}
  tight: {max: {latency_p50_ms: 0.000001}}
  last: {}
"""
RIGHT = {"loose": "pass", "tight": "fail", "last": "pass"}


def _reboot(phone):
    phone.kill()
    time.sleep(2)
    phone.start()  # the thread that starts a sandbox must outlive it, as the pool's threads do


def _restart_server(phone):
    phone.rack.kill_server()
    time.sleep(1)
    phone.rack.start_server()
    phone.connect()  # as USB would


def _kill_worker(phone):
    lease = phone.peek("/data/local/tmp/phonerack.lease")
    while not (words := lease.read_text().split()):  # it is being renewed
        time.sleep(0.001)
    os.kill(int(words[-1]), signal.SIGKILL)


FAULTS = {
    "unplugged": lambda phone: phone.kill(),
    "rebooted": _reboot,
    "frozen": lambda phone: phone.signal_adbd(signal.SIGSTOP),
    "unauthorized": lambda phone: phone.lock_out(),
    "disk-full": lambda phone: phone.shell("cat /dev/zero >/data/local/tmp/filler", check=False),
    "install-refused": lambda phone: phone.set(install_failure="Failure [INSTALL_FAILED_USER_RESTRICTED]"),
    "server-restarted": _restart_server,
    "worker-killed": _kill_worker,
}
PASSING = ("rebooted", "server-restarted", "worker-killed")


def _has_reached(phone, stage):
    with contextlib.suppress(OSError):
        if stage == "push":
            return any(phone.peek("/data/local/tmp/phonerack/partial").iterdir())
        return {"install": "pm install", "inference": "activity resumed"}[stage] in phone.peek(
            "/data/vphone/calls"
        ).read_text()
    return False


def _strike(process, phone, fault, stage, delay_s):
    while not _has_reached(phone, stage):
        if process.poll() is not None:
            return False
        time.sleep(0.005)
    time.sleep(delay_s)
    FAULTS[fault](phone)
    return True


def run(project, victims, runtime, timeout_s=400):
    """`victims` are (fault, stage, delay in seconds). Returns what went wrong, and the results."""
    project.write("m.onnx", models.layers(8, 128, rows=64))
    project.write("m.slo.yaml", SLO)
    with contextlib.ExitStack() as stack:
        pool = stack.enter_context(ThreadPoolExecutor(len(victims)))
        racks = [stack.enter_context(VirtualRack(phones=1))]
        phones = {"healthy": racks[0].phones[0]}
        for number, (fault, stage, _) in enumerate(victims):
            if fault == "server-restarted":
                racks.append(stack.enter_context(VirtualRack(prefix=f"own{number}")))
            rack = racks[-1] if fault == "server-restarted" else racks[0]
            phones[f"{fault}.{stage}.{number}"] = rack.add(disk_mb=100 if fault == "disk-full" else None)
        servers = "".join(f"  s{number}: 127.0.0.1:{rack.port}\n" for number, rack in enumerate(racks))
        devices = "".join(f"  {name}: {{serial: '{phone.serial}'}}\n" for name, phone in phones.items())
        project.write(
            "devices.yaml", f"servers:\n{servers}devices:\n{devices}recovery_wait_s: 15\nreadiness: {{min_free_mb: 0}}"
        )
        # So that the phones do not each convert the runner's dex, all at once.
        project.pytest("--devices=healthy", "-k", "last", f"--slo-runtime={runtime}")

        process = stack.enter_context(project.start_pytest("--devices=all", f"--slo-runtime={runtime}"))
        stack.callback(process.kill)
        strikes = [
            pool.submit(_strike, process, phone, *victim)
            for phone, victim in zip([*phones.values()][1:], victims, strict=True)
        ]
        output = process.communicate(timeout=timeout_s)[0]
        problems = [
            f"{victim} was never struck" for victim, strike in zip(victims, strikes, strict=True) if not strike.result()
        ]
    problems += _problems(phones, project.records())
    return problems + ([output[-3000:]] if problems or "INTERNALERROR" in output else []), project.records()


def _problems(names, records):
    for name in names:
        own = [record for record in records if record["device"] == name]
        if sorted(record["case"] for record in own) != sorted(RIGHT):
            yield f"{name} has results for {[record['case'] for record in own]}"
        for record in own:
            must_be_right = name == "healthy" or name.startswith(PASSING)
            is_labs = record["verdict"] == "error" and set(record["causes"]) <= {"device", "timeout"}
            if record["verdict"] != RIGHT[record["case"]] and (must_be_right or not is_labs):
                yield f"{record['id']} is {record['verdict']}: {record['message']}"
            if name == "healthy" and record["retries"]:
                yield f"{record['id']} was disturbed: {record['retries']}"
