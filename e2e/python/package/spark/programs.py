"""PySpark programs whose results must be the same on Spark and in a pipeline. `record.py` keeps Spark's."""

import datetime
import decimal

from pyspark.sql import Row, SparkSession, Window
from pyspark.sql import functions as F  # noqa: N812
from pyspark.sql import types as T  # noqa: N812
from pyspark.sql.functions import col, lit

spark = SparkSession.builder.getOrCreate()


def orders():
    return spark.sql(
        """SELECT * FROM VALUES
        (1, 10, 'tea', 2, 1.5D, DATE '2024-01-31'), (2, 10, 'Jam', 1, 4.25D, DATE '2024-02-29'),
        (3, 20, 'tea', 5, NULL, DATE '2024-03-09'), (4, 99, NULL, NULL, double('NaN'), NULL)
        AS t(Id, CustomerId, Item, Qty, `Unit Price`, Day)"""
    )


def customers():
    return spark.createDataFrame(
        [(10, "Ann", "FR"), (20, "Bo", None), (30, "Cy", "FR")], "Id int, Name string, Land string"
    )


def values():
    return spark.sql(
        """SELECT * FROM VALUES
        (7, -2.55D, ' Ab,cD ', TIMESTAMP '2024-03-09 17:45:01.25', DATE '2024-01-31', array(3, 1, NULL, 3), map('k', 1),
         named_struct('City', 'Oslo', 'Zip', 150), '{"a": 1, "B c": {"d": ["x"]}}', '09/03/2024 5:07 PM', true),
        (NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)
        AS t(n, x, s, ts, d, xs, m, Home, j, written, flag)"""
    )


def each(*columns):
    return values().select(*(column.alias(f"c{index}") for index, column in enumerate(columns)))


def operators():
    n, x, s, flag = col("n"), col("x"), col("s"), col("flag")
    return each(
        *(n - (n - 1), 10 - n, n / 2, 2 / n, n % 4, -(n + 1), n**2, 2**n, (n + 1) * 2, n - -1, n * 0.1, n + (x + 1)),
        *((n > 1) == flag, (n > 9) == (x > 0), (n > 1).isNull(), ~flag | flag, ~(flag | flag), n.isNull() == flag),
        *(flag & ((n > 9) | flag), n.eqNullSafe(None), n != 7, n.between(1, 7) == flag, n.isin(1, 7), n.isin([])),
        *(~n.isin({8, 9}), s.like("%b,%"), s.ilike("%CD%"), s.rlike(r"\w,\w"), s.contains("b"), s.startswith(" A")),
        *(s.endswith("x"), s.substr(2, 2), n.bitwiseAND(3), n.bitwiseOR(8), n.bitwiseXOR(1), x.isNaN()),
        *(F.expr("n + 1") * 2, ~F.expr("flag or n = 1"), (n + 1).cast("string"), x.cast(T.DecimalType(5, 1))),
        *(s.try_cast("int"), col("ts").cast("date"), col("d").cast(T.TimestampType()), n.astype("long")),
        *(col("xs")[0], col("xs").getItem(1), col("m")["k"], col("Home.City"), col("Home").Zip, col("home")["city"]),
        *(F.when(n > 1, "big").when(n > 0, s).otherwise("none"), F.when(flag, 1), F.when(flag, None).otherwise(2) + 1),
    )


def literals():
    return each(
        *(lit(0.1), lit(-1e300), lit(float("inf")), lit(3_000_000_000), lit(-5), lit(decimal.Decimal("1.50"))),
        *(lit('it\'s \\ \n "é" -- ; /* %'), lit("${nothing}"), lit(True), lit(None).cast("int"), lit([1, 2])),
        *(lit(datetime.date(2024, 3, 9)), lit(datetime.datetime(2024, 3, 9, 1, 2, 3, 4, tzinfo=datetime.UTC))),
        *(col("ts") + datetime.timedelta(hours=1, milliseconds=5), F.hex(lit(b"ab")), col("s") == "s"),
    )


