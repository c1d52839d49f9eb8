import plain

import daskmr as mr


def parse(line):
    city, cents = line.split()
    return {"city": city, "cents": int(cents)}


sales = mr.read_text("dirty.txt").map(parse)
# Both outputs need the step that fails, and each bad line counts against the limit once.
result = mr.compute(
    [
        mr.write_jsonl(sales, "sales-json", compute=False),
        mr.write_text(sales.pluck("city").frequencies(), "counts", compute=False),
    ],
    max_bad_records=3,
)
assert plain.json_in("sales-json") == [{"city": one["city"], "cents": one["cents"]} for one in plain.ORDERS]
assert plain.pairs_in("counts") == plain.COUNTS
assert len(result.rejects) == len(plain.BAD_LINES)
assert plain.rejects_in("sales-json") == plain.rejects_in("counts") == plain.BAD_LINES
