"""Eight of TPC-H's queries in `dask.dataframe`.

Each takes the folder of the tables, and returns the answer's rows as tuples. Decimals become floats as they
are read, which favours this peer: pandas is slow with `Decimal` objects.
"""

from datetime import date

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa

#: tpchgen-cli marks text as string views, which pandas cannot filter.
DTYPES = {
    pa.decimal128(15, 2): pd.ArrowDtype(pa.float64()),
    pa.string_view(): pd.ArrowDtype(pa.large_string()),
    pa.date32(): pd.ArrowDtype(pa.date32()),
}


def read(folder, table, columns):
    # By default a file of scale 1 is one partition, which would leave a worker idle.
    return dd.read_parquet(
        folder / f"{table}.parquet",
        columns=columns.split(),
        split_row_groups=9,
        arrow_to_pandas={"types_mapper": DTYPES.get},
    )


def with_revenue(lines):
    return lines.assign(revenue=lines.l_extendedprice * (1 - lines.l_discount))


def rows(frame):
    return list(frame.itertuples(index=False, name=None))


def q1(folder):
    columns = "l_returnflag l_linestatus l_quantity l_extendedprice l_discount l_tax l_shipdate"
    lines = read(folder, "lineitem", columns)
    lines = with_revenue(lines[lines.l_shipdate <= date(1998, 9, 2)])
    lines = lines.assign(charge=lines.revenue * (1 + lines.l_tax))
    totals = lines.groupby(["l_returnflag", "l_linestatus"]).agg(
        quantity=("l_quantity", "sum"),
        base=("l_extendedprice", "sum"),
        discounted=("revenue", "sum"),
        charged=("charge", "sum"),
        mean_quantity=("l_quantity", "mean"),
        mean_price=("l_extendedprice", "mean"),
        mean_discount=("l_discount", "mean"),
        lines=("l_quantity", "count"),
    )
    return rows(totals.compute().sort_index().reset_index())


def q3(folder):
    day = date(1995, 3, 15)
    customers = read(folder, "customer", "c_custkey c_mktsegment")
    orders = read(folder, "orders", "o_orderkey o_custkey o_orderdate o_shippriority")
    lines = read(folder, "lineitem", "l_orderkey l_extendedprice l_discount l_shipdate")
    orders = orders[orders.o_orderdate < day].merge(
        customers[customers.c_mktsegment == "BUILDING"], left_on="o_custkey", right_on="c_custkey"
    )
    sales = with_revenue(
        lines[lines.l_shipdate > day].merge(orders, left_on="l_orderkey", right_on="o_orderkey")
    )
    totals = sales.groupby(["l_orderkey", "o_orderdate", "o_shippriority"]).revenue.sum().reset_index()
    top = totals.astype({"revenue": float}).nlargest(10, "revenue").compute()
    return rows(top[["l_orderkey", "revenue", "o_orderdate", "o_shippriority"]])


def q4(folder):
    orders = read(folder, "orders", "o_orderkey o_orderdate o_orderpriority")
    lines = read(folder, "lineitem", "l_orderkey l_commitdate l_receiptdate")
    orders = orders[(orders.o_orderdate >= date(1993, 7, 1)) & (orders.o_orderdate < date(1993, 10, 1))]
    late = lines[lines.l_commitdate < lines.l_receiptdate]
    orders = orders.merge(late, left_on="o_orderkey", right_on="l_orderkey", how="leftsemi")
    return rows(orders.groupby("o_orderpriority").size().compute().sort_index().reset_index())


