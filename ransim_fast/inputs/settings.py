"""Reading TOML files into typed, frozen structs, with messages that name the key."""

import os
import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, Self

import msgspec

from ransim_fast.errors import InputError, blamed, unknown

MAX_FILE_BYTES = 1 << 20


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """One table of a settings file."""

    @classmethod
    def from_dict(cls, table: Mapping[str, Any]) -> Self:
        try:
            return msgspec.convert(_checked(table, _type_info(cls), ""), cls)
        except msgspec.ValidationError as error:
            problem, _, key = str(error).partition(" - at `$.")
            raise InputError(f"{key.rstrip('`')}: {problem}" if key else problem) from None

    def to_dict(self) -> dict[str, Any]:
        return msgspec.to_builtins(self)

    def or_else(self, key: str, default: float) -> float:
        """For a key that may be unset, and whose 0 counts."""
        return default if (value := getattr(self, key)) is msgspec.UNSET else value

    def given(self, table: str, keys: Iterable[str]) -> dict[str, Any]:
        """Those of the keys that are set, by their full names."""
        values = {f"{table}.{key}": getattr(self, key) for key in keys}
        return {key: value for key, value in values.items() if value is not msgspec.UNSET}

    def _unset(self, **defaults: object) -> None:
        """A default that is spelt out gives the same scenario as one that is not."""
        for key, default in defaults.items():
            if getattr(self, key) == default:
                msgspec.structs.force_setattr(self, key, msgspec.UNSET)


Table = Mapping[str, Any]
_type_info = cache(msgspec.inspect.type_info)


def bounded(low: float, high: float, meaning: str) -> msgspec.Meta:
    return msgspec.Meta(ge=low, le=high, description=meaning)


def stated(key: str) -> Any:
    """A key that may be left out. The property of that name gives the value in force."""
    return msgspec.field(default=None, name=key)


