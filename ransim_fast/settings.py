"""Reading TOML files into typed, frozen structs, with messages that name the key."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from ransim_fast.errors import InputError, unknown

MAX_FILE_BYTES = 1 << 20


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """One table of a settings file."""


SectionT = TypeVar("SectionT", bound=Section)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError("the file is larger than the limit of 1 MiB")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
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


def convert(table: Mapping[str, Any], section: type[SectionT]) -> SectionT:
    _check(table, msgspec.inspect.type_info(section), "")
    try:
        return msgspec.convert(table, section)
    except msgspec.ValidationError as error:
        problem, _, key = str(error).partition(" - at `$.")
        raise InputError(f"{key.rstrip('`')}: {problem}" if key else problem) from None


def _check(value: Any, kind: msgspec.inspect.Type, key: str) -> None:
    """Name a wrong key or number in full, since msgspec's own messages omit both."""
    info = msgspec.inspect
    if isinstance(kind, info.Metadata):
        _check(value, kind.type, key)
    elif isinstance(kind, info.UnionType) and value is not None:
        _check(value, kind.types[0], key)
    elif isinstance(kind, info.StructType) and isinstance(value, Mapping):
        prefix = f"{key}." if key else ""
        fields = {field.name: field for field in kind.fields}
        for name, item in value.items():
            if name not in fields:
                raise unknown(f"key in [{key}]" if key else "key", name, fields)
            _check(item, fields[name].type, prefix + name)
        missing = [name for name, field in fields.items() if field.required and name not in value]
        if missing:
            raise InputError(f"[{key}] lacks {', '.join(missing)}")
    elif isinstance(kind, info.DictType) and isinstance(value, Mapping):
        for name, item in value.items():
            if not re.fullmatch(r"[A-Za-z][\w-]{0,31}", name):
                raise InputError(f"{key}.{name}: a name is a letter, then up to 31 of a-z 0-9 _ -")
            _check(item, kind.value_type, f"{key}.{name}")
    elif isinstance(kind, info.VarTupleType):
        if not isinstance(value, list | tuple):
            raise InputError(f"{key} is a list: write each entry under [[{key}]]")
        for index, item in enumerate(value):
            _check(item, kind.item_type, f"{key}[{index}]")
    elif isinstance(kind, info.LiteralType) and value not in kind.values:
        raise unknown(key, value, map(str, kind.values))
    elif isinstance(kind, info.IntType | info.FloatType):
        whole = isinstance(kind, info.IntType)
        typed = isinstance(value, int if whole else int | float) and not isinstance(value, bool)
        if not typed or not kind.ge <= value <= kind.le:
            noun = "a whole number" if whole else "a number"
            raise InputError(f"{key} must be {noun} from {kind.ge:g} to {kind.le:g}, not {value!r}")
