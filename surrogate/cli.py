"""The ``mcgpu-surrogate`` command."""

import argparse
import sys
from collections.abc import Sequence

from mcgpu import __version__
from mcgpu.errors import run_command

LIGHTNING = {
    "fit": "train on a campaign: fit [--config paper|FILE.yaml] --data.store STORE.zarr",
    "validate": "measure a checkpoint on the validation cases",
    "test": "measure a checkpoint on the test cases: test --ckpt_path FILE --data.store STORE.zarr",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if words and words[0] in LIGHTNING:
        return run_command("mcgpu-surrogate", lambda: _lightning(words))
    arguments = _parser().parse_args(words)
    return run_command("mcgpu-surrogate", lambda: arguments.run(arguments))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="mcgpu-surrogate", description="Train networks that stand in for Monte Carlo."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, text in LIGHTNING.items():
        commands.add_parser(name, help=text)

    export = commands.add_parser("export", help="write a checkpoint's network to a model file")
    export.add_argument("checkpoint")
    export.add_argument("model", help="the file to write, such as model.npz")
    export.add_argument(
        "--reference",
        metavar="STORE.zarr",
        help="independent direct runs to measure its accuracy on",
    )
    export.add_argument("--overwrite", action="store_true", help="replace an existing file")
    export.set_defaults(run=_export)

    show = commands.add_parser("show", help="print a model's domain and accuracy")
    show.add_argument("model", nargs="?", help="a model file (default: the shipped one)")
    show.add_argument("--reference", metavar="STORE.zarr", help="measure it on these cases instead")
    show.set_defaults(run=_show)
    return parser


def _lightning(words: list[str]) -> None:
    from surrogate.training.commands import run

    run(words)


def _export(arguments: argparse.Namespace) -> None:
    from surrogate.network.files import save
    from surrogate.training.module import read_checkpoint

    network = read_checkpoint(arguments.checkpoint)
    if arguments.reference:
        network = network.check(arguments.reference)
    save(network, arguments.model, arguments.overwrite)
    print(f"{network}\nWrote {arguments.model}")


def _show(arguments: argparse.Namespace) -> None:
    from surrogate.network.files import load

    network = load(arguments.model)
    print(network.check(arguments.reference) if arguments.reference else network)


if __name__ == "__main__":
    sys.exit(main())
