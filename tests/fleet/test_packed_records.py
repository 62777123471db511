"""Compressed records come from a cluster, so what they unpack to is within limits too."""

import base64
import gzip
import json
import zlib

import pytest

from charts.record import RecordError, from_config_map
from clouds.kube.helm import DamagedRelease, decode
from fleet.shared.reading.limits import MAX_UNPACKED_BYTES

RELEASE = {
    "name": "a",
    "version": 1,
    "info": {"status": "deployed"},
    "chart": {"metadata": {"name": "a", "version": "1"}},
}


def secret(content):
    text = content if isinstance(content, bytes) else json.dumps({**RELEASE, **content}).encode()
    release = base64.b64encode(base64.b64encode(gzip.compress(text, 1)))
    return {"metadata": {"name": "s", "namespace": "n"}, "data": {"release": release}}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ({"config": json.loads('{"a":' * 200 + "1" + "}" * 200)}, "nested deeper"),
        (b"[" * 100_000, "not a Helm release"),
        (b"[]", "not a Helm release"),
        ({"info": []}, "not a Helm release"),
        ({"version": float("inf")}, "not a Helm release"),
        ({"config": 3}, "not a Helm release"),
        ({"manifest": "a: &a [*a]"}, "nested deeper"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_helm_release_that_cannot_be_read(content, words):
    with pytest.raises(DamagedRelease, match=words):
        decode(secret(content)).objects()


def test_a_manifest_with_what_only_go_reads_as_text():
    manifest = "---\n# Source: a\nkind: A\nmetadata: {name: a}\nenum:\n- =\n---\nkind: B\nmetadata: {name: b}"
    release = decode(secret({"manifest": manifest}))
    assert [each.get("enum") for each in release.objects()] == [["="], None]
    assert [each["kind"] for each in release.objects({"B"})] == ["B"]


def test_records_that_unpack_to_more_than_the_limit():
    huge = b" " * (MAX_UNPACKED_BYTES + 1)
    with pytest.raises(DamagedRelease, match="limit of 64 MiB"):
        decode(secret(huge))
    with pytest.raises(RecordError, match="limit of 64 MiB"):
        from_config_map({"data": {"format": "1", "plan": base64.b64encode(zlib.compress(huge, 1))}})
