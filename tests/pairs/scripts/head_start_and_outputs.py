import plain

from daskmr import compute, count_words, read_text, sort, write_text

lines = read_text("sales", split_size="10kB")
*_, count = compute(
    [
        write_text(sort(lines), "sorted", compression="zstd", compute=False),
        write_text(count_words(lines), "words", compute=False),
        lines.count(),
    ]
).value
assert count == len(plain.GOOD_LINES)
assert read_text("sorted").compute() == sorted(plain.GOOD_LINES)
assert plain.pairs_in("words") == plain.totals((word, 1) for word in " ".join(plain.GOOD_LINES).split())
assert plain.had_head_start()
