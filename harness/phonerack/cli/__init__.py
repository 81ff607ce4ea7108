"""The `phonerack` command: its arguments.

The command NAME is the function `run_NAME`, in the module of that name unless it shares one. Only that module is
imported, so that `--help` and the light commands start quickly.
"""

from __future__ import annotations

import argparse
import importlib
import importlib.metadata
import io
import sys
from collections.abc import Callable, Sequence

from phonerack.cli.common import say
from phonerack.errors import HarnessError, InputError, as_harness_error
from phonerack.support.signals import interruptible

_SHARED_MODULES = {"report": "results", "export": "results"}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="phonerack",
        description="Gate ML models on Android phones. Tests are run with pytest --devices.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=importlib.metadata.version("pytest-phonerack"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, text: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=text, description=text, allow_abbrev=False)

    devices = command("devices", "list every device, its health and what to fix")
    devices.add_argument("--json", action="store_true", help="print JSON")
    devices.add_argument(
        "--clean", action="store_true", help="first remove all runners and files that runs put on them"
    )

    devices.add_argument(
        "--check", action="store_true", help="exit 1 if a device that tests use is missing or not ready"
    )
    devices.add_argument("--devices", metavar="SEL", help="only these. Default: every device")

    doctor = command("doctor", "try everything that tests need of each device, and say what to fix")
    doctor.add_argument("--json", action="store_true", help="print JSON")
    doctor.add_argument("-o", "--output", metavar="FILE.zip", help="save the devices' raw answers, for a bug report")

    build = command("build-runner", "build the signed runner APK")
    build.add_argument("--aar", metavar="X", help="ONNX Runtime's version, or the path of an AAR")
    build.add_argument(
        "--plugin", action="append", default=[], metavar="X", help="add a provider's AAR: a path, or group:name:version"
    )
    build.add_argument(
        "--litert", nargs="*", metavar="X", help="build the runner for .tflite models, from a version or from AARs"
    )
    build.add_argument("--qnn", action="store_true", help="add Qualcomm's QNN, which has a licence of its own")
    build.add_argument("-o", "--output", metavar="FILE", help="copy the APK here")

    init = command("init", "write a commented starter SLO file")
    init.add_argument("-o", "--output", metavar="FILE", help="default: NAME.slo.yaml in the current directory")

    bench = command("bench", "measure every provider and print the ranking")
    bench.add_argument(
        "--shape",
        action="append",
        default=[],
        metavar="NAME=SIZE",
        help="a free dimension's size, or an input's shape as 1x3x224x224",
    )
    bench.add_argument(
        "--value", action="append", default=[], metavar="NAME=VALUE", help="an input's constant, as 16000 or [1,2]"
    )
    bench.add_argument("--threads", metavar="N", help="default: the runtime's")
    bench.add_argument("--json", action="store_true", help="print JSON")

    tune = command("tune", "find the best settings that pass an SLO file, for each device")
    tune.add_argument("file", metavar="SLO_FILE")
    tune.add_argument(
        "--try",
        dest="tries",
        action="extend",
        nargs="+",
        required=True,
        metavar="KEY=A,B",
        help="values of a key such as model, providers, threads, session_config.NAME or env.NAME",
    )
    tune.add_argument("--case", metavar="NAME", help="needed if the file has several")
    tune.add_argument("--for", dest="metric", help="default: latency_p50_ms for a model, and else its main metric")
    tune.add_argument("-o", "--output", metavar="FILE", help="write the choices as JSON")
    tune.add_argument("--write", action="store_true", help="put the setting that wins on every device into SLO_FILE")
    for measuring in bench, tune:
        measuring.add_argument(
            "--allow", action="append", default=[], metavar="ID", help="waive a doubt or a readiness problem"
        )

    actions = command("history", "show, accept, export and prune a history, or forget a device").add_subparsers(
        dest="action", required=True
    )
    show = actions.add_parser("show", help="one test's trend, or the latest night of several")
    accept = actions.add_parser("accept", help="accept the tests' latest nights")
    export = actions.add_parser("export", help="print every night as a line of JSON")
    prune = actions.add_parser("prune", help="remove old nights, and files that no accepted side needs")
    forget = actions.add_parser("forget", help="stop expecting a device, and keep its nights")
    forget.add_argument("--device", required=True, metavar="NAME", help="its exact name in the history")
    for action in show, accept, export, prune, forget:
        action.add_argument("folder", metavar="DIR", help="as given to --slo-history")
    for action in show, accept, export:
        action.add_argument("test", nargs="?", default="", metavar="TEST", help="a test's id, or a part of it")
    accept.add_argument("--reason", metavar="TEXT", help="why, for the history to keep")
    show.add_argument("--metric", help="default: the tests' main one, such as latency_p50_ms")
    view = show.add_mutually_exclusive_group()
    view.add_argument("--devices", action="store_true", help="each device's nights, errors, retries, waits and scatter")
    view.add_argument("--steps", action="store_true", help="each lasting change of level")
    show.add_argument("--json", action="store_true", help="print --devices or --steps as JSON")
    show.add_argument("--last", type=int, default=30, metavar="N", help="nights to show. Default: 30")
    prune.add_argument("--keep-days", type=int, required=True, metavar="N")

    report = command("report", "write one page over all the nights of a history, or a run's reports again")
    report.add_argument("folder", metavar="DIR", help="the one given to --slo-history, or a run's folder")
    report.add_argument("-o", "--output", metavar="FILE", help="for a history. Default: report.html in its folder")
    report.add_argument("--since", metavar="DATE", help="for a history: leave out the nights before, as in 2026-12-01")

    limits = command("limits", "turn a run or a history into limits for latency and memory")
    limits.add_argument("folder", metavar="DIR", help="a run's folder, or the one given to --slo-history")
    limits.add_argument("--headroom", metavar="PERCENT", help="default: 20. It is raised to what the scatter needs")
    limits.add_argument("--write", action="store_true", help="tighten each case of the SLO files to its worst device")

    dashboard = command("export", "print a run or a history for a spreadsheet or a dashboard")
    dashboard.add_argument("folder", metavar="DIR", help="a run's folder, or the one given to --slo-history")
    dashboard.add_argument("--format", required=True, choices=("csv", "github-benchmark", "openmetrics"))

    schema = command("schema", "print a JSON Schema, with which an editor completes and checks keys")
    schema.add_argument("kind", choices=("slo", "devices"), help="for SLO files, or for devices.yaml")

    inspect = command("inspect", "show what is in a model or an AAR, and what will go wrong on a phone")
    inspect.add_argument("--json", action="store_true", help="print JSON")
    inspect.add_argument("--aar", metavar="X", help="the phones' ONNX Runtime: a version, or the path of an AAR")
    inspect.add_argument("--ops-config", metavar="FILE", help="a reduced build's config, to check the model against")

    _add_edits(command("model", "write a changed copy of a model"))

    for taking_model in init, bench, inspect:
        taking_model.add_argument(
            "model", metavar="MODEL", help="an .onnx, .ort, .tflite or .gguf file, or hf://org/repo/path"
        )
        taking_model.add_argument(
            "--signature", metavar="KEY", help="of a .tflite model. Default: its first subgraph's"
        )
    for selecting in doctor, bench, tune:
        selecting.add_argument("--devices", metavar="SEL", help="default: all, or host if that finds nothing")
    for using_devices in devices, doctor, bench, tune:
        using_devices.add_argument("--devices-file", metavar="PATH", help="default: the nearest devices.yaml")
    return parser