def about(meaning: str) -> msgspec.Meta:
    return msgspec.Meta(description=meaning)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError("the file is larger than the limit of 1 MiB")
        if table := tomllib.loads(path.read_text(encoding="utf-8-sig")):
            return table
        raise InputError("the file is empty")
    except UnicodeDecodeError:
        raise InputError("the file is not UTF-8 text; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"not valid TOML: {error}") from None
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror}") from None


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Tables merge key by key; values and lists are replaced whole."""
    merged = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = merge(merged[key], value) if both_tables else value
    return merged


def nest(changes: Table, base: Table) -> dict[str, Any]:
    """Dotted keys, such as `slices.xr.load` or `bursts[0].sessions`, spelt out as tables."""
    nested: dict[str, Any] = {}
    for key, value in changes.items():
        value = msgspec.to_builtins(value, enc_hook=_from_numpy)
        name, *parts = re.sub(r"\[(\d+)\]", r".\1", key).split(".")
        entries = nested.get(name, base.get(name))
        if parts and isinstance(entries, list | tuple):
            if parts[0] not in map(str, range(len(entries))):
                raise InputError(
                    f"{key}: write {name}[i].KEY, where {name} has {len(entries)} entries"
                )
            index, entries = int(parts[0]), list(entries)
            entries[index] = merge(entries[index], nest({".".join(parts[1:]): value}, {}))
            value, parts = entries, []
        for part in reversed([name, *parts]):
            value = {part: value}
        nested = merge(nested, value)
    return nested


def _from_numpy(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise InputError(f"{value!r} cannot be a scenario value")
    return value.tolist()


def load_file[SectionT: Section](
    section: type[SectionT],
    source: object,
    presets: Mapping[str, Table],
    default_parent: Callable[[Table], str | None] = lambda table: None,
    apply: Callable[[Table, Table, Path], Table] = lambda base, table, _: merge(base, table),
) -> SectionT:
    """A preset or a file, laid over the preset or file that it `extends`."""

    def locate(name: str, folder: Path) -> str | Path:
        path = folder / os.path.expanduser(name)
        if name in presets or path.is_file():
            return name if name in presets else path.resolve()
        if name.lower() in presets:
            return name.lower()
        if path.suffix or os.sep in name:
            raise InputError(f"there is no scenario file {path}")
        raise unknown("scenario", name, presets)

    def read(place: str | Path, children: tuple[str | Path, ...]) -> Table:
        if place in children:
            raise InputError(f"`extends` goes round in a circle at {Path(place).name}")
        own = presets[place] if isinstance(place, str) else read_toml(place)
        table = {"name": Path(place).stem, **own}
        parent = table.pop("extends", default_parent(table))
        folder = Path(place).parent
        if parent is None:
            return apply({}, table, folder)
        if not isinstance(parent, str):
            raise InputError(f"extends must be a preset or a path in quotes, not {parent!r}")
        return apply(read(locate(parent, folder), (*children, place)), table, folder)

    if not isinstance(source, str | os.PathLike) or "\0" in str(source):
        raise InputError(f"a scenario is a preset's name, a path or a scenario, not {source!r}")
    first = locate(os.fspath(source), Path())
    with blamed(source):
        return section.from_dict(read(first, ()))


def _checked(value: Any, kind: msgspec.inspect.Type, key: str) -> Any:
    """With each choice in our spelling. Names a wrong key or number, which msgspec would not."""
    info = msgspec.inspect
    if isinstance(kind, info.Metadata):
        return _checked(value, kind.type, key)
    if isinstance(kind, info.UnionType) and value is not None:
        if info.BoolType() in kind.types:
            words = [
                word for t in kind.types if isinstance(t, info.LiteralType) for word in t.values
            ]
            if words:
                word = _checked(value, info.LiteralType(("true", "false", *words)), key)
                return {"true": True, "false": False}.get(word, word)
        lists = [own for own in kind.types if isinstance(own, info.VarTupleType)]
        others = [own for own in kind.types if own not in lists]
        return _checked(value, (others if isinstance(value, str) else lists + others)[0], key)
    if isinstance(kind, info.StructType) and isinstance(value, Mapping):
        prefix = f"{key}." if key else ""
        fields = {field.encode_name: field for field in kind.fields}
        for name in value:
            if name not in fields:
                raise unknown(f"key in [{key}]" if key else "key", name, fields)
        value = {k: _checked(item, fields[k].type, prefix + k) for k, item in value.items()}
        missing = [name for name, field in fields.items() if field.required and name not in value]
        if missing:
            raise InputError(f"[{key}] lacks {', '.join(missing)}")
    elif isinstance(kind, info.DictType) and isinstance(value, Mapping):
        for name in value:
            if not re.fullmatch(r"[A-Za-z][\w-]{0,31}", name):
                raise InputError(f"{key}.{name}: a name is a letter, then up to 31 of a-z 0-9 _ -")
        value = {k: _checked(item, kind.value_type, f"{key}.{k}") for k, item in value.items()}
    elif isinstance(kind, info.VarTupleType):
        if isinstance(kind.item_type, info.TupleType) and not isinstance(value, list | tuple):
            raise InputError(f"{key} must be a name in quotes, or a list such as [[0, 1], [5, 2]]")
        if not isinstance(value, list | tuple):
            raise InputError(f"{key} is a list: write each entry under [[{key}]]")
        value = [_checked(item, kind.item_type, f"{key}[{i}]") for i, item in enumerate(value)]
    elif isinstance(kind, info.TupleType):
        if not isinstance(value, list | tuple) or len(value) != len(kind.item_types):
            raise InputError(f"{key} must be a list of {len(kind.item_types)}, not {value!r}")
        value = [_checked(item, kind.item_types[i], f"{key}[{i}]") for i, item in enumerate(value)]
    elif isinstance(kind, info.LiteralType) and value not in kind.values:
        by_letters = {_letters(choice): choice for choice in kind.values}
        if _letters(value) not in by_letters:
            raise unknown(key, value, map(str, kind.values))
        value = by_letters[_letters(value)]
    elif isinstance(kind, info.IntType | info.FloatType):
        whole = isinstance(kind, info.IntType)
        typed = isinstance(value, int if whole else int | float) and not isinstance(value, bool)
        if not typed or not kind.ge <= value <= kind.le:
            noun = "a whole number" if whole else "a number"
            raise InputError(f"{key} must be {noun} from {kind.ge:g} to {kind.le:g}, not {value!r}")
    return value


def _letters(choice: object) -> str:
    """`Full-Buffer` and `full_buffer` have the same."""
    return re.sub(r"[\s_-]", "", str(choice).lower())