def dates():
    return each(
        *(F.date_format("ts", "yyyy-MM-dd'T'HH:mm:ss.SSS EEE MMMM D Q a"), F.date_format("d", "yyyyMMdd")),
        *(F.to_timestamp("written", "dd/MM/yyyy h:mm a"), F.to_date("written", "dd/MM/yyyy h:mm a"), F.to_date("ts")),
        *(F.to_timestamp("d"), F.add_months("d", 1), F.date_add("d", 3), F.date_sub("d", "n"), F.datediff("ts", "d")),
        *(F.months_between("ts", "d"), F.date_trunc("hour", "ts"), F.trunc("d", "month"), F.last_day("ts")),
        *(F.year("d"), F.quarter("d"), F.month("d"), F.dayofmonth("d"), F.dayofweek("d"), F.dayofyear("d")),
        *(F.weekofyear("d"), F.weekday("d"), F.hour("ts"), F.minute("ts"), F.second("ts"), F.next_day("d", "Mon")),
        *(F.unix_timestamp("ts"), F.unix_timestamp("written", "dd/MM/yyyy h:mm a"), F.from_unixtime("n")),
        *(F.from_unixtime("n", "HH:mm:ss"), F.timestamp_seconds("x"), F.timestamp_millis("n"), F.unix_micros("ts")),
        *(F.from_utc_timestamp("ts", "Asia/Tokyo"), F.to_utc_timestamp("ts", "Europe/Paris"), F.unix_date("d")),
        *(F.make_date(lit(2024), "n", "n"), F.timestamp_diff("hour", "d", "ts"), F.timestamp_add("day", "n", "ts")),
        *(F.try_to_timestamp("s"), F.extract(lit("year"), "d"), F.date_part(lit("month"), "d"), F.dayname("d")),
        *(F.expr("ts + INTERVAL 2 DAYS"), F.expr("date_format(ts, 'd/M/yy')"), F.current_date() > "2020-01-01"),
    )


def strings():
    return each(
        *(F.trim("s"), F.ltrim("s"), F.rtrim("s"), F.trim("s", lit(" D")), F.upper("s"), F.lower("s"), F.initcap("s")),
        *(F.length("s"), F.concat("s", lit("!")), F.concat_ws("-", "s", "n"), F.concat_ws("-", *["s", "written"])),
        *(F.substring("s", 2, 3), F.substring_index("s", ",", 1), F.split("s", r"\s*,"), F.split("s", ",")[1]),
        *(F.regexp_replace("s", r"(\w),", "$1;"), F.regexp_extract("s", r"(\w+),(\w)", 1), F.instr("s", "b")),
        *(
            F.regexp_extract("s", r"\w+", 0),
            F.locate("c", "s"),
            F.lpad("n", 3, "0"),
            F.rpad("s", 9, "."),
            F.reverse("s"),
        ),
        *(F.translate("s", "Ab", "12"), F.replace("s", lit(","), lit("")), F.repeat("s", 2), F.left("s", lit(2))),
        *(F.right("s", lit(2)), F.format_number("x", 1), F.format_string("%d:%s", "n", "s"), F.ascii("s"), F.md5("s")),
        *(
            F.sha1("s"),
            F.sha2("s", 256),
            F.crc32("s"),
            F.hash("s", "n"),
            F.xxhash64("s"),
            F.base64("s"),
            F.soundex("s"),
        ),
        *(F.unbase64(F.base64("s")).cast("string"), F.decode(F.encode("s", "utf-8"), "utf-8"), F.levenshtein("s", "j")),
        *(F.split_part("s", lit(","), lit(2)), F.overlay("s", lit("_"), 2), F.contains("s", lit(",")), F.btrim("s")),
        *(F.regexp_extract_all("s", lit(r"(\w)"), 1), F.expr(r"regexp_replace(s, '\\s', '')"), F.expr('"a" || s')),
    )


def numbers():
    return each(
        *(F.round("x"), F.round("x", 1), F.bround("x", 1), F.abs("x"), F.ceil("x"), F.floor("x"), F.sqrt("n")),
        *(F.pow("n", 2), F.round(F.exp("n"), 6), F.round(F.log("n"), 6), F.round(F.log(2.0, "n"), 6), F.signum("x")),
        *(F.log10(lit(1000)), F.log2(lit(8)), F.greatest("n", lit(9)), F.least("n", "x"), F.pmod("n", 4), F.hex("n")),
        *(
            F.coalesce("n", lit(0)),
            F.nvl("s", lit("")),
            F.nullif("n", lit(7)),
            F.nvl2("n", "x", lit(1.0)),
            F.isnan("x"),
        ),
        *(F.isnull("n"), F.nanvl("x", lit(0.0)), F.try_divide("n", lit(0)), F.shiftleft("n", 2), F.conv("n", 10, 2)),
        *(
            F.bitwise_not(col("n") + 1),
            F.factorial("n"),
            F.negative("n"),
            F.shiftrightunsigned(-col("n"), 1),
            F.typeof("x"),
        ),
    )


