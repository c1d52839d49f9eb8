"""Jobs on the text of reviews."""

import heapq
import math
import re
import string
from collections import Counter

import daskmr as mr
from real_jobs.case import PLAIN, Case, job_in_a_loop, lines
from real_jobs.inputs import STOP_WORDS, reviews

REVIEWS = f"read_csv($input, delim=e'\\t', {PLAIN}, columns={{'stars': 'INT', 'body': 'VARCHAR'}})"
WORDS = "string_split(replace(replace(lower(body), ',', ''), '.', ''), ' ')"
STOP = set(STOP_WORDS)
NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def bigrams(line):
    words = [word for word in re.findall(r"[a-z']+", line.lower()) if word not in STOP]
    return [" ".join(pair) for pair in zip(words, words[1:])]  # noqa: B905, RUF007


def complaints(source):
    worst = mr.read_text(source).filter(lambda line: line.startswith("1"))
    return worst.map(bigrams).flatten().frequencies().topk(100, key=lambda kv: (kv[1], kv[0]))


def complaints_loop(source):
    counts = Counter(pair for line in lines(source) if line.startswith("1") for pair in bigrams(line))
    return heapq.nlargest(100, counts.items(), key=lambda kv: (kv[1], kv[0]))


SUFFIXES = ("ness", "ful", "ing", "ed", "ly", "s")


def stem(word):
    while len(word) > 5 and word.endswith(SUFFIXES):
        for suffix in SUFFIXES:
            if word.endswith(suffix):
                word = word[: -len(suffix)]
                break
    return word


def tokens(line):
    return line.split("\t")[1].translate(NO_PUNCTUATION).lower().split()


def stems(source):
    return mr.read_text(source).map(tokens).flatten().filter(lambda w: w not in STOP).map(stem).frequencies()


def stems_loop(source):
    return Counter(stem(word) for line in lines(source) for word in tokens(line) if word not in STOP).items()


class TermWeights(mr.Job):
    def mapper(self, line):
        words = tokens(line)
        for word, count in Counter(words).items():
            yield word, (1, count / len(words))

    def combiner(self, word, parts):
        documents, shares = zip(*parts)  # noqa: B905
        yield word, (sum(documents), sum(shares))

    def reducer(self, word, parts):
        parts = list(parts)
        documents = sum(part[0] for part in parts)
        yield word, sum(part[1] for part in parts) * math.log(1e7 / documents)


def term_weights(source):
    return TermWeights()(mr.read_text(source))


def term_weights_loop(source):
    return job_in_a_loop(TermWeights(), lines(source))


CASES = [
    Case(
        reviews,
        complaints,
        complaints_loop,
        f"""SELECT pair, count(*) FROM (
            SELECT unnest(list_transform(range(1, len(w)), lambda i: w[i] || ' ' || w[i + 1])) AS pair FROM (
                SELECT list_filter({WORDS}, lambda word: word NOT IN {tuple(STOP_WORDS)}) AS w
                FROM {REVIEWS} WHERE stars = 1
            )
        ) GROUP BY 1 ORDER BY 2 DESC, 1 DESC LIMIT 100""",
    ),
    Case(
        reviews,
        stems,
        stems_loop,
        f"""SELECT regexp_replace(word, '^(.{{5,}}?)({"|".join(SUFFIXES)})+$', '\\1'), sum(n) FROM (
            SELECT word, count(*) AS n FROM (SELECT unnest({WORDS}) AS word FROM {REVIEWS}) GROUP BY 1
        ) WHERE word NOT IN {tuple(STOP_WORDS)} GROUP BY 1""",
    ),
    Case(
        reviews,
        term_weights,
        term_weights_loop,
        f"""WITH documents AS NOT MATERIALIZED (SELECT {WORDS} AS w FROM {REVIEWS})
        SELECT word, share * ln(1e7 / n) FROM (
            SELECT word, sum(1 / size) AS share
            FROM (SELECT unnest(w) AS word, len(w) AS size FROM documents) GROUP BY 1
        ) JOIN (
            SELECT word, count(*) AS n
            FROM (SELECT unnest(list_distinct(w)) AS word FROM documents) GROUP BY 1
        ) USING (word)""",
    ),
]
