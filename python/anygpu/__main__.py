"""`python -m anygpu`: lists the devices, or explains why a GPU is not being used."""

import argparse
import json
import os
import sys
from datetime import timedelta

from . import _core, devices


def doctor(options: argparse.Namespace) -> str:
    # With -P, no file in the working directory can stand in for a module.
    child = ["-P", "-m", "anygpu", "probe"]
    report = _core.Report(sys.executable, child, timedelta(seconds=options.timeout))
    if options.json:
        return json.dumps(report.data(), indent=2)
    return report.page(sys.stdout.isatty() and not os.environ.get("NO_COLOR"))


def list_devices(options: argparse.Namespace) -> str:
    if options.json:
        return json.dumps(_core.devices(), indent=2)
    lines = []
    for rank, device in enumerate(devices()):
        notes = [device.kind, *([f"hidden by {device.hidden}"] if device.hidden else [])]
        lines.append(f"{rank}  {device.name} ({', '.join(notes)}): {', '.join(device.routes)}")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m anygpu", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="{doctor,devices}")
    command = commands.add_parser("doctor", help="test every route, and explain what is missing")
    command.add_argument("--json", action="store_true", help="print JSON")
    command.add_argument(
        "--timeout",
        type=int,
        default=30,
        choices=range(1, 2**16),
        metavar="SECONDS",
        help="how long to wait for a driver",
    )
    command.set_defaults(run=doctor)
    command = commands.add_parser("devices", help="list the devices, best first")
    command.add_argument("--json", action="store_true", help="print JSON")
    command.set_defaults(run=list_devices)
    # The doctor asks each driver in a process of its own.
    command = commands.add_parser("probe")
    command.add_argument("api", type=int)
    command.add_argument("route", type=int, nargs="?")
    command.set_defaults(run=lambda options: _core.answer_probe(options.api, options.route))
    options = parser.parse_args()
    print(options.run(options))


if __name__ == "__main__":
    main()
