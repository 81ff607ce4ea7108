"""What phones and boards store is verified before it is blamed on a model, and makes way when space is short."""

import sys

import phonerack
from phonerack.devices.inventory import Inventory
from phonerack.spec.runtime import Runtime
from phonerack.spec.yaml_file import Origin
from phonerack.subjects.model.detached import job_of
from phonerack.subjects.model.keys.test import make_case
from phonerack.subjects.model.launch.plan import untimed_plan
from phonerack.subjects.model.launch.staged import StagedModel
from phonerack.subjects.model.subject import ModelSubject
from tests import models
from tests.project import BRIEF, verdict_of, word
from tests.rack import assets
from tests.rack.chaos import scramble

FILES = "/data/local/tmp/phonerack/files"


def retries(result):
    return [retry["message"] for retry in result.as_dict()["retries"]]


def test_a_runner_whose_compiled_code_is_damaged_is_installed_again(phone, check):
    package = check().as_dict()["runtime"]["runner"]
    phone.peek(f"/data/app/{package}/code.jar").write_bytes(b"")
    result = check()
    assert (word(result), result.as_dict()["installed"]) == ("pass", True)
    assert "a damaged copy of the runner" in retries(result)[0]


def test_damage_is_repaired_without_the_loss_of_a_detached_job(project, phone):
    subject = ModelSubject.of(
        make_case("m", {"model": "m.onnx"}, Origin("the test", project.dir)),
        "cpu",
        Runtime(aar=str(assets.desktop_aar())),
    )
    (target,) = (inventory := Inventory.open()).select("a")
    with inventory.connect(target, target.units[0]) as device:
        staged = StagedModel.on(device, subject)
        ready = {"max_wait_ms": 0, "max_thermal_status": 9, "max_temperature_c": 99, "unplugged": False}
        request = staged.request(staged.session, untimed_plan(subject.workload, None)) | {"ready": ready}
        marker = device.jobs.run(job_of("job", "a job", staged.runner.address, [request]))
        assert staged.files.damage() is None

        scramble(phone.peek(f"/data/app/{marker.package}/lib/libonnxruntime.so"))
        phone.peek(staged.paths.inputs).unlink()
        assert "a damaged copy of the inputs and the runner," in str(staged.files.damage())
        staged = StagedModel.on(device, subject)
        assert staged.runner.was_installed
        assert staged.files.pushed_bytes == subject.workload.inputs.stat().st_size

        assert staged.runner.collect(marker, 0).result["load_ns"] > 0
        device.jobs.release(marker)
        assert "a damaged copy of a file that the detached job used," in str(staged.files.damage())
        assert staged.files.damage() is None


def test_a_board_gets_its_damaged_runner_and_external_data_again(project, own_rack):
    board = own_rack.add(binds=[sys.prefix, sys.base_prefix])
    project.write(
        "devices.yaml", f"devices: {{rk: {{kind: linux, serial: '{board.serial}', python: {sys.executable}}}}}"
    )
    models.save_external(models.layers(), project.dir / "m.onnx", "my weights.bin")
    with phonerack.Rack().open("rk") as device:
        device.check("m.onnx", **BRIEF)
        for name in "runner.pyz", "my weights.bin":
            scramble(next(board.peek("/var/tmp").rglob(name)))
        (said,) = retries(device.check("m.onnx", **BRIEF))
    assert "a damaged copy of the model's my weights.bin and the runner" in said


def test_our_own_files_make_way_before_a_phone_is_called_short_of_space(project, own_rack):
    phone = own_rack.add(disk_mb=100)
    project.write("devices.yaml", "discover: true\nreadiness: {min_free_mb: 90}")
    project.write("big.onnx", models.layers(1, 2000))  # 16 MB
    with phonerack.Rack().open(phone.serial) as device:
        big, small = (verdict_of(device.check, name, **BRIEF, check_outputs=False) for name in ("big.onnx", "m.onnx"))
    assert (word(big), word(small)) == ("error/not-ready", "pass")
    assert big.as_dict()["model"]["sha256"] not in phone.shell(f"ls {FILES}")
