{% macro alluvium__get_catalog(information_schema, schemas) %}
  {% set information = adapter.quote(information_schema.database) ~ '.information_schema' %}
  {% call statement('catalog', fetch_result=True) -%}
    select
      t.table_catalog as table_database,
      t.table_schema,
      t.table_name,
      if(t.table_type = 'MANAGED', 'table', lower(t.table_type)) as table_type,
      t.comment as table_comment,
      cast(null as string) as table_owner,
      c.column_name,
      c.ordinal_position as column_index,
      c.full_data_type as column_type,
      c.comment as column_comment
    from {{ information }}.tables as t
    join {{ information }}.columns as c on t.table_schema = c.table_schema and t.table_name = c.table_name
    where lower(t.table_schema) in ({% for schema in schemas %}{{ adapter.literal(schema | lower) }}{{ ', ' if not loop.last }}{% endfor %})
    order by t.table_schema, t.table_name, c.ordinal_position
  {%- endcall %}
  {{ return(load_result('catalog').table) }}
{% endmacro %}

{# A view gets its comments as it is made. #}
{% macro alluvium__persist_docs(relation, model, for_relation, for_columns) %}
  {% if not relation.is_view %}
    {% do default__persist_docs(relation, model, for_relation, for_columns) %}
  {% endif %}
{% endmacro %}

{% macro alluvium__alter_relation_comment(relation, comment) -%}
  comment on table {{ relation.render() }} is {{ adapter.literal(comment) }}
{%- endmacro %}

{% macro alluvium__alter_column_comment(relation, columns) -%}
  {% for name, column in columns.items() if column.description %}
    alter table {{ relation.render() }} alter column {{ adapter.quote(name) }} comment {{ adapter.literal(column.description) }};
  {% endfor %}
{%- endmacro %}
