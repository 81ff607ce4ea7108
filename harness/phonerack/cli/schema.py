"""`phonerack schema`"""

from argparse import Namespace

from phonerack.cli.common import show
from phonerack.spec.json_schema import schema_text


def run(args: Namespace) -> int:
    show(schema_text(args.kind))
    return 0
