"""Incremental models, seeds, snapshots, documentation, rights and the token."""

import csv
import io
import json
from datetime import date

import pytest
from dbt.tests.util import run_dbt_and_capture

AWKWARD = 'it\'s \\ "100%s"; ${name} -- /* `é`\nend\\'


class TestIncremental:
    def test_each_strategy(self, shop):
        sql = "select * from {{ this.schema }}.arrivals"
        shop.model("appended", "incremental", sql)
        shop.model("merged", "incremental", sql, unique_key=["id"], on_schema_change="append_new_columns")
        shop.model("whole", "incremental", sql, incremental_strategy="insert_overwrite")
        shop.model("parted", "incremental", sql, incremental_strategy="insert_overwrite", partition_by="part")
        shop.sql("create table @arrivals as values (1, 'a'), (2, 'b\\''), (3, null) as t(id, part)")
        shop.dbt("run")
        shop.sql("create or replace table @arrivals as values (1, 'b\\'', 7), (4, null, 8) as t(id, part, more)")
        shop.dbt("run")
        assert shop.rows("appended") == [(1, "b'"), (1, "a"), (2, "b'"), (3, None), (4, None)]
        assert shop.rows("merged") == [(1, "b'", 7), (2, "b'", None), (3, None, None), (4, None, 8)]
        assert shop.rows("whole") == [(1, "b'"), (4, None)]
        assert shop.rows("parted") == [(1, "b'"), (1, "a"), (4, None)]

        shop.sql("delete from @arrivals")
        shop.dbt("run", "-s", "parted")
        assert len(shop.rows("parted")) == 3
        shop.dbt("run", "-s", "parted", "--full-refresh")
        assert shop.rows("parted") == []
        assert set(shop.kinds()) == {"arrivals", "appended", "merged", "whole", "parted"}


class TestSeeds:
    def test_values_arrive_as_they_are_or_not_at_all(self, shop):
        text = io.StringIO()
        rows = [["id", "the `text`", "day", "price", "ok"], [2**62, AWKWARD, "2024-02-29", 1.5, "true"], [1, *[""] * 4]]
        csv.writer(text, lineterminator="\n").writerows(rows)
        shop.write("seeds/odd.csv", text.getvalue())
        shop.write("seeds/bare.csv", "id,name\n")
        shop.write("seeds/long.csv", "id,text\n" + "".join(f"{number},{'x' * 2000}\n" for number in range(600)))
        shop.dbt("seed")
        stored = [(1, None, None, None, None), (2**62, AWKWARD, date(2024, 2, 29), 1.5, True)]
        assert shop.rows("odd") == stored
        assert shop.rows("bare") == []
        assert shop.sql("select count(*), sum(id) from @long") == [(600, sum(range(600)))]
        assert set(shop.kinds()) == {"odd", "bare", "long"}

        shop.write("seeds/odd.yml", "seeds: [{name: odd, config: {column_types: {id: int}}}]")
        assert f"`id` of type int cannot hold {2**62}" in shop.failure("seed", "-s", "odd")
        assert shop.rows("odd") == stored


class TestSnapshot:
    def test_deletes_are_recorded(self, shop):
        config = "config(strategy='check', check_cols='all', unique_key='id', hard_deletes='new_record')"
        body = f"{{{{ {config} }}}} select * from {{{{ this.schema }}}}.people"
        shop.write("snapshots/history.sql", f"{{% snapshot history %}}{body}{{% endsnapshot %}}")
        shop.sql("create table @people as values (1, 'a'), (2, 'b') as t(id, name)")
        shop.dbt("snapshot")
        shop.sql("insert overwrite @people values (1, 'c')")
        shop.dbt("snapshot")
        now = shop.sql("select id, name, dbt_is_deleted from @history where dbt_valid_to is null order by id")
        assert now == [(1, "c", "False"), (2, "b", "True")]
        assert len(shop.rows("history")) == 4
        assert set(shop.kinds()) == {"people", "history"}


