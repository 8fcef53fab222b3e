"""Models that are materialized views and streaming tables."""

ORDERS = "{{ this.schema }}.orders"


class TestMaterializedView:
    def test_it_follows_its_source_and_its_edits(self, shop):
        shop.sql("create table @orders as values ('FR', 1), ('FR', 2), ('DE', 4) as t(country, cents)")
        shop.model("paid", "view", f"select * from {ORDERS}")
        shop.model("revenue", "materialized_view", "select country, sum(cents) c from {{ ref('paid') }} group by 1")
        shop.dbt("run")
        assert shop.rows("revenue") == [("DE", 4), ("FR", 3)]
        assert shop.kinds()["revenue"] == "MATERIALIZED_VIEW"

        shop.sql("insert into @orders values ('DE', 5)")
        assert shop.dbt("run", "-s", "revenue")[0].adapter_response["rows_affected"] == 1
        assert shop.rows("revenue") == [("DE", 9), ("FR", 3)]

        shop.model("paid", "view", f"select * from {ORDERS} where cents > 1")
        shop.dbt("run")
        assert shop.rows("revenue") == [("DE", 9), ("FR", 2)]

        shop.model("revenue", "materialized_view", "select max(country) as last from {{ ref('paid') }} -- the end")
        shop.dbt("run")
        assert shop.rows("revenue") == [("FR",)]

        assert shop.dbt("run", "-s", "revenue", "--full-refresh")[0].adapter_response["rows_affected"] == 1
        shop.model("revenue", "materialized_view", "select absent from {{ ref('paid') }}")
        assert "absent" in shop.failure("run")
        assert shop.rows("revenue") == [("FR",)]


class TestStreamingTable:
    def test_it_reads_each_file_once_and_loses_no_rows_unasked(self, shop, landing):
        folder = landing / "clicks"
        folder.mkdir()
        source = f"from stream read_files('{folder}', format => 'json')"
        shop.model("clicks", "streaming_table", f"select id {source}")
        assert "no data yet" in shop.failure("run")
        assert shop.pipelines() == set()

        (folder / "1.json").write_text('{"id": 1}')
        shop.dbt("run")
        assert shop.kinds() == {"clicks": "STREAMING_TABLE"}

        (folder / "2.json").write_text('{"id": 2}')
        shop.model("clicks", "streaming_table", f"select id * 10 as id {source}")
        shop.dbt("run")
        assert shop.rows("clicks") == [(1,), (20,)]
        shop.dbt("run", "--full-refresh")
        assert shop.rows("clicks") == [(10,), (20,)]

        (folder / "1.json").unlink()
        assert "set `allow_data_loss` in the model's config" in shop.failure("run", "--full-refresh")
        assert shop.rows("clicks") == [(10,), (20,)]
        shop.model("clicks", "streaming_table", f"select id {source}", allow_data_loss=True)
        shop.dbt("run", "--full-refresh")
        assert shop.rows("clicks") == [(2,)]


class TestStreamOfAModel:
    def test_it_takes_the_appends_and_is_not_run_empty(self, shop):
        shop.model("log", "incremental", "select {{ 2 if is_incremental() else 1 }} as id")
        shop.model("copy", "streaming_table", "select * from stream({{ ref('log') }})")
        shop.dbt("run")
        assert "would lose rows for good" in shop.failure("run", "--empty")
        shop.dbt("run", "-s", "copy")
        assert shop.rows("copy") == [(1,), (2,)]


class TestChangeOfMaterialization:
    def test_each_kind_takes_the_place_of_another(self, shop):
        shop.sql("create table @orders as select 1 as id")
        shop.model("below", "materialized_view", "select * from {{ ref('it') }}")
        table, view = ("table", "MANAGED"), ("view", "VIEW")
        kept, stream = ("materialized_view", "MATERIALIZED_VIEW"), ("streaming_table", "STREAMING_TABLE")
        for step, (kind, stored) in enumerate([table, kept, stream, kept, view, stream, table]):
            source = f"stream({ORDERS})" if kind == "streaming_table" else ORDERS
            shop.model("it", kind, f"select id + {step} as id from {source}")
            shop.dbt("run")
            assert shop.kinds() == {"orders": "MANAGED", "it": stored, "below": "MATERIALIZED_VIEW"}
            assert shop.rows("it") == shop.rows("below") == [(1 + step,)]
            assert shop.pipelines() == ({"below"} if kind in ("table", "view") else {"below", "it"})

        for kind in ("materialized_view", "view"):
            shop.model("it", kind, f"select absent from {ORDERS}")
            assert "absent" in shop.failure("run")
            assert shop.rows("it") == [(7,)]
            assert shop.pipelines() == {"below"}


class TestDrop:
    def test_the_pipeline_goes_with_its_table(self, shop):
        shop.sql("create table @orders as select 1 as id")
        shop.model("kept", "materialized_view", f"select * from {ORDERS}")
        shop.model("stream", "streaming_table", f"select * from stream({ORDERS})")
        drops = "{% do adapter.drop_relation(ref('kept')) %}{% do drop_relation(ref('stream')) %}"
        shop.write("macros/tidy.sql", f"{{% macro tidy() %}}{drops}{{% endmacro %}}")
        shop.dbt("run")
        assert shop.pipelines() == {"kept", "stream"}
        shop.dbt("run-operation", "tidy")
        assert (shop.kinds(), shop.pipelines()) == ({"orders": "MANAGED"}, set())
        shop.dbt("run")
        assert shop.rows("kept") == shop.rows("stream") == [(1,)]


class TestAnotherPipelinesTable:
    def test_it_is_left_alone(self, shop, client):
        client.deploy_sql("theirs", f"create materialized view {shop.schema}.gold as select 1 as id")
        client.run("theirs")
        for kind in ("table", "materialized_view"):
            shop.model("gold", kind, "select 2 as id")
            assert "belongs to the pipeline `theirs`" in shop.failure("run")
        assert shop.rows("gold") == [(1,)]
        client.delete("theirs")
        shop.sql("drop table @gold")


class TestAnotherCatalog:
    def test_models_are_built_in_it(self, shop, client):
        shop.model("Orders", "table", "select 1 as id", database="Main")
        shop.model("kept", "materialized_view", "select * from {{ ref('Orders') }}", database="Main")
        shop.dbt("run")
        shop.dbt("run")
        assert shop.sql("select * from main.@kept") == [(1,)]
        assert f"dbt.main.{shop.schema}.kept" in [each.name for each in client.pipelines()]
        assert len(shop.dbt("docs", "generate").nodes) == 2