def collections():
    schema = (
        T.StructType()
        .add("a", T.IntegerType())
        .add("B c", T.StructType([T.StructField("d", T.ArrayType(T.StringType()))]))
    )
    return each(
        *(F.size("xs"), F.array_size("xs"), F.array("n", lit(1)), F.array_contains("xs", 3), F.array_distinct("xs")),
        *(F.sort_array("xs", False), F.array_sort("xs"), F.array_max("xs"), F.array_join("xs", "+", "?")),
        *(F.element_at("xs", -1), F.element_at("m", "k"), F.try_element_at("xs", lit(9)), F.get("xs", 0)),
        *(F.array_position("xs", 1), F.array_remove("xs", 3), F.array_prepend("xs", 0), F.array_append("xs", 0)),
        *(F.slice("xs", 2, 2), F.sequence(lit(5), "n"), F.arrays_overlap("xs", F.array("n")), F.array_repeat("n", 2)),
        *(F.array_union("xs", F.array("n")), F.flatten(F.array("xs", "xs")), F.map_keys("m"), F.map_values("m")),
        *(
            F.create_map(lit("a"), "n"),
            F.create_map([lit("a"), lit(1)])[col("s")],
            F.struct("n", col("s").alias("S 2")),
        ),
        *(F.to_json(F.struct("Home.City", "d")), F.to_json(F.struct("*")), F.get_json_object("j", "$.a")),
        *(
            F.from_json("j", schema),
            F.from_json("j", "a INT").a,
            F.from_json("j", "map<string,string>", {"mode": "PERMISSIVE"}),
        ),
        *(
            F.transform("xs", lambda n: n + col("n")),
            F.filter("xs", lambda x, i: i > 1),
            F.exists("xs", lambda x: x > 2),
        ),
        *(F.aggregate("xs", lit(0), lambda a, x: a + F.coalesce(x, lit(0))), F.from_csv("s", "a STRING, b STRING")),
        F.transform("xs", lambda x: F.transform("xs", lambda y: x * y)),
        F.expr("transform(xs, x -> x + n)"),
    )


def aggregates():
    return orders().agg(
        *(F.count("*"), F.count("Qty"), F.countDistinct("Item"), F.count_distinct("Item", "Qty"), F.sum("Qty")),
        *(F.avg("Qty"), F.min("Day"), F.max("Item"), F.round(F.stddev("Qty"), 6), F.sum_distinct("CustomerId")),
        *(F.max_by("Item", "Qty"), F.median("Qty").alias("a"), F.percentile_approx("Qty", 0.5).alias("b")),
        *(
            F.sort_array(F.collect_set("Item")).alias("c"),
            F.count_if(col("Qty") > 1).alias("d"),
            F.mode("Item").alias("e"),
        ),
        *(F.sum(F.when(col("Qty") > 1, 1).otherwise(0)).alias("f"), F.percentile("Qty", 0.25).alias("g")),
        F.approx_count_distinct("Item").alias("h"),
    )


def windows():
    by_customer = Window.partitionBy("CustomerId").orderBy(col("Id").desc())
    everything = Window.orderBy("Id")
    return orders().select(
        "Id",
        F.row_number().over(by_customer).alias("a"),
        F.rank().over(Window.orderBy(F.asc_nulls_last("Item"))).alias("b"),
        F.lag("Qty").over(everything).alias("c"),
        F.lead("Item", 2, "none").over(everything).alias("d"),
        F.sum("Qty").over(everything.rowsBetween(Window.unboundedPreceding, Window.currentRow)).alias("e"),
        F.avg("Qty").over(everything.rangeBetween(-1, 1)).alias("f"),
        F.last("Item", ignorenulls=True).over(everything).alias("g"),
        F.count("*").over(Window.partitionBy(F.lower("Item"))).alias("h"),
        F.ntile(2).over(Window.orderBy(["Item", F.desc("Id")])).alias("i"),
        (col("Qty") / F.sum("Qty").over(Window.partitionBy())).alias("j"),
        F.first("Item").over(by_customer).alias("k"),
    )


def names_keep_their_case():
    return orders().select("Id", "customerid", col("Item").alias("The `Item`.x"), col("Qty").cast("long"), "Unit Price")


def with_column_replaces_in_place():
    return orders().withColumn("item", F.upper("Item")).withColumn("Total", col("Qty") * col("Unit Price"))


def with_columns_see_the_old_values():
    return orders().withColumns({"Id": col("Qty"), "Qty": col("Id"), "New": col("Id") + 1})