def _add_edits(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="EDIT")

    def edit(name: str, text: str, takes_many: bool = False) -> Callable[..., object]:
        action = actions.add_parser(name, help=text, description=text, allow_abbrev=False)
        if takes_many:
            action.add_argument("model", nargs="+", metavar="PATH", help="models, SLO files, or folders of SLO files")
        else:
            action.add_argument("model", metavar="MODEL", help="an .onnx file, or hf://org/repo/path")
        action.add_argument("-o", "--output", required=True, metavar="FILE", help="never one of the inputs")
        return action.add_argument

    edit("keep-outputs", "keep only these outputs, and the nodes that they need")("names", nargs="+", metavar="NAME")
    edit("promote", "make intermediate tensors outputs too")("names", nargs="+", metavar="NAME")
    edit("store-arrays", "add arrays as constant outputs")("arrays", metavar="ARRAYS.npz")
    edit("strip-arrays", "remove these constant outputs, or all")("names", nargs="*", metavar="NAME")
    edit("fix-dimensions", "give free dimensions a size")(
        "shapes", nargs="+", metavar="NAME=SIZE", help="a dimension's size, or an input's shape as 1x3x224x224"
    )
    edit("quantise", "quantise to 8 bits")(
        "--calibration", nargs="+", default=[], metavar="INPUTS.npz", help="real inputs. Without them it is dynamic"
    )
    edit("to-ort", "convert to the .ort format")(
        "--for-accelerators", action="store_true", help="leave out the fusions that only the CPU provider can run"
    )
    edit("required-ops", "write the operator config for a reduced build of the runtime", takes_many=True)(
        "--types", action="store_true", help="add each operator's types, for --enable_reduced_operator_type_support"
    )


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    args = _parser().parse_args(argv)
    try:
        with interruptible():
            name = args.command.replace("-", "_")
            module = importlib.import_module(f"phonerack.cli.{_SHARED_MODULES.get(name, name)}")
            return int(getattr(module, f"run_{name}")(args))
    except Exception as error:
        message = str(as_harness_error(error))
        say(f"phonerack: {message if isinstance(error, HarnessError) else ' '.join(message.split())}")
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        return 130
