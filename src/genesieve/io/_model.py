"""A model as a JSON file of its own."""

import codecs
import json
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

import genesieve
from genesieve._anndata.models import PANEL_TOOLS, SCORE_TOOLS, NamedModel, read_model
from genesieve._docs import shared_arguments
from genesieve._messages import InputError, arg, either, in_python

_KIND, _FORMAT = "genesieve model", 1


@shared_arguments
def write_model(adata: AnnData, path: str | os.PathLike[str], *, key: str | None = None) -> None:
    """Save the model of a panel, of modules or of markers as a small JSON file.

    :func:`~genesieve.tl.predict` and :func:`~genesieve.tl.validate` take its path in place of the
    training data. It holds the names of genes and classes, the settings, weights and means over
    many samples. It holds no name or value of any one sample.

    Parameters
    ----------
    adata
        Holds the result.
    path
        The file to write. One that exists is replaced only if it is a model.
    key
        Where the result is stored. It may be left out if there is one panel, or else one result
        with a model.
    """
    named, path = read_model(adata, key, PANEL_TOOLS + SCORE_TOOLS), Path(path)
    record = named.record
    if record["model"].get("smallest_class") == 1:
        raise InputError(
            "A class has one sample, whose values the model would disclose.",
            f"Leave it out with {arg('groups')}, or merge it with another class.",
        )
    if path.is_dir() or (path.is_file() and path.stat().st_size and not _is_model(path)):
        raise InputError(
            f"{str(path)!r} exists and is no model, so it is not replaced.", "Choose another name."
        )
    content = {
        "kind": _KIND,
        "format": _FORMAT,
        "written_by": f"genesieve {genesieve.__version__}",
        "tool": record["tool"],
        "key": named.key,
        # Settings that are lists may be masks, with an entry for each sample.
        "params": {name: value for name, value in named.params.items() if np.ndim(value) == 0},
        "model": record["model"],
    }
    if record["tool"] in SCORE_TOOLS:
        content["tables"] = {name: value for name, value in record.items() if name not in content}
    text = _as_json(_plain(content)) + "\n"
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        (draft := Path(folder, path.name)).write_text(text, encoding="utf-8")
        draft.replace(path)


def find_model(
    trained: AnnData | str | os.PathLike[str], key: str | None, tools: tuple[str, ...]
) -> NamedModel:
    """Return the model that one of `tools` made, from an AnnData or from a file."""
    if not isinstance(trained, str | os.PathLike):
        return read_model(trained, key, tools)
    named = _read_file(Path(trained))
    if named.record["tool"] not in tools:
        raise InputError(
            f"{str(trained)!r} holds the scores of {named.record['tool']}, not a panel."
        )
    if key not in (None, named.key):
        raise InputError(
            f"{str(trained)!r} holds the model {named.key!r}, not {key!r}.",
            f"Leave out {arg('key')}.",
        )
    return named


def _read_file(path: Path) -> NamedModel:
    name, writer = repr(str(path)), either("gs.write_model", "genesieve select")
    if not _is_model(path):
        raise InputError(
            f"{name} is not a model file.",
            f"Pass the JSON file that {writer} writes.",
            in_python("Or, if it holds the training data, read it first: anndata.read_h5ad(path)."),
        )
    try:
        content = json.loads(path.read_bytes())
        if content["format"] <= _FORMAT:
            record = {name: _restored(each) for name, each in content.get("tables", {}).items()}
            record |= {
                "tool": str(content["tool"]),
                "params": dict(content["params"]),
                "model": content["model"],
            }
            return NamedModel.of(str(content["key"]), record)
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f"{name} is damaged: {problem}.", f"Copy it again, or write it anew with {writer}."
        ) from None
    raise InputError(
        f"{name} has format {content['format']}, but this version of genesieve reads formats up "
        f"to {_FORMAT}.",
        "Upgrade genesieve.",
    )


def _is_model(path: Path) -> bool:
    """Look for the mark near the start, without reading what may be a large file."""
    with path.open("rb") as file:
        start = file.read(2**16)
    return start.lstrip(codecs.BOM_UTF8).lstrip()[:1] == b"{" and _KIND.encode() in start


def _plain(value: Any) -> Any:
    """Turn arrays and tables into what JSON has. A missing number becomes null."""
    if isinstance(value, pd.DataFrame):
        return {"columns": {str(name): _plain(column.tolist()) for name, column in value.items()}}
    if isinstance(value, Mapping):
        return {name: _plain(each) for name, each in value.items()}
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list):
        return [_plain(each) for each in value]
    return (
        None if value is pd.NA or (isinstance(value, float) and not np.isfinite(value)) else value
    )


def _restored(value: Any) -> Any:
    """Undo `_plain` for a table or an array, in types that an AnnData can save."""
    if isinstance(value, dict):
        return pd.DataFrame({name: _restored(column) for name, column in value["columns"].items()})
    if not isinstance(value, list):
        return value
    if any(isinstance(each, str) for each in value):
        return np.array([each or "" for each in value], dtype=object)
    return np.array(value, dtype=float if None in value else None)


def _as_json(value: Any, indent: str = "") -> str:
    """Put each field, and each row of a matrix, on a line of its own."""
    inner = indent + "  "
    if isinstance(value, dict) and value:
        lines, ends = (
            [f"{json.dumps(name)}: {_as_json(each, inner)}" for name, each in value.items()],
            "{}",
        )
    elif isinstance(value, list) and value and isinstance(value[0], list):
        lines, ends = [_as_json(row) for row in value], "[]"
    else:
        return json.dumps(value, ensure_ascii=False)
    return f"{ends[0]}\n{inner}" + f",\n{inner}".join(lines) + f"\n{indent}{ends[1]}"
