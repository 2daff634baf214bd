"""The commands that cli.py lists, and the options that several of their files share."""

import argparse


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 up")
    return int(text)


def add_formulas_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--formulas",
        metavar="FILE",
        action="append",
        default=[],
        help="add the metrics of your own formula file; may be repeated",
    )