def q5(folder):
    regions = read(folder, "region", "r_regionkey r_name")
    nations = read(folder, "nation", "n_nationkey n_regionkey n_name")
    customers = read(folder, "customer", "c_custkey c_nationkey")
    orders = read(folder, "orders", "o_orderkey o_custkey o_orderdate")
    lines = read(folder, "lineitem", "l_orderkey l_suppkey l_extendedprice l_discount")
    suppliers = read(folder, "supplier", "s_suppkey s_nationkey")
    orders = orders[(orders.o_orderdate >= date(1994, 1, 1)) & (orders.o_orderdate < date(1995, 1, 1))]
    sales = (
        regions[regions.r_name == "ASIA"]
        .merge(nations, left_on="r_regionkey", right_on="n_regionkey")
        .merge(customers, left_on="n_nationkey", right_on="c_nationkey")
        .merge(orders, left_on="c_custkey", right_on="o_custkey")
        .merge(lines, left_on="o_orderkey", right_on="l_orderkey")
        .merge(suppliers, left_on=["l_suppkey", "n_nationkey"], right_on=["s_suppkey", "s_nationkey"])
    )
    totals = with_revenue(sales).groupby("n_name").revenue.sum().compute()
    return rows(totals.sort_values(ascending=False).reset_index())


def q6(folder):
    lines = read(folder, "lineitem", "l_shipdate l_discount l_quantity l_extendedprice")
    # Halfway between cents, since a decimal's float may be off in its last place.
    lines = lines[
        (lines.l_shipdate >= date(1994, 1, 1))
        & (lines.l_shipdate < date(1995, 1, 1))
        & lines.l_discount.between(0.045, 0.075)
        & (lines.l_quantity < 24)
    ]
    return [((lines.l_extendedprice * lines.l_discount).sum().compute(),)]


def q10(folder):
    nations = read(folder, "nation", "n_nationkey n_name")
    customers = read(folder, "customer", "c_custkey c_name c_acctbal c_nationkey c_address c_phone c_comment")
    orders = read(folder, "orders", "o_orderkey o_custkey o_orderdate")
    lines = read(folder, "lineitem", "l_orderkey l_returnflag l_extendedprice l_discount")
    orders = orders[(orders.o_orderdate >= date(1993, 10, 1)) & (orders.o_orderdate < date(1994, 1, 1))]
    returns = lines[lines.l_returnflag == "R"].merge(orders, left_on="l_orderkey", right_on="o_orderkey")
    losses = with_revenue(returns).groupby("o_custkey").revenue.sum().reset_index()
    top = (
        customers.merge(losses, left_on="c_custkey", right_on="o_custkey")
        .merge(nations, left_on="c_nationkey", right_on="n_nationkey")
        .astype({"revenue": float})
        .nlargest(20, "revenue")
        .compute()
    )
    return rows(
        top[["c_custkey", "c_name", "revenue", "c_acctbal", "n_name", "c_address", "c_phone", "c_comment"]]
    )


def q12(folder):
    orders = read(folder, "orders", "o_orderkey o_orderpriority")
    lines = read(folder, "lineitem", "l_orderkey l_shipmode l_shipdate l_commitdate l_receiptdate")
    late = lines[
        lines.l_shipmode.isin(["MAIL", "SHIP"])
        & (lines.l_shipdate < lines.l_commitdate)
        & (lines.l_commitdate < lines.l_receiptdate)
        & (lines.l_receiptdate >= date(1994, 1, 1))
        & (lines.l_receiptdate < date(1995, 1, 1))
    ].merge(orders, left_on="l_orderkey", right_on="o_orderkey")
    high = late.o_orderpriority.isin(["1-URGENT", "2-HIGH"]).astype(int)
    counts = late.assign(high=high, low=1 - high).groupby("l_shipmode")[["high", "low"]].sum()
    return rows(counts.compute().sort_index().reset_index())


def q14(folder):
    parts = read(folder, "part", "p_partkey p_type")
    lines = read(folder, "lineitem", "l_partkey l_shipdate l_extendedprice l_discount")
    lines = lines[(lines.l_shipdate >= date(1995, 9, 1)) & (lines.l_shipdate < date(1995, 10, 1))]
    sales = with_revenue(lines.merge(parts, left_on="l_partkey", right_on="p_partkey"))
    promoted = sales.revenue.where(sales.p_type.str.startswith("PROMO"), 0)
    return [((100 * promoted.sum() / sales.revenue.sum()).compute(),)]


QUERIES = {1: q1, 3: q3, 4: q4, 5: q5, 6: q6, 10: q10, 12: q12, 14: q14}
