"""A compressed file is read to its true end or refused, and an archive is called one."""

import bz2
import gzip
import io
import lzma
import random
import tarfile
import zipfile
from functools import partial

import pytest
from backports import zstd

from converters import MindshardError
from tests.sources.containers.reading import read
from tests.support import CASES

RECORDS = [{"text": f"document {number}"} for number in range(300)]
PARTS = [
    "".join(f'{{"text": "document {n}"}}\n' for n in range(start, start + 100)).encode()
    for start in (0, 100, 200)
]
CHECKED_ZSTD = partial(zstd.compress, options={zstd.CompressionParameter.checksum_flag: 1})
each_format = pytest.mark.parametrize(
    "compress",
    [gzip.compress, bz2.compress, lzma.compress, CHECKED_ZSTD],
    ids=["gzip", "bzip2", "xz", "zstd"],
)


def test_padding_is_valid_and_damage_is_not():
    assert len(read(CASES / "pad.jsonl.xz").records) == 4
    with pytest.raises(MindshardError, match=r"dmg\.jsonl\.xz: is damaged"):
        read(CASES / "dmg.jsonl.xz")


@each_format
@pytest.mark.parametrize("padding", [0, 4, 70_000])
def test_every_stream_is_read(tmp_path, compress, padding):
    streams = [compress(part) + bytes(padding) for part in (PARTS[0], b"", *PARTS[1:])]
    assert read(tmp_path / "a.jsonl", b"".join(streams)).records == RECORDS


@each_format
def test_a_flipped_bit_in_a_later_stream_loses_no_record_unseen(tmp_path, compress):
    first, second, third = map(compress, PARTS)
    refused = 0
    for place in range(len(second)):
        damaged = bytearray(second)
        damaged[place] ^= 4
        try:
            assert read(tmp_path / "a.jsonl", first + damaged + third).records == RECORDS
        except MindshardError as error:
            assert "is damaged" in str(error)
            refused += 1
    assert refused > 0.9 * len(second)  # the others fell on a date or the like


@each_format
@pytest.mark.parametrize("tail", ["text", "cut"])
def test_what_follows_a_whole_stream_must_be_one(tmp_path, compress, tail):
    rest = PARTS[1] if tail == "text" else compress(PARTS[1])[:-3]
    with pytest.raises(MindshardError, match="damaged or cut short"):
        read(tmp_path / "a.jsonl", compress(PARTS[0]) + rest)


def test_damage_far_from_its_checksum_is_not_called_an_encoding(tmp_path):
    packed = bytearray(gzip.compress(PARTS[0] * 1000, compresslevel=0))
    packed[5000] = 0xFF
    with pytest.raises(MindshardError, match="is damaged"):
        read(tmp_path / "a.jsonl.gz", bytes(packed))


def test_a_stream_that_is_longer_than_a_block(tmp_path):
    texts = [random.Random(seed).randbytes(500).hex() for seed in range(1500)]
    records = read(tmp_path / "a.txt.zst", zstd.compress("\n".join(texts).encode())).records
    assert [record["text"] for record in records] == texts


def test_zstd_may_start_with_a_skippable_frame(tmp_path):
    frame = b"\x50\x2a\x4d\x18\x04\0\0\0size"  # as pzstd writes before each frame
    content = b"".join(frame + zstd.compress(part) for part in PARTS)
    assert read(tmp_path / "a.jsonl.zst", content).records == RECORDS


def tar(mode):
    with tarfile.open(fileobj=(out := io.BytesIO()), mode=mode) as archive:
        archive.add(CASES / "dolly.jsonl", "a.jsonl")
    return out.getvalue()


def zipped():
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        archive.writestr("a.jsonl", PARTS[0])
    return out.getvalue()


OTHER_KINDS = {
    "a.tar": (tar("w"), "a tar archive. Unpack"),
    "a.tar.gz": (tar("w:gz"), "a tar archive. Unpack"),
    "a.zip": (zipped(), "a zip archive"),
    "a.parquet.gz": (gzip.compress((CASES / "ts.parquet").read_bytes()), "a Parquet file that"),
    "a.jsonl.gz": (gzip.compress(gzip.compress(PARTS[0])), "compressed twice"),
    "a.txt": (b"version https://git-lfs.github.com/spec/v1\nsize 5\n", "only a Git LFS pointer"),
}


@pytest.mark.parametrize("name", OTHER_KINDS)
def test_the_message_is_about_the_kind_of_file(tmp_path, name):
    content, kind = OTHER_KINDS[name]
    with pytest.raises(MindshardError, match=f"{name}: is {kind}"):
        read(tmp_path / name, content)
