import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import phonerack
from phonerack.kinds import load_cases
from phonerack.spec.devices import find_devices_file, load_devices_file, unread_devices_files
from phonerack.spec.file_names import misnamed_slo_file
from phonerack.spec.runtime import Runtime, default_runtime, parse_runtime
from phonerack.spec.yaml_file import read_yaml

LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{i}: &a{i} [{', '.join([f'*a{i - 1}'] * 10)}]\n" for i in range(1, 12))


def refusal(read, path):
    with pytest.raises(phonerack.HarnessError) as caught:
        read(path)
    assert caught.value.cause == "input"
    return str(caught.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model: m\nprovders: cpu", ":2: unknown key 'provders'. Did you mean 'providers'?"),
        (
            "model: m\nmax:\n  load_ms: 1\n  latency_p95: 3",
            ":4: unknown metric 'latency_p95'. Did you mean 'latency_p95_ms'?",
        ),
        ("model: m\nruns: 1\nruns: 2", ":3: duplicate key 'runs', first on line 2"),
        ("model: m\nthreads: two", ":2: threads is 'two', but must be a whole number"),
        ("model: m\nthreads: 0", ":2: threads is '0', but must be greater than or equal to 1"),
        ("model: m\nmax: 30", ":2: max is '30', but must be a mapping"),
        ("model: m\nmax:", ":2: max is empty, but must be a mapping"),
        ("model: m\nmax: {load_ms: 30ms}", ":2: max.load_ms is '30ms', but must be a number"),
        ("model: m\nmax: {load_ms: 30,5}", ":2: the comma in 'load_ms: 30,5' ends the value. Write a number with"),
        ("model: m\nmax: {load_ms: 1,000,000, model_size_mb: 2}", ":2: the comma in 'load_ms: 1,000'"),
        ("model: m\ntolerance: {atol: 0, 01}", ":2: the comma in 'atol: 0,01'"),
        ("model: m\ncases: {a: {providers: cpu,nnapi}}", "ends the value. Put a list in [brackets]"),
        ("model: m\nmax: {load_ms: nan}", ":2: max.load_ms is 'nan', but must be a finite number"),
        ("model: m\nmax: {load_ms: }", ":2: max.load_ms is empty"),
        ("model: m\nmax: {load_ms: 1}\nmin: {load_ms: 2}", ":3: the min of load_ms is above its max"),
        ("model: m\nproviders:\n- cpu\n- xnpack", ":4: providers: unknown provider 'xnpack'. Did you mean 'xnnpack'?"),
        ("model: m\nproviders: []", ":2: providers is empty, but must be at least one item"),
        ("model: m\nshapes: {n: -1}", ":2: shapes.n: expected a size"),
        ("model: m\ntolerance: {rtl: 1}", ":2: unknown key 'rtl'. Did you mean 'rtol'?"),
        ("model: m\nruntime: {aar: a, apk: b}", ":2: runtime: 'aar' and 'apk' both"),
        ("model: m\nexpected: y.npz", ":2: 'expected' needs the 'inputs'"),
        ("model: m\nproviders: nnapi\nprovider_options: {cpu_only: 1}", ":3: nnapi has no option 'cpu_only'"),
        ("model: m\ncases:\n  a: {}\n  b:\n    rns: 3", ":5: unknown key 'rns'"),
        ("cases:\n  a: {model: m}\n  b: {}", ":3: no model is named"),
        ("model: m\ncases: {}", ":2: cases is empty"),
        ("", ": no model is named"),
        ("- model", ":1: expected 'key: value' lines"),
        ("model: m\nmax:\n\tload_ms: 1", "Indent with spaces"),
        ("model: m\nmax: {load_ms: 1\n", "from line 2"),
        ("model:\xa0m\nruns: 1", "a no-break space"),
        ("```yaml\nmodel: m\n```", "Remove the ``` lines"),
        ("model: m\n---\nmodel: n", ":2: a second document"),
        ("model: !!python/object/apply:os.getcwd []", ":1: YAML tags are not supported"),
        ("model: m\ncases: &c {a: *c}", ":2: '*c' names no finished anchor"),
        pytest.param("model: " + "[" * 100_000, ":1: nested more than 20 levels", id="deep"),
        pytest.param(LAUGHS, "over 200,000 values once aliases are expanded", id="aliases"),
        pytest.param("#" * 1_000_001, ": it is over 1 MB", id="large"),
        (b"model: caf\xe9.onnx", ":1: this is not UTF-8"),
        (b"model: \0", "control characters"),
    ],
)
def test_a_bad_slo_file_gets_one_line_that_says_where_and_what(project, text, message):
    said = refusal(load_cases, project.write("kws.slo.yaml", text))
    assert said.startswith("kws.slo.yaml:")
    assert message in said
    assert "\n" not in said


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_people_save_them_just_work(project, encoding):
    text = "model: modèles/a b.onnx\r\nproviders: CPU\r\nmarks: nightly\r\ncheck_outputs: No\r\nmax: {load_ms: 1e3}\r\n"
    (case,) = load_cases(project.write("kws.slo.yaml", text.encode(encoding)))
    keys = case.keys
    assert (case.name, keys.model, keys.providers, keys.marks) == ("kws", "modèles/a b.onnx", ("cpu",), ("nightly",))
    assert (keys.check_outputs, keys.max) == (False, {"load_ms": 1000})


