from operator import itemgetter

import plain

import daskmr as mr

counts = mr.read_text("sales").map(lambda line: line.split()[0]).frequencies()
top = counts.topk(2, key=itemgetter(1))
expected = sorted(plain.COUNTS, key=itemgetter(1), reverse=True)[:2]

# One process fills the cache after a head start. The next one has had none, and finds the same entries.
if not plain.IS_RERUN:
    assert top.compute() == expected
    assert plain.had_head_start()
result = mr.compute(top, cache="cache")
assert result.value == expected
plain.check_reuse(result)
