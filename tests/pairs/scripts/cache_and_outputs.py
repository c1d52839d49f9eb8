import plain

from daskmr import compute, fold_by_key, folds, read_text, write_jsonl, write_text

sales = read_text("sales").map(str.split).map(lambda fields: (fields[0], int(fields[1])))
result = compute(
    [
        write_text(fold_by_key(sales, folds.sum), "cents", overwrite=True, compute=False),
        write_jsonl(fold_by_key(sales, folds.count), "counts", overwrite=True, compute=False),
    ],
    cache="cache",
)
assert plain.pairs_in("cents") == plain.CENTS
assert plain.json_in("counts") == list(map(list, plain.COUNTS))
plain.check_reuse(result)
