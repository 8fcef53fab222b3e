{% materialization seed, adapter='alluvium' %}
  {% set relation = this.incorporate(type='table') %}
  {% set rows = load_agate_table() %}
  {% do store_result('agate_table', response='OK', agate_table=rows) %}
  {% do alluvium_before() %}
  {% do adapter.load_seed(relation, alluvium_table_clauses(), rows, config.get('column_types') or {}) %}
  {% do store_raw_result('main', message='INSERT ' ~ rows.rows | length, code='INSERT', rows_affected=rows.rows | length) %}
  {% do alluvium_after(relation) %}
  {{ return({'relations': [relation]}) }}
{% endmaterialization %}
