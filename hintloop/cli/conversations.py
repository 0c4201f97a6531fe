"""`hintloop conversations`."""

from argparse import ArgumentParser, Namespace

from hintloop import delete_conversation, export_conversation, list_conversations
from hintloop.cli.output import ExitCode, warn, write


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--project-dir", metavar="DIR", default=".", help="list this project's")
    action = parser.add_mutually_exclusive_group().add_argument
    action("--all", action="store_true", help="list those of every project")
    action("--export", metavar="ID", help="print one as Markdown")
    action("--delete", metavar="ID")


def main(args: Namespace) -> int:
    if args.export:
        write(export_conversation(args.export).rstrip())
    elif args.delete:
        delete_conversation(args.delete)
    elif found := list_conversations(None if args.all else args.project_dir):
        for info in found:
            where = f"  ({info.root})" if args.all else ""
            write(f"{info.id}  {info.updated.astimezone():%Y-%m-%d %H:%M}  {info.title}{where}")
    else:
        warn("No conversations yet." if args.all else "None in this project. Try --all.")
    return ExitCode.DONE