class TestDocumentation:
    def test_descriptions_are_stored_as_they_are(self, shop):
        shop.sql("create table @orders as select 1 as id, 2 as cents")
        kinds = ["table", "view", "materialized_view", "streaming_table"]
        for kind in kinds:
            source = ("stream " if kind == "streaming_table" else "") + "{{ this.schema }}.orders"
            shop.model(f"a_{kind}", kind, f"select * from {source}", persist_docs={"relation": True, "columns": True})
        for description in ("first", AWKWARD):
            columns = [{"name": "cents", "description": description}]
            models = [{"name": f"a_{kind}", "description": description, "columns": columns} for kind in kinds]
            shop.write("models/schema.yml", json.dumps({"models": models}))
            shop.dbt("run")
        nodes = shop.dbt("docs", "generate").nodes
        for kind in kinds:
            node = nodes[f"model.test.a_{kind}"]
            assert (node.metadata.type, node.metadata.comment) == (kind, AWKWARD)
            assert {name: each.comment for name, each in node.columns.items()} == {"id": None, "cents": AWKWARD}


class TestGrants:
    def test_rights_follow_the_config(self, shop):
        shop.sql(f"grant select on schema {shop.schema} to everyone")
        for grants, expected in [
            ({"select": ["ann", "bi-tool"]}, {("ann", "SELECT"), ("bi-tool", "SELECT")}),
            ({"all": ["ann"]}, {("ann", "SELECT"), ("ann", "MODIFY")}),
            ({"select": []}, set()),
        ]:
            shop.model("gold", "materialized_view", "select 1 as id", grants=grants)
            shop.dbt("run")
            assert {row[:2] for row in shop.sql("show grants on table @gold") if row[2] == "TABLE"} == expected
        shop.model("gold", "materialized_view", "select 1 as id", grants={"insert": ["ann"]})
        assert "`insert` is not a right" in shop.failure("run")


class TestContract:
    def test_columns_and_constraints_are_enforced(self, shop):
        columns = [{"name": "id", "data_type": "int", "constraints": [{"type": "not_null"}]}]
        shop.write("models/schema.yml", json.dumps({"models": [{"name": "sure", "columns": columns}]}))
        shop.model("sure", "table", "select 1 as id", contract={"enforced": True})
        shop.dbt("run")
        for sql, complaint in [("select 'a' as id", "data type mismatch"), ("select cast(null as int) id", "NULL")]:
            shop.model("sure", "table", sql, contract={"enforced": True})
            assert complaint in shop.failure("run")
        assert shop.rows("sure") == [(1,)]


class TestHooksAndUnitTests:
    def test_they_run(self, shop):
        hook = "insert into {{ this }} values ('a;b'); /* ; /* ; */ */ insert into {{ this }} values ('c'); -- done;"
        shop.model("words", "table", "select 'z' as word", post_hook=hook, tblproperties={"owner's": True})
        months = "{{ datediff(\"'2024-01-31'\", \"'2024-02-01'\", 'month') }}"
        shop.model("loud", "view", f"select upper(word) as word, {months} as d from {{{{ ref('words') }}}}")
        given = [{"input": "ref('words')", "rows": [{"word": "it's"}]}]
        test = {"name": "shouts", "model": "loud", "given": given, "expect": {"rows": [{"word": "IT'S", "d": 1}]}}
        shop.write("models/schema.yml", json.dumps({"unit_tests": [test]}))
        assert [each.status for each in shop.dbt("build")] == ["success", "pass", "success"]
        assert shop.rows("loud") == [("A;B", 1), ("C", 1), ("Z", 1)]
        assert ("owner's", "true") in shop.sql("show tblproperties @words")
        assert set(shop.kinds()) == {"words", "loud"}


class TestToken:
    def test_it_is_in_nothing_that_dbt_writes(self, shop, token, logs_dir):
        shop.model("kept", "materialized_view", "select 1 as id -- {{ target }}")
        shop.model("wrong", "table", "select absent")
        printed = run_dbt_and_capture(["--debug", "run"], expect_pass=False)[1]
        printed += run_dbt_and_capture(["--debug", "debug"])[1]
        files = [*shop.root.glob("target/**/*"), *shop.root.joinpath(logs_dir).glob("*")]
        written = b"".join(file.read_bytes() for file in files if file.is_file())
        assert "Connection test" in printed and b"Running the pipeline" in written
        assert token not in printed and token.encode() not in written

    def test_a_wrong_one_is_refused(self, shop, server):
        output = {"type": "alluvium", "server": server, "token": "not-the-token-of-this-server"}
        shop.write("other/profiles.yml", json.dumps({"test": {"target": "it", "outputs": {"it": output}}}))
        with pytest.raises(Exception, match="token") as refusal:
            shop.dbt("run", "--profiles-dir", "other")
        assert output["token"] not in str(refusal.value)
