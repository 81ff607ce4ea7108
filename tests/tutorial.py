"""Reads the tutorial or a guide, and follows it in one shell as a reader would.

A `console` block has commands after `$ `, each with its output below it. Any other block is a file, which the
sentence before it names. A command must exit 0, unless the next one is `echo $?`, which then shows its status.
"""

import re
import shlex
import textwrap
from dataclasses import dataclass
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
LEFT_OUT = "..."
SHOW_STATUS = "echo $?"
_END = "end of a step, with status"


@dataclass(frozen=True)
class Step:
    section: int
    command: str
    shown: str = ""


def read_steps():
    sections = re.findall(r"^## (\d+)\. (.*?)(?=^## )", (DOCS / "tutorial.md").read_text(), re.M | re.S)
    return [step for number, text in sections for step in _steps_in(text, int(number))]


def read_guide(page, heading, instead=None):
    """A guide runs from its heading to the next. `instead` maps its examples, such as a serial, to the reader's own."""
    (text,) = re.findall(rf"^#+ {re.escape(heading)}(\n.*?)(?=\n\n#+ |\Z)", (DOCS / page).read_text(), re.M | re.S)
    for example, own in (instead or {}).items():
        assert example in text, f"'{heading}' does not have '{example}'"
        text = text.replace(example, own)
    steps = _steps_in(text)
    assert steps, f"'{heading}' has nothing to do"
    return steps


def _steps_in(text, section=0):
    steps = []
    for sentence, _, language, indented in re.findall(r"([^\n]*)\n\n( *)```(\w+)\n(.*?)^\2```$", text, re.M | re.S):
        block = textwrap.dedent(indented)
        if language == "console":
            for part in re.split(r"^\$ ", block, flags=re.M)[1:]:
                command, _, shown = part.partition("\n")
                steps.append(Step(section, command, shown))
        else:
            (name,) = re.findall(r"[Ss]ave (?:it|this) as `(.+)`:$", sentence)
            steps.append(Step(section, f"printf %s {shlex.quote(block)} > {name}"))
    return steps


def run(project, steps, env):
    """Returns each step's exit status and output."""
    # The subshell hands the step's status on to a following `echo $?`.
    ending = f'status=$?; echo "{_END} $status"; (exit $status)'
    script = "exec 2>&1\n" + "".join(f"{step.command}\n{ending}\n" for step in steps)
    output = project.run("bash", "-c", script, env=env, timeout_s=1800).stdout
    return [(int(status), text) for text, status in re.findall(rf"(.*?){_END} (\d+)\n", output, re.S)]


def follow(project, steps, env):
    """Runs the steps, and checks each one's status and output."""
    outcomes = run(project, steps, env)
    for step, following, (status, output) in zip(steps, [*steps[1:], None], outcomes, strict=True):
        wanted = int(following.shown) if following and following.command == SHOW_STATUS else 0
        assert status == wanted, f"`{step.command}` exited {status}:\n{output}"
        missing = missing_lines(step.shown, output)
        assert not missing, f"`{step.command}` did not print {missing}:\n{output}"


def missing_lines(shown, output):
    """The shown lines that the output lacks. Figures and the widths of columns may differ."""
    printed = [_stable(line) for line in output.splitlines()]
    missing = []
    for line in shown.splitlines():
        pattern = ".*".join(re.escape(_stable(part)) for part in line.split(LEFT_OUT))
        if pattern and not any(re.fullmatch(pattern, other) for other in printed):
            missing.append(line)
    return missing


def _stable(line):
    """Digits in a name, such as latency_p90_ms, are kept."""
    line = re.sub(r"\d{4}-\d\d-\d\dT[\d-]+Z", "TIME", line)
    line = re.sub(r" \(\d+:\d\d:\d\d\)", "", line)  # pytest adds this to a time of over a minute
    line = re.sub(r"\bconv\d+", "conv", line)  # the layers are alike, so any may be the slowest
    line = re.sub(r"[-+]?(?<![\w.])\d+([.,]\d+)*", "N", line)
    line = re.sub(r"\bN %", "N", line)
    return re.sub(r"([-=_])\1+", r"\1", " ".join(line.split()))
