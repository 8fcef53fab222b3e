{% materialization incremental, adapter='alluvium' %}
  {% set relation = this.incorporate(type='table') %}
  {% set existing = load_cached_relation(this) %}
  {% set strategy = adapter.get_incremental_strategy_macro(context, config.get('incremental_strategy') or 'default') %}
  {% set on_schema_change = incremental_validate_on_schema_change(config.get('on_schema_change'), default='ignore') %}
  {% do alluvium_before() %}

  {% if existing is none or not existing.is_table or should_full_refresh() %}
    {% do alluvium_replace(relation, sql) %}
  {% else %}
    {% if config.get('contract').enforced %}{% do get_assert_columns_equivalent(sql) %}{% endif %}
    {% set arrivals = make_temp_relation(relation).incorporate(type='view') %}
    {% do run_query(get_create_table_as_sql(true, arrivals, sql)) %}
    {% set columns = process_schema_changes(on_schema_change, arrivals, existing) or adapter.get_columns_in_relation(existing) %}
    {% set build = strategy({
      'target_relation': relation,
      'temp_relation': arrivals,
      'unique_key': config.get('unique_key'),
      'dest_columns': columns,
      'incremental_predicates': config.get('predicates') or config.get('incremental_predicates'),
    }) %}
    {% call statement('main') %}{{ build }}{% endcall %}
    {% do adapter.drop_relation(arrivals) %}
  {% endif %}

  {% do alluvium_after(relation) %}
  {{ return({'relations': [relation]}) }}
{% endmaterialization %}

{% macro alluvium__get_incremental_default_sql(arguments) %}
  {{ return(get_incremental_merge_sql(arguments) if arguments.unique_key else get_incremental_append_sql(arguments)) }}
{% endmacro %}

{% macro alluvium__get_incremental_insert_overwrite_sql(arguments) %}
  {% set columns = arguments.dest_columns | join(', ', 'quoted') %}
  {% set partitions = alluvium_list(config.get('partition_by')) %}
  {% if partitions %}
    insert into {{ arguments.target_relation }} ({{ columns }})
    replace where {{ adapter.partitions_in(arguments.temp_relation, partitions) }}
  {% else %}
    insert overwrite {{ arguments.target_relation }} ({{ columns }})
  {% endif %}
  select {{ columns }} from {{ arguments.temp_relation }}
{% endmacro %}
