{% macro alluvium_pipeline(kind, sql) %}
  {% set relation = this.incorporate(type=kind) %}
  {% set definition %}{{ alluvium_table_clauses() }} as
{{ sql }}{% endset %}
  {% do alluvium_before() %}
  {% do write('create ' ~ kind | replace('_', ' ') ~ ' ' ~ relation ~ definition) %}
  {% set response = adapter.run_pipeline(relation, definition, should_full_refresh(), config.get('allow_data_loss') is true) %}
  {% do store_result('main', response=response) %}
  {% do alluvium_after(relation) %}
  {{ return({'relations': [relation]}) }}
{% endmacro %}

{% materialization materialized_view, adapter='alluvium' %}
  {{ return(alluvium_pipeline('materialized_view', sql)) }}
{% endmaterialization %}

{% materialization streaming_table, adapter='alluvium' %}
  {% if invocation_args_dict.get('empty') or invocation_args_dict.get('sample') %}
    {% do exceptions.raise_compiler_error(
      'a streaming table reads its input once, so --empty or --sample would lose rows for good; '
      ~ 'add --exclude config.materialized:streaming_table'
    ) %}
  {% endif %}
  {{ return(alluvium_pipeline('streaming_table', sql)) }}
{% endmaterialization %}
