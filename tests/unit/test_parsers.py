"""One short, synthetic dump for each trap in what phones print."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from phonerack.devices.android.adb import AdbEntry, parse_devices
from phonerack.devices.android.dumps import parse_battery, parse_getprop, parse_thermal
from phonerack.devices.android.install import parse_install
from phonerack.devices.android.instrument import diagnose, parse_crash_log, parse_exit_info, parse_instrumentation
from phonerack.devices.state import Battery, Thermal, parse_cpuinfo

BATTERY = "Current Battery Service state:\n"
LIVE = "Thermal Status: 2\nCached temperatures:\n{cached}\nHAL Ready: true\nCurrent temperatures from HAL:\n{live}\n"


def sensor(celsius, number, name):
    return f"\tTemperature{{mValue={celsius}, mType={number}, mName={name}, mStatus=0}}\n"


def test_battery_keys_match_whole_and_only_in_the_standard_block():
    text = f"Vendor state:\n  level: 1\n{BATTERY}  Max charging voltage: 5000000\n  pad level: -1\n  level: 120\n"
    text += "  scale: 200\n  voltage: 3900\n  temperature: -52\n  Wireless powered: true\n  status: 4\n  level: 7\n"
    assert parse_battery(text.replace("\n", "\r\n")) == Battery(60, -5.2, 3.9, "wireless", "not-charging")


def test_placeholder_battery_values_are_unknown():
    assert parse_battery(BATTERY + "  level: 50\n  voltage: 3\n  temperature: 0\n  Charge counter: 4\n") == Battery(50)
    assert parse_battery(BATTERY + "  present: false\n  level: 0\n  temperature: 250\n") == Battery()
    assert parse_battery("Can't find service: battery") == Battery()


def test_frozen_battery_is_marked():
    assert parse_battery(BATTERY + "  (UPDATES STOPPED -- use 'reset' to restart)\n  level: 9\n").is_faked


def test_only_live_temperatures_count():
    live = sensor(41.5, 0, "BIG") + sensor(38.0, 0, "little core") + sensor(9000.0, 7, "ocp") + sensor(0.0, 3, "skin")
    assert parse_thermal(LIVE.format(cached=sensor(86.0, 0, "BIG"), live=live)) == Thermal(2, None, 41.5)


def test_samsung_sensors_go_by_name():
    live = sensor(24.0, 3, "TYPE_BATTERY") + sensor(31.0, 4, "TYPE_SKIN") + sensor(-99.9, 1, "TYPE_CPU")
    assert parse_thermal(LIVE.format(cached="", live=live)) == Thermal(2, 31.0, None, 24.0)


def test_status_is_unknown_without_a_thermal_hal():
    assert parse_thermal("Thermal Status: 0\nHAL Ready: false\n") == Thermal()


def test_cpu_features_are_whole_words_that_every_core_has():
    text = "Processor\t: AArch64\nprocessor\t: 0\nFeatures\t: fp svebf16 i8mm\nprocessor\t: 1\nFeatures\t: fp svebf16\n"
    assert (parse_cpuinfo(text).cores, parse_cpuinfo(text).features) == (2, ("fp", "svebf16"))


def test_phones_that_cannot_be_used_are_listed():
    text = (
        "* daemon started successfully\nList of devices attached\n"
        "adb-X (2)._adb-tls-connect._tcp device product:a model:b device:c transport_id:4\n"
        "ABC                    no permissions (no device rule); see [the manual] usb:1-2\n"
        "(no serial number)     unauthorized usb:3-1 transport_id:5\nemulator-5554\toffline\n"
    )
    assert parse_devices(text) == [
        AdbEntry("adb-X (2)._adb-tls-connect._tcp", "device", 4),
        AdbEntry("ABC", "no permissions", None, "1-2"),
        AdbEntry("(no serial number)", "unauthorized", 5, "3-1"),
        AdbEntry("emulator-5554", "offline"),
    ]


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        ("INSTRUMENTATION_RESULT: stream=\nOK\nstray\nINSTRUMENTATION_CODE: -1\n", "finished"),
        ("INSTRUMENTATION_RESULT: shortMsg=Process crashed.\r\nINSTRUMENTATION_CODE: 0\r\n", "crashed"),
        ("INSTRUMENTATION_STATUS: id=ActivityManagerService\nINSTRUMENTATION_STATUS_CODE: -1\n", "not_started"),
        ("android.util.AndroidException: INSTRUMENTATION_FAILED: a/b\n", "not_started"),
        ("onError: commandError=false message=INSTRUMENTATION_ABORTED: System has crashed.\n", "aborted"),
        ("INSTRUMENTATION_STATUS: a=b\nINSTRUMENTATION_STATUS_CODE: -1\nINSTRUMENTATION_STA", "incomplete"),
        ("", "incomplete"),
    ],
)
def test_how_an_instrumentation_ended(text, outcome):
    assert parse_instrumentation(text).outcome == outcome


@pytest.mark.parametrize(
    ("text", "ok", "code"),
    [
        ("\tpkg: /data/local/tmp/a.apk\r\nSuccess\r\n", True, None),
        ("adb: failed to install Success.apk:", False, None),
        ("Failure [INSTALL_FAILED_X: INSTALL_FAILED_X: why]", False, "INSTALL_FAILED_X"),
        ("Failure [-124: Failed parse]", False, "-124"),
        ("java.io.IOException: but not enough space", False, "INSTALL_FAILED_INSUFFICIENT_STORAGE"),
    ],
)
def test_install_outcomes(text, ok, code):
    assert (parse_install(text).ok, parse_install(text).code) == (ok, code)


def tombstone(pid, name):
    return (
        f"01-01 00:00:00.000 {pid} {pid} F libc    : Fatal signal 4 ({name}), code 1 in tid 9 (t), pid {pid} (p)\n"
        "01-01 00:00:00.100 77 77 F DEBUG   : *** *** *** *** ***\n"
        f"01-01 00:00:00.100 77 77 F DEBUG   : pid: {pid}, tid: 9, name: t  >>> p <<<\n"
        f"01-01 00:00:00.100 77 77 F DEBUG   :   #00 pc 01ab  /data/app/x/base.apk!lib{pid}.so (offset 0x1)\n"
    )


def test_only_our_own_crash_is_blamed_on_us():
    log = tombstone(10, "SIGSEGV") + tombstone(11, "SIGILL") + tombstone(12, "SIGBUS")
    assert diagnose(11, "pkg", "Process crashed.", log, "", "").summary == "SIGILL in lib11.so"
    assert diagnose(13, "pkg", "Process crashed.", log, "", "").kind == "unknown"


@pytest.mark.parametrize(
    ("reason", "kind"), [(3, "low-memory"), (4, "java"), (5, "native"), (6, "hang"), (10, "stopped")]
)
def test_exit_records_are_matched_by_pid(reason, kind):
    dump = "timestamp=x pid=8 realUid=1\n process=p reason=1 (EXIT) subreason=3 (X) status=0\n"
    dump += f"timestamp=x pid=9 realUid=1\n process=p reason={reason} (APP CRASH(NATIVE)) subreason=0 (Y) status=11\n"
    assert diagnose(9, "pkg", "Process crashed.", "", dump, "").kind == kind


def test_old_phones_show_a_low_memory_kill_only_in_their_log():
    log = "01-01 00:00:00.000 1 1 I lowmemorykiller: Kill 'pkg' (42), uid 10001\n"
    assert diagnose(42, "pkg", "Process crashed.", "", "", log).kind == "low-memory"
    assert diagnose(43, "pkg", "Process crashed.", "", "", log).kind == "unknown"


NAMES = st.from_regex(r"[a-z][a-z._]{0,12}", fullmatch=True)
LINES = st.text("ab =:,{}\"'", max_size=12)
VALUES = st.lists(LINES, min_size=1, max_size=3).map("\n".join)


@given(st.dictionaries(NAMES, VALUES))
def test_properties_survive_line_breaks(properties):
    assert parse_getprop("".join(f"[{key}]: [{value}]\n" for key, value in properties.items())) == properties


@given(st.lists(st.tuples(st.integers(-9, 9), st.dictionaries(NAMES, VALUES))))
def test_status_blocks_survive_line_breaks(blocks):
    text = "".join(
        "".join(f"INSTRUMENTATION_STATUS: {key}={value}\n" for key, value in values.items())
        + f"INSTRUMENTATION_STATUS_CODE: {code}\n"
        for code, values in blocks
    )
    assert parse_instrumentation(text).statuses == blocks


PIECES = st.sampled_from(
    [
        *(BATTERY, "level: ", "scale: ", "voltage: ", "Thermal Status: ", "Current temperatures from HAL:"),
        *("Temperature{mValue=", ", mType=", ", mName=", ", mStatus", "INSTRUMENTATION_STATUS: ", "Failure ["),
        *("INSTRUMENTATION_CODE: ", "Fatal signal ", "pid=", "pid: ", " device", "Features:", "[a]: ["),
        *("0", "-", ".", "7", " ", "\n", "\r", "²"),
    ]
)


@given(st.lists(PIECES, max_size=40).map("".join))
def test_garbled_output_is_never_a_success_nor_an_exception(text):
    for parse in parse_getprop, parse_thermal, parse_devices, parse_cpuinfo, parse_crash_log, parse_exit_info:
        parse(text)
    assert not parse_install(text).ok
    assert parse_battery(text).plugged is None
    assert parse_instrumentation(text).outcome != "crashed"
