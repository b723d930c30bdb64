"""Gives an example's constants the names that a person would: `shape`, `shape2` and `shape3`.

padfuzz tells names apart by underscores at their end, because some targets confuse such names. Triage tries
each example with neutral names, so it is known where they do not matter.
"""

from __future__ import annotations

import re

import onnx
from msgspec.structs import replace

from padfuzz.judge.verdict import Kind
from padfuzz.model.walk import defined_names, subgraphs
from padfuzz.store.entry import Entry
from padfuzz.store.finding import Finding
from padfuzz.store.layout import FINDING_FILE, MODEL_FILE, as_json


def with_numbered_constants(entry: Entry) -> Entry:
    """An entry in memory with those names, also in what its target said. It is unchanged if names matter."""
    new_names = _new_names(entry.model.graph)
    if not new_names or _may_need_its_names(entry.finding):
        return entry
    model = _renamed_model(entry.model, new_names).SerializeToString()
    finding = as_json(_renamed_finding(entry.finding, new_names))
    return Entry(entry.folder, {**entry.files(), MODEL_FILE: model, FINDING_FILE: finding})


def _may_need_its_names(finding: Finding) -> bool:
    """Whether that was seen, or not tried. Any name also moves damage to memory."""
    is_erratic = finding.kind is Kind.CRASH or finding.unsteady or finding.output_varies
    return bool(finding.sighting or not finding.learnt or is_erratic)


def _new_names(graph: onnx.GraphProto) -> dict[str, str]:
    """By each name that ends in underscores, one with a number. The graph's interface keeps its names."""
    if any(map(subgraphs, graph.node)):  # Those have names of their own.
        return {}
    taken = defined_names(graph)
    new_names = {}
    for name in taken - {info.name for info in (*graph.input, *graph.output)}:
        stem = name.rstrip("_")
        numbered = f"{stem}{len(name) - len(stem) + 1}"
        if stem != name and stem[-1:].isalpha() and numbered not in taken:
            new_names[name] = numbered
    return new_names


def _renamed_model(original: onnx.ModelProto, new_names: dict[str, str]) -> onnx.ModelProto:
    model = onnx.ModelProto()
    model.CopyFrom(original)
    for node in model.graph.node:
        node.input[:] = [new_names.get(name, name) for name in node.input]
        node.output[:] = [new_names.get(name, name) for name in node.output]
    for tensor in model.graph.initializer:
        tensor.name = new_names.get(tensor.name, tensor.name)
    for info in model.graph.value_info:
        info.name = new_names.get(info.name, info.name)
    return model


def _renamed_finding(finding: Finding, new_names: dict[str, str]) -> Finding:
    def renamed(text: str) -> str:
        return re.sub(r"\w+", lambda word: new_names.get(word[0], word[0]), text)

    return replace(
        finding,
        title=renamed(finding.title),
        message=renamed(finding.message),
        graph_after=finding.graph_after and renamed(finding.graph_after),
        contrasts=[
            replace(each, name=renamed(each.name), node=renamed(each.node)) for each in finding.contrasts
        ],
    )
