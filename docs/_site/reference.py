"""MkDocs hooks that make the reference: a page for each public namespace, and one for the commands."""

import importlib
import inspect
import json
import re
import runpy
import textwrap
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import griffe
import typer
from mkdocs.plugins import event_priority
from mkdocs.structure.files import File

from misspec.cli import app

# The same list of names that the tests hold to the promise of compatibility.
surface = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "tests" / "surface.py")))
OF_PYTORCH = {"extra_repr", "training"}
NAMES = defaultdict(dict)
for _namespace, _name, _member in surface.public_names():
    NAMES[_namespace][_name] = _member


def linked(text, namespace):
    """Make a link of each public name that stands between single backticks."""

    def link(match):
        for path in (f"{namespace}.{match[1]}", f"misspec.{match[1]}", match[1]):
            home, _, name = path.rpartition(".")
            if name in NAMES.get(home, ()):
                return f"[{match[0]}][{path}]"
        return match[0]

    return re.sub(r"(?<![`\[])`([\w.]+)`(?![`\]])", link, text)


class ForReaders(griffe.Extension):
    """Hide private arguments, and link the public names in docstrings."""

    def on_object(self, *, obj, **_):
        if obj.is_function:
            obj.parameters = griffe.Parameters(*(each for each in obj.parameters if not each.name.startswith("_")))
        if obj.docstring:
            namespace = max((name for name in NAMES if obj.path.startswith(f"{name}.")), key=len, default="misspec")
            # A sentence under Returns would be read as the name of a type; a lone colon stands for the annotation.
            sentence = re.compile(r"^(Returns\n-+\n)(An? .*(?:\n.+)*)", re.MULTILINE)
            text = sentence.sub(lambda found: f"{found[1]}:\n{textwrap.indent(found[2], '    ')}", obj.docstring.value)
            obj.docstring.value = linked(text, namespace)


def namespace_page(namespace):
    blocks = [f"# {namespace}", linked(inspect.getdoc(importlib.import_module(namespace)), namespace)]
    for name, member in sorted(NAMES[namespace].items(), key=lambda item: (inspect.isclass(item[1]), item[0].lower())):
        options = class_options(name, member) if inspect.isclass(member) else {}
        blocks.append(f"::: {namespace}.{name}\n    options: {json.dumps(options)}")
    return "\n\n".join(blocks)


def class_options(name, cls):
    """An entry for each public member that is not explained above it, and a constructor only if it is public."""
    built = name in surface.BUILT_BY_USERS
    above = {*re.findall(r"\w+", inspect.getdoc(cls) or ""), *(inspect.signature(cls).parameters if built else ())}

    def needs_entry(part):
        member = inspect.getattr_static(cls, part, None)
        has_own_text = hasattr(member, "__get__") and member.__doc__
        return not part.startswith("_") and part not in OF_PYTORCH and (has_own_text or part not in above)

    members = sorted(filter(needs_entry, surface.PROMISED_ALONE.get(name) or dict(surface.members(cls))))
    return {"members": members or False, "merge_init_into_class": built}


def commands_page():
    blocks = ["# Commands", "This page is made from the text that `misspec COMMAND --help` prints."]
    for name, command in typer.main.get_command(app).commands.items():
        context = command.context_class(command, info_name=f"misspec {name}")
        blocks += [f"## misspec {name}", f"```console\n{command.get_usage(context).removeprefix('Usage: ')}\n```"]
        for paragraph in inspect.cleandoc(command.help).split("\n\n"):
            verbatim = paragraph.startswith("\b")
            blocks.append(f"```text{paragraph[1:]}\n```" if verbatim else escaped(paragraph))
        records = filter(None, (parameter.get_help_record(context) for parameter in command.params))
        rows = [f"| <code>{escaped(option)}</code> | {escaped(text)} |" for option, text in records]
        blocks.append("\n".join(["| Argument or option | Meaning |", "| --- | --- |", *rows]))
    return "\n\n".join(blocks)


def escaped(text):
    return re.sub(r"[*_|\[\]<>&`]", lambda match: f"&#{ord(match[0])};", text)


PAGES = {f"reference/python/{namespace}.md": namespace for namespace in NAMES}


@event_priority(100)
def on_config(config):
    reference = next(part["Reference"] for part in config.nav if "Reference" in part)
    reference.append({"Python, name by name": [{namespace: path} for path, namespace in PAGES.items()]})
    config.plugins["mkdocstrings"].config.handlers["python"]["options"]["extensions"] = [f"{__file__}:ForReaders"]


def on_files(files, config):
    files.append(File.generated(config, "reference/commands.md", content=commands_page()))
    for path, namespace in PAGES.items():
        files.append(File.generated(config, path, content=namespace_page(namespace)))


def on_page_markdown(markdown, page, **_):
    """In the index of the API, each name leads to its entry."""
    if page.file.src_uri != "reference/api.md":
        return markdown
    section = r"^(## `([\w.]+)`\n)(.*?)(?=^## |\Z)"
    return re.sub(section, lambda match: match[1] + linked(match[3], match[2]), markdown, flags=re.DOTALL | re.M)
