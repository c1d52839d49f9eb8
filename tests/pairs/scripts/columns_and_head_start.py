import re
from operator import add, itemgetter

import plain

import daskmr as mr

SALE = re.compile(r"(\w+) (\d+)")


def parse(line: str) -> tuple[str, int]:
    city, cents = SALE.match(line).groups()
    return city, int(cents)


top = (
    mr.read_text("sales", split_size="20kB")
    .map(parse)
    .foldby(itemgetter(0), lambda total, sale: total + sale[1], 0, add, 0)
    .topk(3, key=itemgetter(1))
)
result = mr.compute(top)
assert result.value == sorted(plain.CENTS, key=itemgetter(1), reverse=True)[:3]
assert plain.ran_on_columns(result)
assert plain.had_head_start()
