"""What Pixels, Samsungs, Xiaomis, OnePluses and old phones do that a plain virtual phone does not."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import phonerack
from tests import models
from tests.project import BRIEF, BRIEF_YAML, verdict_of, word
from tests.rack.virtual import KINDS

PIXEL = {"top_khz": 2914000, "cap_from_c": 37}
SETTING = "Display pop-up windows while running in the background"


def check_on(phone, allow=(), **keys):
    with phonerack.Rack(allow=allow).open(phone.serial) as device:
        return verdict_of(device.check, "m.onnx", **BRIEF | keys)


def calls(phone, start):
    return [call for call in phone.calls() if call.startswith(start)]


def test_each_kind_passes_and_can_be_cleaned(project, own_rack):
    phones = [own_rack.add(kind=kind) for kind in KINDS]
    project.write("m.slo.yaml", f"model: m.onnx\nproviders: cpu\nlaunches: 1\n{BRIEF_YAML}")
    run = project.pytest("--devices=all")
    assert [record["verdict"] for record in run.records] == ["pass"] * 5, run
    (summary,) = project.dir.rglob("summary.md")
    assert ("localfilesystem" in summary.read_text(), "Phone-5-cpu" in summary.read_text()) == (False, True)
    assert {record["launches"][0]["priority"] for record in run.records} == {-8}
    assert [bool(calls(phone, "am start")) for phone in phones] == [kind == "xiaomi" for kind in KINDS]
    package = run.records[0]["runtime"]["runner"]
    assert all("[status=speed]" in phone.shell(f"pm dump {package}") for phone in phones)
    assert project.phonerack("devices", "--clean").status == 0
    assert [phone.shell("ls /data/app") for phone in phones] == [""] * 5


@pytest.mark.thorough
def test_the_examples_pass_on_all_five_kinds_in_one_run(project, own_rack):
    for kind in KINDS:
        own_rack.add(kind=kind)
    examples = Path(__file__).parents[1] / "slo"
    shutil.copytree(examples, project.dir / "slo", ignore=shutil.ignore_patterns("__pycache__"))
    run = project.pytest("--devices=all", "slo", env={"PYTHONPATH": str(examples.parents[1])}, timeout_s=1800)
    assert run.status == 0, run
    assert len({record["device"] for record in run.records if record["verdict"] == "pass"}) == 5


def test_a_xiaomi_that_lets_the_shell_grant_the_op_needs_no_second_start(own_rack):
    phone = own_rack.add(kind="xiaomi")
    phone.set(miui_shell_may_grant=1, miui_blocks_am_start=1)
    assert (word(check_on(phone)), calls(phone, "am start")) == ("pass", [])


def test_a_xiaomi_that_refuses_both_ways_costs_one_launch_and_names_the_setting(project, phone):
    phone.set(miui=1, miui_blocks_am_start=1)
    project.write("m.slo.yaml", f"model: m.onnx\nproviders: cpu\n{BRIEF_YAML}cases: {{first: {{}}, second: {{}}}}")
    first, second = project.pytest("--devices=a").records
    assert (first["verdict"], first["causes"], second["verdict"]) == ("error", ["not-ready"], "error")
    assert SETTING in first["message"]
    assert SETTING in second["message"]
    assert len(calls(phone, "am instrument")) == 1


@pytest.mark.thorough
def test_a_runner_that_never_comes_to_the_front_can_be_waived(phone):
    phone.set(front="false")
    assert "never came to the front" in check_on(phone).message
    assert check_on(phone, allow=["not-in-front"]).waived == ["not-in-front"]


def test_a_launch_with_capped_clocks_does_not_count_though_the_status_is_0(project, phone):
    project.write("devices.yaml", f"devices: {{a: {{serial: '{phone.serial}'}}}}\nreadiness: {{max_wait_s: 1}}")
    phone.set(**PIXEL, skin_c=37.5, on_exit="change on_exit= skin_c=33.0")
    result = check_on(phone)
    capped, counted = result.launches
    assert (word(result), capped["worst_thermal_status"], counted["left_out"]) == ("pass", 0, None)
    assert "capped at 1557 of 2914 MHz" in capped["left_out"]


@pytest.mark.parametrize("detached", [False, pytest.param(True, marks=pytest.mark.thorough)])
def test_a_heavy_model_passes_on_a_phone_that_it_heats_and_each_launch_starts_uncapped(project, phone, detached):
    project.write("m.onnx", models.layers(32, 256, rows=256))
    phone.set(top_khz=4742000, die_hot_after_ms=600, die_cools_s=3)
    result = check_on(phone, runs=350, launches=2, threads=1, detached=detached)
    assert word(result) == "pass", result.message
    assert [launch["left_out"] for launch in result.launches] == [None, None]
    assert [launch["clocks"]["start"]["cpu0"]["limit_khz"] for launch in result.launches] == [4742000] * 2
    assert [launch["clock_cap"]["limit_khz"] for launch in result.launches] == [3400000] * 2
    assert "capped at 3400 of 4742 MHz" in result.notes[0]


def test_no_timed_run_falls_inside_the_launch_boost(project, phone):
    phone.set(**PIXEL, boost_ms=2000)
    boosted = check_on(phone).launches[0]
    project.write("devices.yaml", f"devices: {{a: {{serial: '{phone.serial}'}}}}\nreadiness: {{settle_s: 3}}")
    result = check_on(phone, timeout_s=2.9)
    settled = result.launches[0]
    assert (word(result), result.as_dict()["settle_s"]) == ("pass", 3)
    assert settled["first_timed_ns"] >= 3e9 > boosted["first_timed_ns"]
    assert settled["clocks"]["before"]["cpu0"]["now_khz"] < 2914000 == settled["clocks"]["before"]["cpu0"]["max_khz"]


@pytest.mark.parametrize(
    ("said", "fix"),
    [
        ("INSTALL_FAILED_USER_RESTRICTED: Install canceled by user", "Install via USB"),
        ("INSTALL_FAILED_ABORTED: User rejected permissions", "Accept the prompt"),
    ],
    ids=["xiaomi", "vivo"],
)
def test_a_refused_install_is_not_tried_again_and_names_the_setting(own_rack, said, fix):
    phone = own_rack.add()
    phone.set(install_failure=f"Failure [{said}]")
    result = check_on(phone)
    assert (word(result), len(calls(phone, "pm install"))) == ("error/device", 1)
    assert said in result.message
    assert fix in result.message
    assert phone.shell("ls /data/local/tmp/phonerack/partial") == ""


@pytest.mark.thorough
def test_an_install_that_waits_for_a_person_is_given_up(own_rack):
    phones = own_rack.add(), own_rack.add()
    phones[0].set(install_waits_on="com.android.vending/com.google.android.finsky.protectdialogs.activity.Dialogs")
    phones[1].set(install_waits_on="com.coloros.safecenter/com.coloros.safecenter.verification.login.AccountActivity")
    with ThreadPoolExecutor() as pool:
        play_protect, color_os = pool.map(check_on, phones)
    assert not any("sleep 3600" in phone.shell("ps -A -o args") for phone in phones)
    assert [(word(result), result.retries) for result in (play_protect, color_os)] == [("error/device", [])] * 2
    assert "Verify apps over USB" in play_protect.message
    assert "com.coloros.safecenter" in color_os.message


def test_a_phone_that_will_not_list_its_packages_is_not_called_clean(project, own_rack):
    own_rack.add().set(other_user=10, current_user=10)
    run = project.phonerack("devices", "--clean", "--json")
    assert run.status == 1, run
    assert "permission to access user 10" in json.dumps(run.output)