def renames_and_drops():
    renamed = orders().withColumnRenamed("Unit Price", "price").withColumnRenamed("absent", "x")
    return renamed.withColumnsRenamed({"Id": "order", "Qty": "Id"}).drop("day", "absent").drop(col("Item"))


def rename_onto_a_name_then_drop_it():
    df = orders()
    return df.withColumnRenamed("Qty", "Item").drop(df.Item).filter("Item > 1")


def long_chain():
    df = orders()
    for index in range(260):
        df = df.withColumn(f"c{index}", col("Id") + index)
    for index in range(260):
        df = df.withColumnRenamed(f"c{index}", f"d{index}")
    return df.select("Id", "d0", "d259")


def select_expressions():
    return orders().selectExpr("*", "Id + 1 as Next", "cast(Qty as string) AS `Q t`", "upper(Item) shout", "`Day` d")


def stars():
    return values().select("n", "Home.*", "Home.City").toDF("n", "a", "b", "c")


def filter_on_a_column_that_was_left_out():
    df = orders()
    return df.select("Id").withColumn("one", lit(1)).filter(col("Qty") > 1).where(df.Item == "tea")


def sort_then_select_then_limit():
    return orders().orderBy(F.desc("Qty")).select("Item", "Id").limit(2)


def sort_on_a_column_that_was_left_out():
    return orders().select("Id").orderBy("Qty", ascending=False).limit(1)


def sort_then_filter_then_limit():
    return orders().orderBy(F.desc("Id")).withColumn("One", lit(1)).filter("Qty > 0").limit(1)


def all_columns_of_a_join_as_arguments():
    joined = orders().alias("o").join(customers().withColumnRenamed("Id", "CustomerId"), "CustomerId", "left")
    return joined.select(F.to_json(F.struct("*")).alias("a"), F.expr("hash(*) AS b"), F.struct("o.*").alias("c"))


def filter_after_a_window():
    return orders().withColumn("n", F.row_number().over(Window.orderBy("Id"))).filter("Id > 2")


def generators():
    exploded = values().withColumn("e", F.explode("xs")).select("e", F.posexplode("xs").alias("at", "v"))
    return exploded.filter(col("at") < 2)


def generators_with_their_own_names():
    return values().select("n", F.explode_outer("m")).withColumn("value", col("value") + 1)


def join_by_names():
    return orders().join(customers().withColumnRenamed("Id", "CustomerId"), "CustomerId", "left")


def full_join_by_names():
    return orders().join(customers().withColumnRenamed("Id", "CustomerId"), ["customerid"], "outer").drop("Day")


def key_of_the_other_side():
    right = customers().withColumnRenamed("Id", "CustomerId")
    return orders().join(right, "CustomerId", "left").filter(right.CustomerId.isNull()).select("Id", "CustomerId")


def join_with_twin_columns():
    o, c = orders(), customers()
    joined = o.join(c, o.CustomerId == c.Id).filter(c.Id > 0).withColumn("Name", F.upper(c.Name))
    return joined.select(o.Id, c["Id"].alias("Customer"), "Name")


def join_then_drop_a_twin():
    o, c = orders(), customers()
    return o.join(c, [o.CustomerId == c.Id, c.Land.isNotNull()], "right").drop(o.Id)


def join_with_aliases():
    joined = orders().alias("o").join(customers().alias("c"), F.expr("o.CustomerId = c.Id"), "left_outer")
    return joined.where("c.Id is not null").selectExpr("o.*", "c.Id + o.Id as Both", "c.Name")


def join_of_three():
    o, c, d = orders().alias("o"), customers().alias("c"), customers().alias("d")
    joined = o.join(F.broadcast(c), col("o.CustomerId") == col("c.Id")).join(d, col("c.Land") == col("d.Land"))
    return joined.groupBy("d.Id", col("c.Name")).agg(F.sum("o.Qty").alias("Qty"))


def join_with_its_own_aggregate():
    o = orders()
    most = o.groupBy("CustomerId").agg(F.max("Qty").alias("Most"))
    return o.join(most, (o.CustomerId == most.CustomerId) & (o.Qty == most.Most)).select("Id", "Most")


def star_of_one_side():
    o, c = orders(), customers()
    return o.join(c, o.CustomerId == c.Id).select(c["*"], o.Qty)


def semi_anti_and_cross():
    o, c = orders(), customers()
    semi, anti = (c.join(o, o.CustomerId == c.Id, how) for how in ("left_semi", "leftanti"))
    return semi.crossJoin(anti.select(col("Name").alias("Other")))


