"""Compresses short texts with a fixed dictionary, and long ones without.

The dictionary is part of the journal's format, so it never changes. A better one would get a mark
of its own. The recipe is in `tests/journal/dictionary_recipe.py`.
"""

import functools
import threading
from collections.abc import Callable
from pathlib import Path

import zstandard

type Codec = Callable[[bytes], bytes]

DICTIONARY = Path(__file__).with_name("format-2.zdict")
SHORT_BYTES = 8192  # A longer text repeats itself enough to do without the dictionary.

# The first bytes tell how a text is stored. JSON starts with neither of these, and is kept plain.
WITH_DICTIONARY = b"\x02"
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


# A short frame has no magic number and no dictionary id, which its mark replaces.
_BARE = zstandard.FORMAT_ZSTD1_MAGICLESS
_SHORT = zstandard.ZstdCompressionParameters.from_level(
    3, source_size=1024, dict_size=16384, format=_BARE, write_dict_id=False
)
_AFTER = zstandard.ZstdCompressionParameters.from_level(
    3, source_size=2048, dict_size=8192, format=_BARE, write_dict_id=False
)


@functools.cache
def _dictionary() -> zstandard.ZstdCompressionDict:
    """All threads share the dictionary, whose tables take longer to build than a commit."""
    dictionary = zstandard.ZstdCompressionDict(DICTIONARY.read_bytes())
    dictionary.precompute_compress(compression_params=_SHORT)
    zstandard.ZstdDecompressor(dictionary)  # This builds the tables for reading.
    return dictionary


class _Codecs(threading.local):
    """Each thread makes its own codecs when it needs them: zstandard's are not thread-safe."""

    @functools.cached_property
    def compress_short(self) -> Codec:
        return zstandard.ZstdCompressor(dict_data=_dictionary(), compression_params=_SHORT).compress

    @functools.cached_property
    def decompress_short(self) -> Codec:
        return zstandard.ZstdDecompressor(_dictionary(), format=_BARE).decompress

    @functools.cached_property
    def compress_long(self) -> Codec:
        # Events repeat their neighbours, so a hash table that fits the L1 cache is enough.
        parameters = zstandard.ZstdCompressionParameters.from_level(1, hash_log=12)
        return zstandard.ZstdCompressor(compression_params=parameters).compress

    @functools.cached_property
    def decompress_long(self) -> Codec:
        return zstandard.ZstdDecompressor().decompress


_codecs = _Codecs()


def compressed(text: bytes) -> bytes:
    if len(text) < SHORT_BYTES:
        return WITH_DICTIONARY + _codecs.compress_short(text)
    return bytes(memoryview(_codecs.compress_long(text)))  # Copying drops the spare capacity.


def decompressed(stored: bytes) -> bytes:
    """Undo `compressed`, and leave plain JSON as it is. Raise `ValueError` if it is damaged."""
    try:
        if stored.startswith(WITH_DICTIONARY):
            return _codecs.decompress_short(stored[1:])
        return _codecs.decompress_long(stored) if stored.startswith(_ZSTD_MAGIC) else stored
    except zstandard.ZstdError as error:
        raise ValueError("the compressed bytes are damaged") from error


def compressed_after(earlier: bytes, text: bytes) -> bytes:
    """Compress a short text with an `earlier` one as its dictionary, and without a mark."""
    return zstandard.ZstdCompressor(dict_data=_raw(earlier), compression_params=_AFTER).compress(
        text
    )


def decompressed_after(earlier: bytes, stored: bytes) -> bytes:
    try:
        return (
            zstandard.ZstdDecompressor(_raw(earlier), format=_BARE)
            .decompressobj()
            .decompress(stored)
        )
    except zstandard.ZstdError as error:
        raise ValueError("the compressed bytes are damaged") from error


def _raw(text: bytes) -> zstandard.ZstdCompressionDict:
    return zstandard.ZstdCompressionDict(text, dict_type=zstandard.DICT_TYPE_RAWCONTENT)
