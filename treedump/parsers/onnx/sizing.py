"""Size up a protobuf message before it is decoded, since two bytes of it can take hundreds."""

import re

import onnx

from treedump.errors import ModelFileError
from treedump.schema.limits import check_expansion

_SOUND_RATIO = 6  # The memory that a sound file takes while it is read.
_MESSAGE_BYTES = 250
_FIELD_BYTES = 80
_NUMBER_BYTES = 24

_VARINT = rb"[\x80-\xff]{0,9}+[\0-\x7f]"
# A field's tag has its wire type in the low three bits: 0, 1 and 5 are numbers, and 2 has a length.
_TAG = [b"(?=[%b])%b" % (re.escape(bytes(range(kind, 256, 8))), _VARINT) for kind in range(6)]
_NUMBER = b"%b%b|%b.{8}|%b.{4}" % (_TAG[0], _VARINT, _TAG[1], _TAG[5])
_NEXT_SIZED = re.compile(rb"(?s)(?:%b)*+(?:(%b)(%b)|\Z)" % (_NUMBER, _TAG[2], _VARINT))


def undecodable_error() -> ModelFileError:
    """Return the error for bytes that are not a whole protobuf message."""
    return ModelFileError("it starts like ONNX, but is cut short or damaged; export it again.")


def check_unpacked(data: bytes) -> None:
    """Refuse the content of a compressed file if decoding it would be out of proportion to the file."""
    needed = _SOUND_RATIO * len(data)
    pending = [(0, len(data), onnx.ModelProto.DESCRIPTOR)]
    while pending:
        position, end, message = pending.pop()
        while position < end:
            check_expansion("decoding it", needed)
            if (found := _NEXT_SIZED.match(data, position, end)) is None:
                raise undecodable_error()
            if found[1] is None:
                break
            field, size = message.fields_by_number.get(_number(found[1]) >> 3), _number(found[2])
            position = found.end() + size
            if position > end:
                raise undecodable_error()
            if field and field.message_type:
                pending.append((found.end(), position, field.message_type))
                needed += _MESSAGE_BYTES
            elif field and field.cpp_type != field.CPPTYPE_STRING:  # Packed numbers, of a byte or more.
                needed += _NUMBER_BYTES * size
            needed += _FIELD_BYTES
    check_expansion("decoding it", needed)


def _number(varint: bytes) -> int:
    return sum((byte & 0x7F) << 7 * place for place, byte in enumerate(varint))