def unions():
    o = orders().select("Id", "Item")
    c = customers().select(col("Name").alias("item"), "Id", "Land")
    return o.union(o).unionAll(o).unionByName(c, allowMissingColumns=True)


def set_operations():
    a, b = orders().select("CustomerId"), customers().select("Id")
    return a.intersect(b).union(a.subtract(b)).union(a.exceptAll(b)).union(a.distinct())


def duplicates():
    return orders().orderBy("Id").dropDuplicates(["CustomerId"]).select("CustomerId", "Id")


def filling():
    return orders().fillna(0).na.fill("none").fillna({"Day": "2000-01-01"})


def dropping():
    df = orders().drop("Day")
    return df.dropna().union(df.na.drop(subset=["Unit Price"])).union(df.dropna(thresh=4)).union(df.dropna("all"))


def replacing():
    return orders().replace("tea", "chai").replace([1, 2], [100, None], ["Qty"]).na.replace({10: 11})


def groups():
    by_year = orders().groupBy(F.year("Day").alias("Year"), lit(1).alias("One"), "Item")
    return by_year.agg({"Qty": "sum"}).withColumnRenamed("sum(Qty)", "Qty").filter(col("Qty") > 0)


def group_shortcuts():
    return orders().groupBy(["Item"]).count().join(orders().groupby("Item").max("Qty", "Id"), "Item")


def rollups():
    return orders().rollup("CustomerId", "Item").agg(F.sum("Qty").alias("Qty"), F.grouping("Item").alias("All"))


def time_windows():
    counts = values().groupBy(F.window("ts", "10 minutes", "5 minutes")).count()
    return counts.select("window.start", col("window.end"), "count")


def pivots():
    one = orders().groupBy("CustomerId").pivot("Item", ["tea", "Jam"]).sum("Qty")
    two = orders().groupBy("CustomerId").pivot("Qty").agg(F.max("Id").alias("id"), F.min("Item").alias("item"))
    return one.join(two, "CustomerId")


def unpivots():
    return orders().unpivot("Item", ["Id", "Qty"], "what", "value")


def temporary_views():
    orders().createOrReplaceTempView("Recent")
    sql = "WITH big AS (SELECT * FROM recent WHERE Qty > :least) SELECT Id -- why not\n FROM big ORDER BY Id;"
    return spark.sql(sql, {"least": 1}).union(spark.sql("SELECT Id FROM {c}", c=customers()))


def struct_fields_set_and_dropped():
    home = col("Home")
    deep = F.struct(home.alias("Inner"), col("n"))
    return each(
        home.withField("zip", col("n") + 1),
        home.withField("Land", lit("NO")).dropFields("City", "Absent"),
        deep.withField("Inner.Zip", lit(None).cast("int")).withField("Inner.New", col("flag")),
        deep.dropFields("Inner.City")["Inner"],
        F.size(F.coalesce(col("xs"), F.array())),
    )


def structs_united_by_name():
    def rows(*names):
        record = F.when(col("Id") < 4, F.struct(*names))
        return orders().select(record.alias("one"), F.array(record).alias("all"))

    return rows("Id", "Qty").unionByName(rows("Qty", "Id")).unionByName(rows("Item", "Id"), allowMissingColumns=True)


def a_window_has_its_last_keys():
    window = Window.partitionBy("Item").orderBy("Id").partitionBy("CustomerId").orderBy(F.desc("Id"))
    return orders().select("Id", F.row_number().over(window).alias("n"))


def made_from_values():
    rows = [Row(a=1, b=[1.5], c=Row(d="x"), e={"k": True}), Row(a=None, b=[], c=None, e=None)]
    return spark.createDataFrame(rows).crossJoin(spark.range(1, 3))


def looking_at_columns_and_rows():
    df = orders()
    texts = [name for name, kind in df.dtypes if kind == "string"]
    wholes = [field.name for field in df.schema.fields if isinstance(field.dataType, T.IntegerType)]
    first = df.orderBy("Id").first()
    facts = (df.columns, texts, wholes, df.count(), df.isEmpty(), first.Day, first["Unit Price"], first.asDict()["Id"])
    return spark.range(1).select(lit(repr(facts)).alias("facts"))


PROGRAMS = {
    name: function
    for name, function in globals().items()
    if getattr(function, "__module__", "") == __name__ and name not in ("orders", "customers", "values", "each")
}