def test_cases_override_keys_and_merge_limits(project):
    text = """
        model: m.onnx
        session_config: {a: true, b: 07}
        max: {load_ms: 1, latency_p90_ms: 2}
        cases:
          plain:
          fast: &fast {max: {latency_p90_ms: 0.5}, providers: [XnnpackExecutionProvider], session_config: {}}
          faster: {<<: *fast, threads: 4}
    """
    plain, fast, faster = load_cases(project.write("m.slo.yaml", text))
    assert plain.keys.session_config == {"a": "1", "b": "07"}
    assert plain.providers("android") == ("cpu", "xnnpack", "nnapi", "webgpu")
    assert (fast.keys.max, fast.keys.session_config) == ({"load_ms": 1, "latency_p90_ms": 0.5}, {})
    assert (faster.providers("host"), faster.keys.threads) == (("xnnpack",), 4)
    assert (faster.origin.where("model"), fast.origin.where("max")) == ("m.slo.yaml:1", "m.slo.yaml:6")


@pytest.mark.parametrize(
    ("word", "meaning"),
    [(word, True) for word in ("true", "Yes", "ON", "y", "1")]
    + [(word, False) for word in ("False", "no", "off", "N", "0")],
)
def test_a_word_is_true_or_false_alike_for_every_key(project, word, meaning):
    text = f"model: m\nproviders: cpu\nprofile: {word}\nxfail: {word}\n"
    text += f"session_config: {{a: {word}}}\nprovider_options: {{a: {word}}}"
    (case,) = load_cases(project.write("m.slo.yaml", text))
    assert (case.keys.profile, bool(case.keys.xfail)) == (meaning, meaning)
    assert case.keys.session_config == case.keys.provider_options == {"a": "1" if meaning else "0"}


def test_none_is_no_reason_and_qnn_keeps_its_word_off(project):
    text = "model: m\nxfail: None\nproviders: qnn\nprovider_options: {profiling_level: off}"
    (case,) = load_cases(project.write("m.slo.yml", text))
    assert (case.name, case.keys.xfail, case.keys.provider_options) == ("m", None, {"profiling_level": "off"})


def test_a_name_that_is_nearly_an_slo_files_is_noticed(project):
    near = ["a.SLO.yaml", "a.slo.yaml.txt", "a_slo.yaml", "a-slo.yml", "slo.yaml", "a.slo", "a.sol.yaml", "a.slo.ymal"]
    others = ["a.slo.yaml", "a.slo.yml", "oslo.yaml", "a.slo.yaml.disabled", "test_slo.py", "slow.yaml"]
    assert [name for name in near + others if misnamed_slo_file(project.dir / name)] == near


def test_devices_yml_is_read_and_a_file_that_was_passed_over_is_named(project):
    project.write("devices.yml", "devices: {p8: {serial: A}}")
    project.write("Device.yaml", "")
    assert phonerack.Rack().select("p8") == ["p8"]
    assert [line.split()[0] for line in unread_devices_files(find_devices_file())] == ["Device.yaml"]
    project.write("devices.yaml", "")
    assert [line.split()[0] for line in unread_devices_files(find_devices_file())] == ["Device.yaml", "devices.yml"]


@pytest.mark.parametrize("value", ["", " "])
def test_an_empty_flag_is_refused_and_an_empty_variable_is_unset(project, monkeypatch, value):
    assert "--flag is empty" in refusal(lambda settings: parse_runtime(settings, "--flag"), [value])
    assert "--devices-file is empty" in refusal(phonerack.Rack, value)
    monkeypatch.setenv("PHONERACK_RUNTIME", value)
    assert default_runtime() == Runtime()


