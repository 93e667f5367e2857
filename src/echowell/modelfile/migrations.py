"""Older formats, brought up to date by plain functions on the tree.

Versions 1 and 2 wrote each object as {"type": the name of its class, "fields": {...}}. Version 2 only added
classes, and fields with defaults. Version 3 had no schema: the command line kept the columns in the notes.
"""

import re
from dataclasses import replace
from typing import Annotated, Any

import msgspec
import numpy as np

from echowell.data.schema import Field, Schema, Type
from echowell.modelfile.codec import decode, encode
from echowell.modelfile.parts import KINDS

Node = dict[str, Any]

# A type of version 2 whose fields are as they were has its own name in snake case as its tag, or else this.
RENAMED = {"Continuation": "time_axis", "NgramModel": "ngrams", "Progress": "checkpoint"}
RENAMED |= {"GramAccumulator": "gram", "QRAccumulator": "qr"}
SEARCH_ONLY = ("has_reservoir", "units", "input_scaling", "leak_rate")
WARP_OFFSET = 0.05
Checksums = list[Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{16}$")]]


class RecordingsNote(msgspec.Struct, forbid_unknown_fields=True):
    """The columns of a recording, as the command line of version 3 noted them."""

    channels: list[str]
    times: list[str]
    id: str | None
    label: str | None
    left_out: dict[str, str]
    missing: list[str]
    header: list[str]

    def describes(self, schema: Schema) -> bool:
        """Notes outlasted a new fit in Python, so they may be those of other channels."""
        return len(self.channels) == schema.channels and schema.names("value") in ([], self.channels)

    def fields(self, label_type: Type) -> tuple[Field, ...]:
        fields = [Field(name, "value") for name in self.channels]
        fields += [Field(name, "time", "text") for name in self.times]  # Dates or numbers: it does not say.
        fields += [Field(self.id, "id", "text")] if self.id else []
        fields += [Field(self.label, "label", label_type)] if self.label else []
        return (*fields, *(Field(name, "unused", "text") for name in self.left_out))


def upgraded(tree: Node, version: int) -> Node:
    """The tree of a file of any released version, in today's layout. `with_schema` completes it."""
    if version >= 3:
        return tree
    if "progress" in tree:
        return dict(_from_version_2(tree["progress"]), data=tree["data"], settings=tree["settings"])
    estimator = _from_version_2(tree["estimator"])
    return dict(estimator, notes=_mapping(tree["notes"]), written_by=tree["written_by"])


def with_schema(tree: Node, version: int) -> Node:
    """An upgraded tree, with the schema that versions 1 to 3 lack. Its model is decoded on the way."""
    if version >= 4 or tree["part"] != "estimator":
        return tree
    model, schema, notes = schema_from_notes(decode(tree["model"]), dict(decode(tree["notes"])))
    return tree | {"model": model, "schema": encode(schema), "notes": encode(notes)}


def schema_from_notes(model: Any, notes: Node) -> tuple[Any, Schema, Node]:
    """The model, its schema and the notes that remain. Notes of any other shape are the user's, and stay."""
    schema, used = model.schema, []
    label_type: Type = "number" if schema.kind.endswith("Regressor") else "category"
    if schema.kind == "Forecaster":
        model = _with_column_y(model)
        schema = replace(schema, fields=_forecast_fields(model, notes))
    elif schema.kind.startswith("Text"):
        if columns := _note(notes, "columns", tuple[str, str]):
            fields = schema.fields or (Field(columns[0], "text", "text"),)
            schema = replace(schema, fields=(*fields, Field(columns[1], "label", label_type)))
        schema = replace(schema, label_separator=_note(notes, "label_separator", str))
    elif (noted := _note(notes, "recordings", RecordingsNote)) and noted.describes(schema):
        fields = noted.fields(label_type)
        schema = replace(schema, fields=fields, missing=tuple(noted.missing), header=tuple(noted.header))
        used.append("recordings")
    if "columns" in notes and notes.get("recordings") is None:
        used.append("recordings")
    if (checksums := _note(notes, "fingerprints", Checksums)) is not None:
        schema = replace(schema, checksums=tuple(checksums))
        used.append("fingerprints")
    return model, schema, {name: note for name, note in notes.items() if name not in used}


def _note(notes: Node, name: str, shape: Any) -> Any:
    try:
        return msgspec.convert(notes.get(name), shape)
    except msgspec.ValidationError:
        return None


def _with_column_y(model: Any) -> Any:
    """The command line indexed a panel by "unique_id" and "ds", and called its column "y" "y "."""
    form, names = model.layout.forms[0], model.names or ()
    if form.in_columns or form.id_name != "unique_id" or "y " not in names or "y" in names:
        return model
    names = tuple("y" if name == "y " else name for name in names)
    return replace(model, names=names, layout=replace(model.layout, forms=[replace(form, names=names)]))


def _forecast_fields(model: Any, notes: Node) -> tuple[Field, ...]:
    """The model knows the names in the note `column`, but not that of a single input or of the ids."""
    schema: Schema = model.schema
    fields = schema.fields
    if not notes.keys() >= {"column", "input_column", "id_column"}:
        return fields
    if schema.names("id") == ["unique_id"]:
        ids = Field(_note(notes, "id_column", str) or "unique_id", "id", "text")
        fields = (ids, *(each for each in fields if each.role not in ("id", "time")))
    inputs = _note(notes, "input_column", list[str]) or []
    if not schema.names("input") and len(inputs) == model.ending.timeline.known.channels:
        fields += tuple(Field(name, "input") for name in inputs)
    return fields


def _from_version_2(node: Any) -> Any:
    if isinstance(node, list):
        return [_from_version_2(item) for item in node]
    if not isinstance(node, dict):
        return node
    kind, fields = node["type"], {name: _from_version_2(value) for name, value in node["fields"].items()}
    match kind:
        case _ if kind in KINDS:  # Statistics move from the model to beside it.
            model = fields.pop("_model")
            settings = _mapping({name: fields[name] for name in fields if name != "device"})
            kept = {"statistics": model.pop("statistics", None)}
            return {"part": "estimator", "kind": KINDS[kind], "settings": settings, "model": model} | kept
        case "Reservoir":
            return {"part": "reservoir", "network": fields.pop("_network"), "settings": _mapping(fields)}
        case "Stack":
            return dict(fields, part="stack", layers=[_layer(each) for each in fields["layers"]["items"]])
        case "Plan":
            return {"part": "plan"} | {name: fields[name] for name in fields if name not in SEARCH_ONLY}
        case "ForecastModel":
            return _forecast_model(fields)
        case "ClassReadout" | "Ending" | "Origins" | "Layout":
            return fields  # The model that holds it takes it apart.
        case "TextModel":
            return _text_model(fields)
        case "SequenceClassModel":
            return _sequence_model(fields["features"], _class_readout(fields["readout"], "single"))
        case "SequenceValueModel":
            numbers = {"flat": fields.pop("flat_targets"), "held_out_rmse": fields.pop("held_out_rmse")}
            features = fields.pop("features")
            return _sequence_model(features, dict(fields, outputs=dict(numbers, part="numbers")))
    return dict(fields, part=RENAMED.get(kind) or re.sub(r"\B(?=[A-Z])", "_", kind).lower())


def _layer(reservoir: Node) -> Node:
    settings = dict(reservoir["settings"]["items"])
    return dict(reservoir, part="layer", noise=settings["noise"], seed=settings["random_state"])


def _class_readout(readout: Node, labelling: str) -> Node:
    """The fields that a classifier's model has in its place."""
    classes = {name: readout[name] for name in ("sharpness", "held_out_accuracy")}
    classes |= {"part": "classes", "labels": readout["classes"], "labelling": labelling}
    return {"linear": readout["linear"], "ridge": readout["ridge"], "outputs": classes}


def _text_model(fields: Node) -> Node:
    readout = _class_readout(fields.pop("readout"), fields.pop("labelling", "single"))
    kept = {name: fields.pop(name, None) for name in ("summary", "validation")}
    statistics = kept["summary"] and dict(kept, part="kept_rows")
    return dict(fields | readout, part="text_model", statistics=statistics)


def _sequence_model(features: Node, readout: Node) -> Node:
    model = {"part": "sequence_model", "outputs": readout.pop("outputs"), "names": features.pop("names")}
    return dict(model, heads=[dict(readout, part="head", name="recurrent", features=features)])


def _forecast_model(old: Node) -> Node:
    """It becomes a head of lags that has all of the vote, and no limits."""
    ending, origins, channels = old["ending"], old["ending"]["origins"], len(old["values"]["mean"])
    series, inputs = len(ending["layouts"]), old["design"]["inputs"]
    scaling = {"columns": np.arange(channels), "own": False, "values": old["values"], "inputs": old["inputs"]}
    lags = {name: old[name] for name in ("design", "readouts", "ridge", "bounds", "margins")}
    lags |= {"part": "lag_head", "scaling": dict(scaling, part="scaling"), "relative_margins": series > 1}
    starts = {"part": "lag_starts", "state": origins["state"], "recent": origins["recent"]}
    starts["own_scales"] = np.multiply.outer([0.0, 1.0], np.ones((series, channels + inputs)))
    starts["margin_scales"] = ending["scales"]
    timeline = _latest_steps(old)
    limits = np.multiply.outer([-np.inf, np.inf], np.ones((series, 1, channels)))
    steps = timeline["values"]["offsets"][1:] - 1
    return {
        "part": "forecast_model",
        "horizon": old["design"]["plan"]["horizon"],
        "smoothers": None,
        "lags": lags,
        "shares": np.ones(channels),
        "nonnegative": None,
        "names": old["names"],
        "input_names": old["input_names"],
        "layout": _layout(ending["layouts"], ending["many"]),
        "trained_steps": np.full(series, old["trained_steps"]),
        "ending": {"part": "starts", "timeline": timeline, "steps": steps, "limits": limits, "lags": starts},
    }


def _latest_steps(old: Node) -> Node:
    """The last lags and the coming inputs, which were kept standardised and warped, in the user's units."""

    def undone(values: Any, scaler: Node) -> Any:
        return values * np.nan_to_num(scaler["spread"], posinf=0) + scaler["mean"]

    def batch(values: Any) -> Node:
        count, steps, width = values.shape
        offsets = steps * np.arange(count + 1)
        return {"part": "batch", "values": values.reshape(count * steps, width), "offsets": offsets}

    ending, warp, series = old["ending"], old["design"]["warp"], len(old["ending"]["layouts"])
    recent = ending["origins"]["recent"][:, -old["trained_steps"] :]
    known = ending["origins"]["known"][:series, : None if ending["future_known"] else 1]
    recent = np.dstack(np.split(recent, len(recent) // series))
    roots = undone(recent, warp["after"])
    heights = undone(np.maximum(roots, 0) ** 2 + 2 * np.sqrt(WARP_OFFSET) * roots, warp["before"])
    values = undone(np.where(warp["applies"], heights, recent), old["values"])
    known = np.pad(known, ((0, 0), (recent.shape[1] - 1, 0), (0, 0)))
    return {"part": "timeline", "values": batch(values), "known": batch(undone(known, old["inputs"]))}


def _layout(layouts: list[Node], many: bool) -> Node:
    dated = np.array([each["continuation"] is not None for each in layouts])
    forms = [
        {"part": "form", "library": library, "flat": each["flat"], "names": each["names"]}
        for each, library in zip(layouts, np.where(dated, "pandas", "numpy").tolist(), strict=True)
    ]
    return {
        "part": "layout",
        "container": "list" if many else "one",
        "keys": [],
        "forms": forms,
        "form_of": np.arange(len(layouts)),
        "axes": [each["continuation"] for each in layouts if each["continuation"]],
        "axis_of": np.where(dated, np.cumsum(dated) - 1, -1),
        "nexts": np.zeros(len(layouts), int),
    }


def _mapping(fields: Node) -> Node:
    return {"part": "mapping", "items": [list(item) for item in fields.items()]}
