{% macro alluvium__support_multiple_grantees_per_dcl_statement() %}
  {{ return(false) }}
{% endmacro %}

{# Rights are kept by name, so they outlive a table that was dropped, and must always be compared. #}
{% macro alluvium__apply_grants(relation, grant_config, should_revoke) %}
  {% set wanted = {} %}
  {% for privilege, grantees in (grant_config or {}).items() %}
    {% if privilege | lower not in ['select', 'modify', 'all'] %}
      {% do exceptions.raise_compiler_error('`' ~ privilege ~ '` is not a right; grant select, modify or all') %}
    {% endif %}
    {% for each in (['select', 'modify'] if privilege | lower == 'all' else [privilege | lower]) %}
      {% do wanted.update({each: wanted.get(each, []) + alluvium_list(grantees)}) %}
    {% endfor %}
  {% endfor %}
  {% do default__apply_grants(relation, wanted, true) %}
{% endmacro %}

{% macro alluvium__get_show_grant_sql(relation) -%}
  show grants on table {{ relation.render() }}
{%- endmacro %}

{% macro alluvium__get_grant_sql(relation, privilege, grantees) -%}
  grant {{ privilege }} on table {{ relation.render() }} to {{ adapter.quote(grantees[0]) }}
{%- endmacro %}

{% macro alluvium__get_revoke_sql(relation, privilege, grantees) -%}
  revoke {{ privilege }} on table {{ relation.render() }} from {{ adapter.quote(grantees[0]) }}
{%- endmacro %}
