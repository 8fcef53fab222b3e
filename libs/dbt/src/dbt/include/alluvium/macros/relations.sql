{% macro alluvium_list(value) %}
  {{ return([value] if value is string else value or []) }}
{% endmacro %}

{% macro alluvium_comment_clause() -%}
  {% if config.persist_relation_docs() and model.description %} comment {{ adapter.literal(model.description) }}{% endif %}
{%- endmacro %}

{% macro alluvium_table_clauses() -%}
  {%- for key, clause in [('partition_by', 'partitioned by'), ('cluster_by', 'cluster by')] if config.get(key) %}
    {{ clause }} ({% for name in alluvium_list(config.get(key)) %}{{ adapter.quote(name) }}{{ ', ' if not loop.last }}{% endfor %})
  {%- endfor %}
  {{- alluvium_comment_clause() }}
  {%- if config.get('tblproperties') %}
    tblproperties (
    {%- for key, value in config.get('tblproperties').items() -%}
      {{ adapter.literal(key) }} = {{ adapter.literal(value | lower if value is boolean else value | string) }}{{ ', ' if not loop.last }}
    {%- endfor -%}
    )
  {%- endif %}
{%- endmacro %}

{# Nothing is temporary in Alluvium. A view stands in, which copies no rows, and its maker drops it. #}
{% macro alluvium__create_table_as(temporary, relation, sql) -%}
  {%- if temporary -%}
    create or replace view {{ relation.render() }} as
    {{ sql }}
  {%- else -%}
    {{ config.get('sql_header') or '' }}
    create or replace table {{ relation.render() }}
    {%- if config.get('contract').enforced %}
      {{ get_assert_columns_equivalent(sql) }}
      {{ get_table_columns_and_constraints() }}
      {%- set sql = get_select_subquery(sql) %}
    {%- endif %}
    {{- alluvium_table_clauses() }} as
    {{ sql }}
  {%- endif %}
{%- endmacro %}

{% macro alluvium__create_view_as(relation, sql) -%}
  {%- if config.get('contract').enforced %}{{ get_assert_columns_equivalent(sql) }}{% endif -%}
  {{ config.get('sql_header') or '' }}
  create or replace view {{ relation.render() }}
  {%- if config.persist_column_docs() and model.columns %}
    {%- set descriptions = {} %}
    {%- for name, column in model.columns.items() %}{% do descriptions.update({name | lower: column.description}) %}{% endfor %} (
    {%- for column in adapter.get_column_schema_from_query(sql) %}
      {%- set description = descriptions.get(column.name | lower) %}
      {{ column.quoted }}{% if description %} comment {{ adapter.literal(description) }}{% endif %}{{ ',' if not loop.last }}
    {%- endfor %}
  )
  {%- endif %}
  {{- alluvium_comment_clause() }} as
  {{ sql }}
{%- endmacro %}

{% macro alluvium__create_schema(relation) %}
  {# A schema exists while it holds something. #}
{% endmacro %}

{% macro alluvium__drop_schema(relation) %}
  {% do adapter.drop_schema(relation) %}
{% endmacro %}

{% macro alluvium__drop_relation(relation) %}
  {% do adapter.drop_relation(relation) %}
{% endmacro %}

{% macro alluvium__get_columns_in_relation(relation) %}
  {{ return(adapter.get_columns_in_relation(relation)) }}
{% endmacro %}

{% macro alluvium__rename_relation(from_relation, to_relation) %}
  {% call statement('rename_relation') -%}
    alter table {{ from_relation.render() }} rename to {{ to_relation.render() }}
  {%- endcall %}
{% endmacro %}

{% macro alluvium__alter_column_type(relation, column_name, new_column_type) %}
  {% call statement('alter_column_type') -%}
    alter table {{ relation.render() }} alter column {{ adapter.quote(column_name) }} type {{ new_column_type }}
  {%- endcall %}
{% endmacro %}

{% macro alluvium__alter_relation_add_remove_columns(relation, add_columns, remove_columns) %}
  {% if remove_columns %}
    {% do run_query('alter table ' ~ relation.render() ~ ' drop columns (' ~ remove_columns | join(', ', 'quoted') ~ ')') %}
  {% endif %}
  {% do create_columns(relation, add_columns or []) %}
{% endmacro %}

{% macro alluvium__create_columns(relation, columns) %}
  {% if columns %}
    {% call statement('create_columns') -%}
      alter table {{ relation.render() }} add columns (
        {%- for column in columns %}{{ column.quoted }} {{ column.data_type }}{{ ', ' if not loop.last }}{% endfor -%}
      )
    {%- endcall %}
  {% endif %}
{% endmacro %}
