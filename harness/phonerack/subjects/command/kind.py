"""A program as a kind of subject."""

from __future__ import annotations

import contextlib
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from phonerack.errors import InputError, suggest
from phonerack.history.sides import Description, StoredFiles
from phonerack.interfaces.kind import Check, ComparingCheck, DeviceTest, Draft, Kind, Subject
from phonerack.measure.launch import Launch, Plan
from phonerack.measure.launcher import Launcher, LeasedDevice
from phonerack.measure.series import Series
from phonerack.spec.abis import VARIABLE
from phonerack.spec.policy import Effort
from phonerack.spec.runtime import Runtime
from phonerack.spec.slo import Case
from phonerack.spec.yaml_file import Origin
from phonerack.subjects.command.builds import Builds, changes_text, found_for_abis, require_machine, tree_of
from phonerack.subjects.command.keys import GOOGLE_BENCHMARK, CommandKeys, expressions
from phonerack.subjects.command.programs import NO_MEMORY, Programs
from phonerack.subjects.command.readers import Readout, read_google_benchmark, read_patterns
from phonerack.subjects.command.script import Invocation
from phonerack.subjects.command.staging import placed
from phonerack.support.cache import digest
from phonerack.support.json_type import Json
from phonerack.support.paths import absolute, project_root
from phonerack.support.progress import Progress

NOT_AN_APP = (
    "it was started by adb's shell, and Android does not schedule such a process as it does the app in front, so an"
    " app may see other times"
)


@dataclass(frozen=True)
class Command(Subject):
    settings: Json
    """Its `command`, `env` and `read`. The last is a word, or a regular expression for each metric."""
    builds: Builds
    origin: Origin
    is_old_side: bool = False
    provider = ""

    @property
    def name(self) -> str:
        return str(self.settings["command"][0])

    @property
    def sha256(self) -> str:
        return digest(self.settings["command"], Description({}, self.builds.paths).digests)

    def describe(self, device_kind: str) -> Description:
        return Description(self.settings, self.builds.for_kind(device_kind))

    def details(self) -> Json:
        return {**super().details(), "command": self.settings["command"], "work_sha256": digest(self.settings)}


class CommandLauncher(Launcher):
    def __init__(self, command: Command, leased: LeasedDevice, effort: Effort) -> None:
        super().__init__(leased, effort, posixpath.basename(command.name))
        device, where, (first, *arguments) = leased.device, command.origin.where("command"), command.settings["command"]
        self.command, self.tree = command, command.builds.tree_for(device, command.origin.where("files"))
        if (program := posixpath.normpath(first)) in self.tree:
            require_machine(self.tree[program], program, device, where)
            first = f"./{program}"  # a bare name would be looked for on PATH
        variable = "BENCHMARK_OUT" if command.settings["read"] == GOOGLE_BENCHMARK else None
        entries = placed(self.tree, program, leased.files)
        self._invocation = Invocation([first, *arguments], command.settings["env"], entries, variable)
        self._programs = Programs(device, where, effort.timeout_s, leased.launched)
        self.why_missing["peak_memory_mb"] = NO_MEMORY

    def launch(self, plan: Plan) -> Launch:
        launch, run = self._programs.timed(self.leased, self._invocation, plan.energy)
        readout, read = Readout(), self.command.settings["read"]
        if read == GOOGLE_BENCHMARK:
            read_google_benchmark(readout, run.result)
        elif read:
            read_patterns(readout, read, run.output)
        for name, value in run.usage.items():
            readout.add(name, [value], is_signed=name == "cpu_ms")  # a kernel may count that in ticks
        return readout.into(launch, self, self.command.is_old_side, run.tail)

    def differences(self, old: Self) -> dict[str, str]:
        before, after = old.command.settings, self.command.settings
        found = {f"'{key}'": f"'{key}' has changed" for key in after if before[key] != after[key]}
        return ({"the program": text} if (text := changes_text(old.tree, self.tree)) else {}) | found


class LenientToOldSides(ComparingCheck[Any, Any]):
    """A change must be able to add a value, or to mend a benchmark that failed."""

    def old_subject(self, old: Any, source: str) -> Any:
        return replace(old, is_old_side=True)


class ShellNote(Check[Any, Any]):
    @contextlib.contextmanager
    def around(self, main: Series) -> Iterator[None]:
        if self.test.target.kind == "android":
            self.draft.notes.append(NOT_AN_APP)
        yield


class CommandKind(Kind[CommandKeys, Command, CommandLauncher]):
    def prepare(self, case: Case[CommandKeys], provider: str, default_runtime: Runtime, progress: Progress) -> Command:
        keys, names, parts = case.keys, set(), []
        for index, text in enumerate(keys.files):
            where, name = case.origin.where("files", index), absolute(text, case.origin.folder).name
            if name in names:
                raise InputError(f"{where}: two entries are named {name}, and one would hide the other. Rename one.")
            names.add(name)
            paths = found_for_abis(case, text, where)
            parts.append({abi: tree_of(path, where, name.replace(VARIABLE, abi)) for abi, path in paths.items()})
        read = expressions(keys.patterns) or keys.read or None
        command = Command(
            {"command": list(keys.command or ()), "env": keys.env, "read": read}, Builds.of(parts), case.origin
        )
        _require_program(command)
        return command

    def restore(self, stored: StoredFiles, origin: Origin) -> Command:
        return Command(stored.side.fields, Builds.restored(stored), origin)

    def set_up(self, subject: Command, leased: LeasedDevice, effort: Effort) -> CommandLauncher:
        return CommandLauncher(subject, leased, effort)

    def checks(self, test: DeviceTest[CommandKeys], subject: Command, draft: Draft) -> Sequence[Check[Any, Any]]:
        if test.sources and not subject.builds.paths:
            draft.notes.append("it has no 'files', so only a change of its keys is compared")
        return [LenientToOldSides(test, draft), ShellNote(test, draft)]


def _require_program(command: Command) -> None:
    """Raises InputError for a program that is not among the files, unless it is the device's own."""
    first, where = command.name, command.origin.where("command")
    known = {name.partition("/")[2] for name in command.builds.paths}
    if posixpath.normpath(first) in known or (command.builds.is_by_abi and not command.builds.abis):
        return
    if " " in first:
        raise InputError(
            f"{where}: no shell reads the command, so give its words as a list: [{', '.join(first.split())}]"
        )
    is_projects = Path(first).is_relative_to(project_root(command.origin.folder)) and Path(first).is_file()
    if ("/" in first and not first.startswith("/")) or (is_projects and not Path(first).is_symlink()):
        hint = suggest(posixpath.basename(first), [f"./{name}" for name in known]) if known else ""
        raise InputError(
            f"{where}: the program runs in a folder that has only its 'files', each under its last name, and {first} is"
            f" not among them. Add it to 'files', and call it ./NAME. {hint}".rstrip()
        )