@pytest.mark.parametrize("serial", ["0123456", "1e5", "0x1F", "12:30", "1_000", "no", "1.20"])
def test_serials_stay_text(project, serial):
    file = load_devices_file(project.write("devices.yaml", f"devices:\n  p:\n    serial: {serial}\n"))
    assert file.devices["p"].serial == serial


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("devices:\n  p: {serail: 1}", ":2: unknown key 'serail'. Did you mean 'serial'?"),
        ("devices:\n  p: {}", ":2: devices.p: a phone needs 'serial'"),
        ("devices:\n  p: {kind: ios, serial: 1}", ":2: devices.p.kind is 'ios', but must be 'android'"),
        ("devices:\n  p: {serial: 1}\n  q: {serial: 1}", ":3: the serial 1 is listed as 'p' too"),
        ("devices:\n  all: {serial: 1}", ":2: devices.all: --devices could not select 'all'"),
        ("devices:\n  p: {serial: 1, tags: a+b}", "could not select 'a+b'"),
        ("devices: [p]", ":1: devices is ['p'], but must be a mapping"),
        ("devices:\n  p: {serials: [1, 1]}", ":2: the serial 1 is listed as 'p' too"),
        ("devices:\n  p: {ssh: board}", ":2: a device of kind android has no 'ssh'"),
        ("devices:\n  p: {kind: linux}", "a board needs 'ssh' or 'serial'"),
        ("servers:\n  b: usb-host", ":2: servers.b: 'usb-host' is not an adb server's address"),
        ("discover: maybe", ":1: discover is 'maybe', but must be true or false"),
    ],
)
def test_a_bad_devices_file_is_refused(project, text, message):
    assert message in refusal(phonerack.Rack, project.write("devices.yaml", text))


@pytest.fixture
def listed(project):
    text = "devices:\n  p8: {serial: A, tags: [flagship, pixel]}\n"
    text += "  p6a: {serial: B, tags: pixel}\n  s24: {serial: C, tags: flagship}"
    project.write("devices.yaml", text)
    return phonerack.Rack()


@pytest.mark.parametrize(
    ("selector", "names"),
    [
        ("all", ["p8", "p6a", "s24"]),
        ("android", ["p8", "p6a", "s24"]),
        ("flagship+pixel", ["p8"]),
        ("host, B", ["p6a", "host"]),
        ("pixel,flagship+s24", ["p8", "p6a", "s24"]),
    ],
)
def test_selectors(listed, selector, names):
    assert listed.select(selector) == names


@pytest.mark.parametrize(
    ("selector", "message"),
    [
        ("", "empty"),
        ("p8,", "empty"),
        ("flagshp", "Did you mean 'flagship'?"),
        ("host,p6a+flagship", "finds no device"),
    ],
)
def test_a_selector_never_quietly_means_nothing(listed, selector, message):
    assert message in refusal(listed.select, selector)


def test_the_flag_overrides_the_variable_only_for_its_own_kind_of_device(project, monkeypatch):
    monkeypatch.setenv("PHONERACK_RUNTIME", "aar=1.20.0,python=python3")
    assert default_runtime(["python=./py"]) == Runtime(aar="1.20.0", python=str(project.dir / "py"))
    assert default_runtime(["apk=r,1.apk"]) == Runtime(apk=str(project.dir / "r,1.apk"), python="python3")


TREES = st.recursive(
    st.text(max_size=8),
    lambda inner: st.lists(inner) | st.dictionaries(st.text("abc", max_size=3), inner),
    max_leaves=8,
)


@given(st.dictionaries(st.text("abc", min_size=1), TREES), st.booleans())
def test_any_tree_of_text_is_read_back(tmp_path_factory, tree, as_json):
    path = tmp_path_factory.mktemp("yaml") / "a.yaml"
    text = (
        json.dumps(tree, ensure_ascii=False)
        if as_json and str(tree).isascii() and "\\x" not in str(tree)
        else yaml.safe_dump(tree)
    )
    path.write_text(text, encoding="utf-8")
    assert read_yaml(path)[0] == tree


@given(
    st.lists(
        st.sampled_from(["model", "max", "cases", "shapes", "a", "1", ": ", "\n", "  ", *"[]{},&*!-'\"?<<"]),
        max_size=25,
    )
)
def test_any_text_gives_cases_or_a_message_with_the_file(tmp_path_factory, pieces):
    path = tmp_path_factory.mktemp("yaml") / "a.slo.yaml"
    path.write_text("".join(pieces))
    try:
        said = load_cases(path)[0].origin.name
    except phonerack.HarnessError as error:
        said = str(error)
    assert said.startswith(str(path))
