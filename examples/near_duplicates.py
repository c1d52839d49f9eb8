"""Keep one of each set of nearly equal documents. If it is killed, the same command goes on from there.

    python examples/near_duplicates.py examples/data/documents.jsonl distinct cache

Each document is an object with a text `id` and a `text`. MinHash puts similar documents in the same bucket,
and documents that are linked through buckets are one set.
"""

import hashlib
import sys

import numpy as np

import daskmr as mr

# Two documents that share 80% of their phrases nearly always meet in a bucket, and at 20% nearly never.
BANDS, ROWS, PHRASE_WORDS = 20, 6, 3


def buckets(document):
    words = document["text"].lower().split()
    phrases = {" ".join(words[n : n + PHRASE_WORDS]) for n in range(max(len(words) - PHRASE_WORDS + 1, 1))}
    hashes = b"".join(hashlib.shake_128(phrase.encode()).digest(4 * BANDS * ROWS) for phrase in phrases)
    signature = np.frombuffer(hashes, "<u4").reshape(-1, BANDS, ROWS).min(axis=0)
    for band, rows in enumerate(signature):
        yield f"{band} {rows.tobytes().hex()}", document["id"]


def links(bucket, ids):
    """A bucket and a document are linked. A link's label is the least id that is known in its set."""
    if len(ids := list(ids)) > 1:
        yield from ((one, (bucket, min(ids))) for one in ids)


def spread(end, links):
    """Give all links at a document, or at a bucket, their least label, and pass each to its other end."""
    links = list(links)
    least = min(label for _, label in links)
    mr.increment("Components", "Labels lowered", sum(label != least for _, label in links))
    yield from ((other, (end, least)) for other, _ in links)


def components(documents, **options):
    """Pairs of an id and the least id in its set. Each round adds to the plan, and the cache has the rest."""
    linked, lowered = mr.map_reduce(documents, buckets, links), 0
    while True:
        linked = mr.map_reduce(mr.map_reduce(linked, reducer=spread), reducer=spread)
        so_far = mr.compute(linked.count(), **options).counters.get("Components", {}).get("Labels lowered", 0)
        if so_far == lowered:
            return linked.map(lambda link: (link[0], link[1][1])).distinct()
        lowered = so_far


def remove_near_duplicates(inputs, output, **options):
    copies = components(mr.read_jsonl(inputs), **options).filter(lambda pair: pair[0] != pair[1])
    documents = mr.read_jsonl(inputs).map(lambda document: (document["id"], document))
    kept = mr.join(documents, copies, "left").pluck(1).filter(lambda pair: pair[1] is None).pluck(0)
    return mr.write_jsonl(kept, output, overwrite=True, **options)


if __name__ == "__main__":
    remove_near_duplicates(sys.argv[1], sys.argv[2], cache=sys.argv[3])
