{% macro alluvium_before() %}
  {{ run_hooks(pre_hooks, inside_transaction=false) }}
  {{ run_hooks(pre_hooks, inside_transaction=true) }}
{% endmacro %}

{% macro alluvium_after(relation) %}
  {% do apply_grants(relation, config.get('grants'), should_revoke=true) %}
  {% do persist_docs(relation, model) %}
  {{ run_hooks(post_hooks, inside_transaction=true) }}
  {{ run_hooks(post_hooks, inside_transaction=false) }}
{% endmacro %}

{# `CREATE OR REPLACE` is one commit, so there is nothing to build aside and swap in. #}
{% macro alluvium_replace(relation, sql) %}
  {% set build = get_create_view_as_sql(relation, sql) if relation.is_view else get_create_table_as_sql(false, relation, sql) %}
  {% do adapter.make_way(relation, sql) %}
  {% call statement('main') %}{{ build }}{% endcall %}
{% endmacro %}

{% materialization table, adapter='alluvium' %}
  {% set relation = this.incorporate(type='table') %}
  {% do alluvium_before() %}
  {% do alluvium_replace(relation, sql) %}
  {% do alluvium_after(relation) %}
  {{ return({'relations': [relation]}) }}
{% endmaterialization %}

{% materialization view, adapter='alluvium' %}
  {% set relation = this.incorporate(type='view') %}
  {% do alluvium_before() %}
  {% do alluvium_replace(relation, sql) %}
  {% do alluvium_after(relation) %}
  {{ return({'relations': [relation]}) }}
{% endmaterialization %}
