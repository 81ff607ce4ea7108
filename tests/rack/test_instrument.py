"""An app's own benchmark on a virtual phone. Its APKs are real, and a stand-in in them plays androidx's part."""

import pytest

from tests import programs
from tests.project import verdict_of, word

TIME = "CameraBenchmark.firstFrame.timeToInitialDisplayMs"


@pytest.fixture
def check(project, on_phone):
    def run(*names, arguments=None, **keys):
        apks = [project.write(f"{name}.apk", programs.apk(name)) for name in names or ["fast"]]
        return verdict_of(on_phone.check, instrument={"apks": apks, "arguments": arguments or {}}, launches=1, **keys)

    return run


def test_it_passes_a_limit_and_leaves_nothing_installed(project, phone):
    project.write("b.apk", programs.apk("fast"))
    instrument = "{apks: b.apk, class: com.example.bench.CameraBenchmark, arguments: {echo: 'a; $(b) 12'}}"
    keys = f"instrument: {instrument}\nread: {{count: 'a; ..b. (\\d+)'}}\nmax: {{{TIME}: 1000}}"
    project.write("b.slo.yaml", keys)
    run = project.pytest("--devices=a,host")
    assert run.verdicts() == {"b[a]": "pass"}, run
    assert (run.record["metrics"][TIME], run.record["metrics"]["count"]) == (pytest.approx(300, abs=1), 12)
    assert any("-e class com.example.bench.CameraBenchmark" in call for call in phone.calls())
    assert "com.example" not in phone.shell("pm list packages")


@pytest.mark.thorough
def test_a_slower_build_fails_an_ab(project, check):
    result = check("slow", baseline={"instrument": {"apks": project.write("old.apk", programs.apk("fast"))}})
    assert word(result) == "fail/regression"
    assert (result.comparisons[0]["metric"], result.comparisons[0]["pairs"]) == (TIME, 4)


def test_an_app_that_was_there_keeps_its_data(project, phone, check):
    phone.rack.adb("-s", phone.serial, "push", project.write("own.apk", programs.apk("app")), "/data/local/tmp/own.apk")
    phone.shell("pm install /data/local/tmp/own.apk; mkdir -p /data/data/com.example.app/photos")
    # What a killed run noted of its own copy, before the user installed theirs.
    phone.shell(
        "mkdir -p /data/local/tmp/phonerack/apps; echo 0 base.apk >/data/local/tmp/phonerack/apps/com.example.app"
    )
    try:
        result = check("test", "app")
        assert word(result) == "error/unavailable"
        assert "has the app com.example.app already" in result.message
        assert project.phonerack("devices", "--clean", "--devices=b").status == 0
        assert phone.shell("ls /data/data/com.example.app").split() == ["photos"]
    finally:
        phone.shell("pm uninstall com.example.app")


@pytest.mark.parametrize(
    ("names", "said"),
    [
        (["test"], "runs the app com.example.app"),
        (["app"], "declare 0 instrumentations"),
        (["test", "split"], "one base"),
    ],
)
def test_apks_that_do_not_fit_together_are_bad_input(check, names, said):
    result = check(*names)
    assert word(result) == "error/input"
    assert said in result.message


@pytest.mark.parametrize(
    ("act", "verdict", "said"),
    [
        ("fail", "fail/crash", "CameraBenchmark.firstFrame failed:\njava.lang.AssertionError: no frame"),
        pytest.param("crash", "fail/crash", "the camera is gone", marks=pytest.mark.thorough),
        pytest.param("refuse", "error/input", "with debuggable off", marks=pytest.mark.thorough),
        ("nothing", "error/unavailable", "no benchmark wrote a result"),
    ],
)
def test_a_run_that_exits_0_is_not_therefore_sound(phone, check, act, verdict, said):
    stale = "/sdcard/Android/media/com.example.bench"
    results = '{"benchmarks": [{"name": "a", "className": "B", "metrics": {"timeNs": {"median": 1, "runs": [1]}}}]}'
    phone.shell(f"mkdir -p {stale}; echo '{results}' >{stale}/com.example.bench-benchmarkData.json")
    result = check(arguments={"act": act})
    assert word(result) == verdict
    assert said in result.message


@pytest.mark.thorough
def test_an_app_with_splits_is_installed_in_one_session(phone, check):
    result = check("split", "test", "app")
    assert word(result) == "pass", result.message
    assert sum("install-write" in call for call in phone.calls()) == 2
