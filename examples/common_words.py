"""The ten most used words, as a chain of Bag methods.

python examples/common_words.py examples/data/text
"""

import sys
from operator import add

import daskmr as mr


def common_words(inputs):
    return (
        mr.read_text(inputs)
        .map(str.split)
        .flatten()
        .foldby(lambda word: word, lambda count, word: count + 1, 0, add, 0)
        .topk(10, key=1)
    )


if __name__ == "__main__":
    for word, count in common_words(sys.argv[1]):
        print(f"{word}\t{count}")
