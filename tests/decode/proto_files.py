"""Protobuf schemas without a compiler, and one that has every kind of field."""

import base64
import importlib

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from stream_perc.decode.schemas import Schema

Field = descriptor_pb2.FieldDescriptorProto


def message(name, /, *nested, **fields):
    """A field is `type`, `optional type`, `repeated type`, `oneof type` or `map key value`."""
    made = descriptor_pb2.DescriptorProto(name=name, nested_type=nested)
    if any(text.startswith("oneof ") for text in fields.values()):
        made.oneof_decl.add(name="choice")
    for number, (key, text) in enumerate(fields.items(), 1):
        *words, kind = text.split()
        if "map" in words:
            entry = message(f"{key.title()}Entry", key=words[1], value=kind)
            entry.options.map_entry, kind = True, entry.name
            made.nested_type.append(entry)
        label = Field.LABEL_REPEATED if {"map", "repeated"} & {*words} else Field.LABEL_OPTIONAL
        field = made.field.add(name=key, number=number, label=label)
        if kind.isalnum() and kind.islower():
            field.type = Field.Type.Value(f"TYPE_{kind.upper()}")
        else:
            field.type_name = kind
        if "oneof" in words:
            field.oneof_index = 0
        if "optional" in words:
            field.proto3_optional, field.oneof_index = True, len(made.oneof_decl)
            made.oneof_decl.add(name=f"_{key}")
    return made


def file_of(name, *messages, imports=(), syntax="proto3", **enums):
    file = descriptor_pb2.FileDescriptorProto(
        name=name, package="shop", syntax=syntax, dependency=imports, message_type=messages
    )
    for enum, names in enums.items():
        file.enum_type.add(name=enum, value=[{"name": name, "number": k} for k, name in enumerate(names)])
    return file


def schema_of(file, *references):
    def text(one):
        return base64.b64encode(one.SerializeToString()).decode()

    return Schema("PROTOBUF", text(file), tuple(Schema("PROTOBUF", text(r), (), r.name) for r in references))


def classes_of(*files):
    """By their names within the package. Each file comes after those that it imports."""
    pool = descriptor_pool.DescriptorPool()
    for file in files:
        for path in file.dependency:
            if path.startswith("google/"):
                module = importlib.import_module(path.replace(".proto", "_pb2").replace("/", "."))
                pool.AddSerializedFile(module.DESCRIPTOR.serialized_pb)
        pool.Add(file)
    return lambda name: message_factory.GetMessageClass(pool.FindMessageTypeByName(f"shop.{name}"))


PLACE = file_of("shop/place.proto", message("Place", city="string", floor="int32"))
ORDER = file_of(
    "shop/order.proto",
    message("Key", no="int64"),
    message(
        "Order",
        message("Line", sku="string", count="uint32"),
        label="int32",
        amount="double",
        rough="float",
        large="sint64",
        gift="bool",
        side="Side",
        sides="repeated Side",
        place="Place",
        lines="repeated Order.Line",
        scores="repeated double",
        tags="map string int32",
        stops="map bool Place",
        card="oneof string",
        points="oneof int32",
        tip="optional int32",
        at="google.protobuf.Timestamp",
        took="google.protobuf.Duration",
        age="google.protobuf.Int64Value",
        extra="google.protobuf.Struct",
        packed="google.protobuf.Any",
        born="google.type.Date",
    ),
    imports=[
        PLACE.name,
        *(f"google/protobuf/{name}.proto" for name in ("timestamp", "duration", "wrappers", "struct", "any")),
        "google/type/date.proto",
    ],
    Side=["LEFT", "RIGHT"],
)
SHOP = classes_of(PLACE, ORDER)
DEFAULTS = {"label": 0, "amount": 0.0, "rough": 0.0, "large": 0, "gift": False, "side": "LEFT"}
DEFAULTS |= {"sides": [], "lines": [], "scores": [], "tags": {}, "stops": {}}


def order(rng):
    """A message, and the same event as JSON has it."""
    amount, city = rng.gauss(0, 1), rng.choice(["Oslo", "Lima", ""])
    lines = [{"sku": rng.choice("abc"), "count": rng.randrange(3)} for _ in range(rng.randrange(3))]
    same = {
        "label": int(amount > 0),
        "amount": amount,
        "rough": rng.randrange(8) / 4,
        "large": rng.choice([0, -(2**40), 7]),
        "gift": rng.random() < 0.5,
        "side": rng.choice(["LEFT", "RIGHT"]),
        "sides": ["RIGHT", "LEFT"][: rng.randrange(3)],
        "lines": lines,
        "scores": [0.0, rng.random()],
        "tags": {key: rng.randrange(2) for key in rng.sample("uvwxyz", 3)},
    }
    same |= rng.choice([{}, {"card": "visa"}, {"points": 0}]) | rng.choice([{}, {"tip": 0}, {"tip": 2}])
    same |= rng.choice([{}, {"place": {"city": city, "floor": 0}}])
    made = SHOP("Order")(**same, age={"value": 0}, born={"year": 1990, "month": 2, "day": 3})
    made.at.seconds, made.took.seconds, made.took.nanos = 1704412800, 1, 500_000_000
    made.stops[True].city = city
    made.extra.update(extra := {"n": 3, "list": ["a", 0.5], "none": None, "inner": {"ok": True}})
    made.packed.Pack(SHOP("Place")(floor=2))
    return made, same | {
        "age": 0,
        "born": "1990-02-03",
        "at": "2024-01-05T00:00:00Z",
        "took": 1.5,
        "stops": {"true": {"city": city, "floor": 0}},
        "extra": extra,
        "packed": {"@type": "type.googleapis.com/shop.Place", "city": "", "floor": 2},
    }
